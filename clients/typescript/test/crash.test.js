// Programs that are killed with SIGKILL and started again. Charges are counted at the service.

import assert from "node:assert/strict";
import { test } from "node:test";

import { cli, gate, output, program } from "./setup.js";
import { world } from "./world.js";

const agent = (w, id, options = "{}") => `
  import { openaiChat } from ${JSON.stringify(import.meta.resolve("./agents.js"))};
  const charge = belay.tool("charge", (input) => pay("${w.url}", { ...input, key: belay.key() }), ${options});
  console.log(await belay.run("${id}", () => openaiChat("${w.url}")(charge, true)).catch((error) => error.name + " " + error.step));`;

/** Starts a program, and kills it once the world's hook is called with arguments that pass the test. */
async function kill(source, w, hook, when = () => true) {
  const child = program(source);
  w[hook] = async (...args) => when(...args) && (child.kill("SIGKILL"), await child.done);
  const { code, stderr } = await child.done;
  assert.equal(code, null, stderr);
  w[hook] = undefined;
}

test("killed while the model reads the receipt, an agent finishes with one charge", async (t) => {
  const w = await world(t);
  await kill(agent(w, "after"), w, "beforeAnswer", (_, __, receipt) => receipt);
  assert.equal(await output(agent(w, "after")), "Paid: rcpt-1");
  assert.equal(w.charges.length, 1);
});

test("killed inside a write, it pauses until a person settles it", async (t) => {
  const w = await world(t);
  await kill(agent(w, "inside"), w, "afterCharge");
  const [name, step] = (await output(agent(w, "inside"))).split(" ");
  assert.equal(name, "Paused");
  await cli("resolve", "inside", step, "--done", "rcpt-1");
  assert.equal(await output(agent(w, "inside")), "Paid: rcpt-1");
  assert.equal(w.charges.length, 1);
});

test("killed inside a write with a check, it finds the charge by its key", async (t) => {
  const w = await world(t);
  const checked = () =>
    agent(
      w,
      "checked",
      `{ check: () => ${JSON.stringify(w.charges)}.find(({ key }) => key === belay.key())?.receipt }`,
    );
  await kill(checked(), w, "afterCharge");
  assert.equal(await output(checked()), "Paid: rcpt-1");
  assert.equal(w.charges.length, 1);
});

test("killed between the model's call and its claim, a wrapped write is known not to have run", async (t) => {
  const w = await world(t);
  const dying = agent(w, "unclaimed", `{ approve: () => process.kill(process.pid, "SIGKILL") }`);
  assert.equal((await program(dying).done).code, null);
  assert.equal(await output(agent(w, "unclaimed")), "Paid: rcpt-1");
});

test("a worker that is killed with 50 jobs in flight gives each its own receipt", async (t) => {
  const w = await world(t);
  const worker = `
    import { openaiChat } from ${JSON.stringify(import.meta.resolve("./agents.js"))};
    const agent = openaiChat("${w.url}");
    const work = (job) => belay.run("job-" + job, () => agent(belay.tool("charge", () => pay("${w.url}", { job }))));
    console.log(JSON.stringify(await Promise.all(Array.from({ length: 50 }, (_, job) => work(job)))));`;

  // Half of the jobs have charged at the kill, and the others still wait for the model's first answer.
  const child = program(worker);
  const halfway = gate();
  let [opened, charged] = [0, 0];
  w.beforeAnswer = async (_, __, receipt) => {
    if (!receipt && ++opened <= 25) return;
    if (receipt && ++charged === 25) halfway.resolve();
    await child.done;
  };
  await Promise.race([halfway, child.done]);
  child.kill("SIGKILL");
  await child.done;
  w.beforeAnswer = undefined;
  assert.equal(w.charges.length, 25);

  const answers = JSON.parse(await output(worker));
  assert.deepEqual(
    answers,
    w.charges.toSorted((a, b) => a.job - b.job).map(({ receipt }) => `Paid: ${receipt}`),
  );
});

test("a card that was declined stays declined once another has been charged", async (t) => {
  const w = await world(t);
  const source = `
    const charge = belay.step("charge", (card) => {
      if (card === process.env.DECLINED) throw new belay.Fail("declined");
      return pay("${w.url}", { card });
    });
    await belay.run("cards", async () => {
      console.log(await charge("A").catch((error) => (error instanceof belay.Fail ? charge("B") : error)));
      if (process.env.DECLINED) process.kill(process.pid, "SIGKILL");
    });`;
  assert.equal((await program(source, { env: { DECLINED: "A" } }).done).code, null);
  assert.equal(await output(source), "rcpt-1");
  assert.deepEqual(w.charges, [{ card: "B", receipt: "rcpt-1" }]);
});
