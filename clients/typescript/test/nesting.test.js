// Steps inside other wrapped functions, and what makes two steps equal.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as belay from "belay-client";

import { openaiChat } from "./agents.js";
import { folder, output, program, warnings } from "./setup.js";
import { pay, world } from "./world.js";

/** Returns a payment service, and a step that charges it. */
async function shop(t) {
  const w = await world(t);
  const charge = belay.step("charge", (item) => pay(w.url, { item: String(item) }));
  return { w, charge, charged: () => w.charges.map(({ item }) => item) };
}

const crashAfter = (id, body) =>
  assert.rejects(
    belay.run(id, () => body().then(() => Promise.reject(new Error("crash")))),
    /^Error: crash$/,
  );

test("a replayed step counts the steps inside it, at any depth", async (t) => {
  const warned = warnings(t);
  const { charge, charged } = await shop(t);
  const inner = belay.step("settle", (item) => charge(item));
  const order = belay.step("order", async (item) => ({ at: new Date(0), receipt: await inner(item) }));
  await crashAfter("deep", () => order("A"));
  const job = async () => [await order("A"), await order("B"), await charge("A")];
  const expected = [{ at: new Date(0), receipt: "rcpt-1" }, { at: new Date(0), receipt: "rcpt-2" }, "rcpt-3"];
  assert.deepEqual([await belay.run("deep", job), await belay.run("deep", job)], [expected, expected]);
  assert.deepEqual([charged(), warned], [["A", "B", "A"], []]);
});

test("so it does whatever their arguments hold", async (t) => {
  const items = [
    "\ud800",
    2n ** 70n,
    1e21,
    "sk-proj-abcdefghijklmnopqrstuvwxyz0123456789",
    { password: "hunter2hunter2" },
  ];
  const { charge, charged } = await shop(t);
  const all = belay.step("all", () => Promise.all(items.map((item) => charge(item))));
  await crashAfter("odd", all);
  await belay.run("odd", () => all().then(() => charge("new")));
  assert.equal(charged().length, items.length + 1);
});

test("so does a replayed tool, and a replayed failure", async (t) => {
  const { w, charge, charged } = await shop(t);
  const agent = () => openaiChat(w.url)(belay.tool("charge", () => belay.step("bank", () => charge("A"))()));
  await crashAfter("tool", agent);
  assert.equal(await belay.run("tool", () => agent().then(() => charge("A"))), "rcpt-2");

  const card = belay.step("card", async (name) => {
    await charge("fee");
    if (name === "first") throw new belay.Fail("declined");
  });
  const cards = () => card("first").catch(() => card("second"));
  await crashAfter("failure", cards);
  await belay.run("failure", () => cards().then(() => charge("fee")));
  assert.deepEqual(charged(), ["A", "A", "fee", "fee", "fee"]);
});

test("a replay counts the steps of an equal call that had thrown before it", async (t) => {
  const { charge, charged } = await shop(t);
  let calls = 0;
  const order = belay.step("order", () =>
    charge("fee").then(() => ++calls > 2 || Promise.reject(new belay.Fail("no"))),
  );
  const job = () => order().catch(job);
  await crashAfter("thrown", job);
  assert.equal(await belay.run("thrown", () => job().then(() => charge("fee"))), "rcpt-4");
  assert.equal(charged().length, 4);
});

test("a retry gets the finished writes inside it replayed, and reads afresh", async (t) => {
  const { charge, charged } = await shop(t);
  let reads = 0;
  const poll = belay.step("poll", () => ++reads, { effect: "read" });
  async function ship() {
    const receipt = await charge("A");
    if ((await poll()) < 3) throw new Error("not ready");
    return receipt;
  }
  const order = belay.step("order", ship, { effect: "idempotent", backoff: 1 });
  const job = async () => [await order(), await charge("A"), await poll()];
  await crashAfter("retry", order);
  assert.deepEqual(await belay.run("retry", job), ["rcpt-1", "rcpt-2", 4]);
  assert.deepEqual(charged(), ["A", "A"]);
});

test("a read inside a check is never replayed", async (t) => {
  const [w, cwd] = [await world(t), folder()];
  const source = (found) => `
    let calls = 0;
    const flaky = () => (++calls === 1 && !${found} ? Promise.reject(new Error("reset")) : pay("${w.url}", {}));
    const check = belay.step("find", () => ${found}, { effect: "read" });
    const charge = belay.step("charge", flaky, { check, settleAfter: 0, backoff: 1 });
    console.log(await belay.run("check", () => charge()));`;
  const first = program(source("null"), { cwd });
  w.afterCharge = () => (first.kill("SIGKILL"), first.done);
  await first.done;
  assert.deepEqual([await output(source('"rcpt-1"'), { cwd }), w.charges.length], ["rcpt-1", 1]);
});

test("no call is lost among arguments that are equal, or nearly so", async () => {
  const numbers = [1, 1n, 0, -0, 1e-7, 2 ** 53, 2n ** 53n + 1n, 1e21, 10n ** 21n, -1.25e30, -125n * 10n ** 28n];
  const texts = ["\ud800", "\ud801", "\ufffd", "\\ud800", { "\udc00": 1 }, { "\udc01": 1 }];
  const values = [...numbers, ...texts, { a: 1, b: 2 }, { b: 2, a: 1, c: undefined }, [undefined], [null]];
  let count = 0;
  const next = belay.step("next", () => count++);
  async function job() {
    const seen = [];
    for (const value of values) seen.push(await next({ value }));
    return seen;
  }
  const expected = [...values.keys()];
  assert.deepEqual([await belay.run("equal", job), await belay.run("equal", job)], [expected, expected]);
});
