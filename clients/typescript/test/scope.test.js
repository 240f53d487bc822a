// Scopes, and the life of the private gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import * as belay from "belay-client";

import { openaiChat } from "./agents.js";
import { binary, cli, folder, gate, never, output, program, sharedGateway, warnings } from "./setup.js";
import { pay, world } from "./world.js";

/** The source of a program that tries a step in a scope, and prints why it could not. */
const attempt = `
  await belay.run("r", belay.step("charge", () => console.log("ran")))
    .catch((error) => console.log(error.name + ": " + error.message));`;

test("a scope returns its value, and its run then has a status", async () => {
  const run = await belay.run("a/b ü?", (run) => (assert.equal(run.status, undefined), run));
  assert.deepEqual([run.id, run.status, run.mcpUrl], ["a/b ü?", "succeeded", `${run.url}/mcp`]);
  assert.equal((await cli("show", "a/b ü?")).status, "succeeded");
  assert.equal(process.env.BELAY_URL, undefined);
});

test("bad input is refused before anything starts", async () => {
  for (const id of ["", ".", "..", "é".repeat(101), "\ud800", 17])
    await assert.rejects(belay.run(id, never), /run's id/);
  await assert.rejects(belay.run("r"), /id, function/);
  await assert.rejects(belay.run("r", never, { intercpt: false }), /no option intercpt/);
});

test("an error fails the run, and an abort only interrupts it", async () => {
  let run;
  const error = new RangeError("no such invoice");
  await assert.rejects(
    belay.run("fails", (r) => ((run = r), Promise.reject(error))),
    (thrown) => thrown === error,
  );
  assert.equal(run.status, "failed");
  assert.match((await cli("show", "fails")).reason, /no such invoice/);

  await assert.rejects(
    belay.run("aborted", (r) => ((run = r), AbortSignal.abort().throwIfAborted())),
    { name: "AbortError" },
  );
  assert.equal(run.status, "running");
});

test("a failure that the body swallows is warned of", async (t) => {
  const w = await world(t);
  const warned = warnings(t);
  w.beforeAnswer = (_, response) => response.writeHead(401).end('{"error": {"message": "bad key"}}');
  const run = await belay.run("swallowed", (run) => openaiChat(w.url)(never).catch(() => run));
  assert.equal(run.status, "failed");
  assert.match(warned.join(), /"swallowed" has failed/);
});

test("a pause names its step and a command that settles it", async (t) => {
  const w = await world(t);
  const id = "-it's paused";
  const charge = belay.tool("charge", (input) => pay(w.url, input).then(() => Promise.reject(new Error("lost"))));
  const leaving = await belay.run(id, () => openaiChat(w.url)(charge)).catch((error) => error);
  const entering = await belay.run(id, never).catch((error) => error);
  for (const paused of [leaving, entering]) {
    assert.ok(paused instanceof belay.Paused && paused instanceof belay.Refused, paused);
    assert.deepEqual(
      [paused.runId, paused.tool, paused.kind, paused.step],
      [id, "charge", "unknown", paused.pending[0].step],
    );
  }
  assert.match(leaving.cause.message, /lost/);

  const [, command] = /`belay (resolve[^`]*RESULT[^`]*)`/.exec(entering.message);
  execFileSync("sh", ["-c", `"$BELAY" ${command.replace("RESULT", "rcpt-1")}`], { stdio: "ignore" });
  assert.equal(await belay.run(id, () => openaiChat(w.url)(charge)), "Paid: rcpt-1");
  assert.equal(w.charges.length, 1);
});

test("a cancelled run is refused", async () => {
  await assert.rejects(
    belay.run("cancelled", () => Promise.reject(new Error("first"))),
    /first/,
  );
  await cli("cancel", "cancelled");
  await assert.rejects(belay.run("cancelled", never), { name: "Refused", message: /cancelled/ });
});

test("an id that is open joins, and another nests", async () => {
  let count = 0;
  const next = belay.step("next", () => ++count);
  const inner = () => belay.run("inner", async () => [await next(), await belay.run("outer", () => next())]);
  const outer = () => belay.run("outer", async () => [await next(), await inner(), await next()]);
  assert.deepEqual(await outer(), [1, [2, 3], 4]);
  assert.deepEqual(await outer(), [1, [2, 3], 4]);
  assert.equal(await belay.run("inner", () => next()), 2);
});

test("scopes of one id take turns", async () => {
  let count = 0;
  const next = belay.step("next", () => ++count);
  assert.deepEqual(await Promise.all([1, 2, 3].map(() => belay.run("turns", () => next()))), [1, 1, 1]);
});

test("a call that is in flight when its scope ends still reports", async () => {
  const [started, ended] = [gate(), gate()];
  const slow = belay.step("slow", () => (started.resolve(), ended.then(() => "receipt")), { effect: "keyed" });
  let work;
  const leaving = belay.run("outlived", async () => {
    work = slow();
    await started;
  });
  await leaving;
  ended.resolve();
  assert.equal(await work, "receipt");
  assert.equal(await belay.run("outlived", belay.step("slow", never, { effect: "keyed", ignore: [0] })), "receipt");
});

test("a missing binary or an unwritable store is one clear error", async () => {
  const cwd = folder();
  assert.match(
    await output(attempt, { env: { BELAY_BINARY: "", PATH: cwd } }),
    /^Unavailable: .*no such program.*BELAY_BINARY[^\n]*$/,
  );
  writeFileSync(join(cwd, ".belay"), "a file where the store's folder belongs");
  assert.match(await output(attempt, { cwd }), /^Unavailable: .*could not be started.*\.belay/);
  assert.match(await output(attempt, { env: { BELAY_BINARY: "/bin/echo" } }), /^Unavailable: .*not the belay program/);
});

test("a shared gateway that dies is Unavailable, or only a warning after a good body", async (t) => {
  const w = await world(t);
  const warned = warnings(t);
  const options = { patience: 0 };
  let gateway = await sharedGateway(t);
  assert.equal(await belay.run("r", () => gateway.kill().then(() => "done"), options), "done");
  assert.match(warned.join(), /end of run "r" is not recorded/);
  await assert.rejects(belay.run("r", never, options), { name: "Unavailable", message: /belay serve/ });

  gateway = await sharedGateway(t);
  const swallowing = () => gateway.kill().then(() => openaiChat(w.url)(never).catch(() => "swallowed"));
  await assert.rejects(belay.run("r", swallowing, options), belay.Unavailable);
  assert.equal(w.asked.length, 0);
});

/** Returns a folder, and an environment in which the private gateway writes its process id to the file pid there. */
function traced() {
  const cwd = folder();
  writeFileSync(join(cwd, "traced"), '#!/bin/sh\necho $$ >pid\nexec "$BELAY" "$@"\n', { mode: 0o755 });
  return { cwd, env: { BELAY_BINARY: join(cwd, "traced") } };
}

test("a private gateway that has died is not waited for, and the next scope starts another", async () => {
  const printed = await output(
    `import { readFileSync } from "node:fs";
    const charge = belay.step("charge", () => console.log("ran"), { patience: Infinity });
    await belay.run("r", async () => {
      process.kill(Number(readFileSync("pid")), "SIGKILL");
      await charge();
    }, { patience: Infinity }).catch((error) => console.log(error.name + ": " + error.message));
    await belay.run("r", () => charge());`,
    traced(),
  );
  assert.match(printed, /^Unavailable: the private Belay gateway has died.*\nran$/);
});

test("Ctrl-C does not reach the private gateway", async () => {
  const source = `
    const interrupted = new Promise((resolve) => process.on("SIGINT", resolve));
    const alive = setInterval(() => {}, 1000);
    const run = await belay.run("ctrl-c", async (run) => {
      process.kill(-process.pid, "SIGINT");
      await interrupted;
      return belay.step("after", () => run, { ignore: [0] })();
    });
    clearInterval(alive);
    console.log(run.status);`;
  assert.equal(await output(source, { detached: true }), "succeeded");
});

test("an open scope does not keep the process alive", async () => {
  assert.equal((await program(`await belay.run("stuck", () => new Promise(() => {}));`).done).code, 13);
});

test("under belay exec, scopes and steps use its gateway", async (t) => {
  const w = await world(t);
  const source = `
    import { openaiChat } from ${JSON.stringify(import.meta.resolve("./agents.js"))};
    const charge = (input) => pay("${w.url}", input);
    const job = (id) => belay.run(id, () => openaiChat("${w.url}")(belay.tool("charge", charge)));
    console.log(await belay.step("fee", charge)({}), await job("one"), await job("two"));
    process.exit(Number(process.env.FAIL));`;
  const start = (FAIL) =>
    program(source, { under: [binary, "exec", "--run-id", "batch", "--"], env: { FAIL, BELAY_BINARY: "none" } }).done;
  for (const code of [1, 0]) {
    const { stdout, stderr } = await start(String(code));
    assert.equal(stdout, "rcpt-1 Paid: rcpt-2 Paid: rcpt-3", stderr);
  }
  assert.equal(w.charges.length, 3);
});

test("outside a scope, a step belongs to the run in BELAY_URL, if that names one", async (t) => {
  const w = await world(t);
  await sharedGateway(t);
  const source = `const charge = belay.step("charge", () => pay("${w.url}", {})); console.log(await charge(), await charge());`;
  const env = { BELAY_URL: `${process.env.BELAY_URL}/runs/named` };
  assert.equal(await output(source, { env }), "rcpt-1 rcpt-2");
  assert.equal(await output(source, { env }), "rcpt-1 rcpt-2");
  assert.equal(await output(source), "rcpt-3 rcpt-4");
});

test("a step that is given the run is known by its id, and not by its gateway's address", async () => {
  const cwd = folder();
  const source = `await belay.run("r", belay.step("charge", () => console.log("ran")));`;
  assert.deepEqual([await output(source, { cwd }), await output(source, { cwd })], ["ran", ""]);
});

test("a private gateway that starts after a chdir keeps the first one's store", async () => {
  const source = `
    import { readFileSync } from "node:fs";
    const charge = belay.step("charge", () => console.log("ran"));
    await belay.run("r", () => charge());
    process.kill(Number(readFileSync("pid")), "SIGKILL");
    process.chdir(${JSON.stringify(folder())});
    const again = () => belay.run("r", () => charge());
    await again().catch(again);`;
  assert.equal(await output(source, traced()), "ran");
});
