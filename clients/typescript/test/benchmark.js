// Prints what a process's first scope and a step cost. Run it as: BELAY=/path/to/belay node test/benchmark.js

import { folder, output } from "./setup.js";

const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];
const report = (what, times) =>
  console.log(
    `${what}: median ${median(times).toFixed(2)} ms, most ${Math.max(...times).toFixed(2)} ms, of ${times.length}`,
  );

const firstScope = `
  const began = performance.now();
  await belay.run("first", () => {});
  console.log(performance.now() - began);`;
const scopes = [];
while (scopes.length < 10) scopes.push(Number(await output(firstScope, { cwd: folder() })));
report("an empty first scope, with the gateway's start on a new store", scopes);

const steps = `
  const write = belay.step("write", (index) => index);
  const times = [];
  await belay.run("steps", async () => {
    for (let index = 0; index < 1000; index++) {
      const began = performance.now();
      await write(index);
      times.push(performance.now() - began);
    }
  });
  console.log(JSON.stringify(times));`;
report("a write step", JSON.parse(await output(steps)));
report("a replayed step", JSON.parse(await output(steps)));
