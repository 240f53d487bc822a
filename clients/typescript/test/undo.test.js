// Undoing, waits, approvals and tenants, with the real gateway.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";

import * as belay from "belay-client";

import { binary, cli, never, output, program } from "./setup.js";
import { world } from "./world.js";

const thrown = (promise) => promise.then(never, (error) => error);

test("only a final failure is undone, in reverse, and the code then never runs again", async () => {
  const books = [];
  const write = (name) =>
    belay.step(name, () => (books.push(name), new Map([[name, 1]])), {
      ignore: ["client"],
      undo: (...given) => void books.push([...given, belay.currentRun().scope]),
    });
  const [reserve, charge, mail] = [write("reserve"), write("charge"), belay.step("mail", () => 1, { undo: "none" })];
  const [due, options] = [new Date(5), { onFailure: "undo", scope: "acme" }];
  const order = (failure) => async () => {
    await reserve("A1", 2);
    await mail();
    await charge({ due, client: process });
    throw failure;
  };
  await assert.rejects(belay.run("order", order(new RangeError()), options), RangeError);
  const undone = await thrown(belay.run("order", order(new belay.Stop("no carrier")), options));
  assert.deepEqual([undone.name, undone.cause.name, undone.undone.length], ["Undone", "Stop", 2]);
  await assert.rejects(belay.run("order", never, options), belay.Undone);
  const undos = [
    [new Map([["charge", 1]]), { due }, "acme"],
    [new Map([["reserve", 1]]), "A1", 2, "acme"],
  ];
  assert.deepEqual(books, ["reserve", "charge", ...undos]);
});

test("a name that is wrapped for each job is undone only by the function that is given", async () => {
  const refunds = [];
  const chargeFor = (tenant) => belay.step("per_job", () => tenant, { undo: () => refunds.push(tenant) });
  const [mine] = [chargeFor("mine"), chargeFor("other")];
  await belay.run("per-job", () => mine());
  assert.equal((await thrown(belay.undo("per-job"))).kind, "program");
  assert.equal((await belay.undo("per-job", { functions: [mine] })).undone.length, 1);
  assert.deepEqual(refunds, ["mine"]);
});

test("killed inside an undo, a program asks its check and refunds once", async (t) => {
  const w = await world(t);
  const source = `
    const charge = belay.step("charge", (cents) => pay("${w.url}", { cents }), {
      undo: (receipt, cents) => pay("${w.url}", { cents: -cents, of: receipt }),
      undoCheck: (receipt) => "found " + receipt,
    });
    const order = async () => (console.log(await charge(5)), belay.undo("killed"));
    console.log(await belay.run("killed", order).catch((error) => error.undone[0].message));`;
  const child = program(source);
  w.afterCharge = async ({ of }) => of && (child.kill("SIGKILL"), await child.done);
  await child.done;
  assert.equal(await output(source), '"found rcpt-1"');
  assert.deepEqual(
    w.charges.map(({ cents }) => cents),
    [5, -5],
  );
});

test("waits pause the run, and are replayed", async () => {
  const inRead = belay.step("await_payment", () => belay.waitForSignal("paid"), { effect: "read" });
  const work = async () => [
    await inRead(),
    (await thrown(belay.waitForSignal("paid", { timeout: 0 }))).name,
    await belay.ask("How many?"),
    await belay.sleep(new Date(Date.now() + 2000)),
  ];
  assert.equal((await thrown(belay.run("waits", work))).kind, "signal");
  await belay.sendSignal("waits", "paid", { cents: 5 });
  await cli("answer", "waits", (await thrown(belay.run("waits", work))).step, "17");
  await delay((await thrown(belay.run("waits", work))).until - Date.now() + 1);
  assert.deepEqual(await belay.run("waits", work), [{ cents: 5 }, "TimedOut", "17", undefined]);
});

test("a step is called with the approved arguments, if JSON can stand for its own", async () => {
  const pay = belay.step("pay", (...given) => given, { approve: true, ignore: ["note"] });
  const work = () => pay({ cents: 900, note: "kept" }, "EUR");
  await cli("approve", "edit", (await thrown(belay.run("edit", work))).step, "--arguments", '{"cents":90,"1":"USD"}');
  assert.deepEqual(await belay.run("edit", work), [{ cents: 90, note: "kept" }, "USD"]);
  assert.equal((await thrown(belay.run("dated", () => pay(new Date(0))))).pending[0].editable, undefined);
});

test("tenants are kept apart", async () => {
  const bill = belay.step("bill", () => belay.currentRun(), { onceBy: [0] });
  for (const scope of ["Ünï/a b", "beta"]) {
    const run = { id: `of ${scope}`, scope, metadata: { user: "a&b=ç; d" } };
    assert.deepEqual(await belay.run(run.id, () => bill(1001), { scope, metadata: run.metadata }), run);
  }
  await assert.rejects(belay.run("of beta", never), /another scope/);
  await assert.rejects(belay.sendSignal("of beta", "paid", 1, { scope: "acme" }), /another scope/);
});

test("an undo that returns a failed record has not undone its write", async () => {
  let refunds = 0;
  const charge = belay.step("botched", () => "paid", { undo: () => ({ id: `re_${++refunds}`, status: "failed" }) });
  await belay.run("botched", charge);
  assert.equal((await thrown(belay.undo("botched"))).kind, "unknown");
  assert.deepEqual([refunds, (await cli("show", "botched")).undone], [1, []]);
});

test("a program under exec that ends before it calls a function still makes its undos", async () => {
  const ask = "await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: 'POST', body: '{}' })";
  for (const [i, end] of ["throw new Error('refused')", "process.exitCode = 1", `${ask}, process.exit(1)`].entries()) {
    const id = `ends early ${i}`;
    const source = `
      const charge = belay.step("charge", () => "paid", { undo: (receipt) => console.log("refund", receipt) });
      if (process.env.REFUSED) ${end};
      else await charge();`;
    const under = [binary, "exec", "--run-id", id, "--"];
    await output(source, { under });
    await assert.rejects(cli("undo", id), { code: 3 });
    assert.equal((await program(source, { under, env: { REFUSED: "1" } }).done).stdout, "refund paid");
    assert.equal((await cli("show", id)).status, "cancelled");
  }
});
