// Steps and their policies, carried out by the real gateway.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Annotation, Command, interrupt, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import * as belay from "belay-client";

import { openaiChat } from "./agents.js";
import { cli, never, warnings } from "./setup.js";
import { pay, world } from "./world.js";

const raise = (error) => () => Promise.reject(error);

test("equal steps are told apart by their count, and replayed in order", async () => {
  let count = 0;
  const next = belay.step("next", () => ++count);
  const first = await belay.run("count", async () => [
    await next({ a: 1, b: 2 }),
    await next({ a: 1, b: 2 }),
    await next(7),
  ]);
  const again = await belay.run("count", () => Promise.all([next({ b: 2, a: 1 }), next({ a: 1, b: 2 }), next(7)]));
  assert.deepEqual([first, again, count], [[1, 2, 3], [1, 2, 3], 3]);
});

test("a call that throws does not count", async () => {
  let count = 0;
  const charge = belay.step("charge", () => (++count === 1 ? Promise.reject(new belay.Fail("declined")) : count));
  assert.equal(await belay.run("thrown", () => charge().catch(() => charge())), 2);
  assert.equal(await belay.run("thrown", () => charge()), 2);
});

test("a replayed value has the types of the first", async () => {
  const values = [
    undefined,
    null,
    "",
    "17",
    '{"a": 1}',
    5n,
    new Date(0),
    [undefined, NaN, -Infinity, 2n ** 70n, 2 ** 70, 0.1],
    { at: new Date(1), none: undefined, url: new URL("https://example.com/a"), ["__proto__"]: new Set([1n]) },
    new Map([[new Date(2), new Set([Buffer.from("é"), new Uint8Array([0, 255])])]]),
  ];
  const all = (fn) => belay.run("types", () => Promise.all(values.map((_, index) => belay.step("value", fn)(index))));
  assert.deepEqual(await all((index) => values[index]), values);
  assert.deepEqual(await all(never), values);
});

test("arguments with no stable JSON are refused, unless they are ignored", async () => {
  const loop = {};
  loop.self = loop;
  await belay.run("arguments", async () => {
    for (const value of [() => {}, new Map(), new AbortController(), NaN, Symbol(), loop]) {
      await assert.rejects(
        belay.step("charge", never)({ to: [value] }),
        /argument to\.0.* of charge.*ignore: \["to"\]/,
      );
      await assert.rejects(belay.step("charge", never)(1, value), /ignore: \[1\]/);
    }
    const charge = belay.step("charge", (input, client) => input.log() + client(), { ignore: ["log", 1] });
    assert.equal(await charge({ at: new Date(0), log: () => "a" }, () => "b"), "ab");
  });
  assert.equal(await belay.run("arguments", () => belay.step("charge", never)({ at: new Date(0) })), "ab");
});

test("a write with new arguments asks for approval while an earlier one is unreplayed", async () => {
  const charged = [];
  const charge = belay.step("charge", (cents) => charged.push(cents));
  await assert.rejects(
    belay.run("changed", () => charge(5).then(raise(new Error("crash")))),
    /crash/,
  );
  await assert.rejects(
    belay.run("changed", () => charge(6)),
    { name: "Paused", kind: "approval" },
  );
  assert.deepEqual(charged, [5]);
});

test("mistaken options are refused when the function is wrapped", () => {
  const mistakes = [
    [{ aprove: true }, /no option aprove/],
    [{ optional: ["a"] }, /no option optional/],
    [{ attempts: 0 }, /whole number from 1/],
    [{ backoff: "1s" }, /milliseconds/],
    [{ timeout: Infinity }, /at most/],
    [{ fallback: [never, 1] }, /list of functions/],
    [{ onceBy: "invoice" }, /a list/],
    [{ onceBy: ["a"], ignore: ["a"] }, /both/],
    [{ effect: "read", check: never }, /needs the effect write/],
    [{ settleAfter: 0 }, /needs a check/],
    [{ keyTtl: 5 }, /needs the effect keyed/],
  ];
  for (const [options, message] of mistakes) assert.throws(() => belay.step("charge", never, options), message);
});

test("retries and fallbacks keep one key", async () => {
  const tried = [];
  const route = (name, works) => (cents) => {
    tried.push([name, belay.key()]);
    if (!works) throw new belay.NotRun("down");
    return `${name} ${cents}`;
  };
  const options = { attempts: 2, backoff: 1, fallback: [route("second"), route("third", true)] };
  assert.equal(await belay.run("fallback", () => belay.step("routed", route("first"), options)(5)), "third 5");
  assert.deepEqual(tried.map(([name]) => name).sort(), ["first", "first", "second", "second", "third"]);
  assert.equal(new Set(tried.map(([, key]) => key)).size, 1);
});

test("a check settles a write that threw", async () => {
  let runs = 0;
  const lossy = (check) =>
    belay.step("lossy", () => (++runs === 2 ? "second" : raise(new Error("lost"))()), {
      check,
      settleAfter: 0,
      backoff: 1,
    });
  assert.equal(await belay.run("not found", () => lossy(() => undefined)()), "second");
  assert.deepEqual(await belay.run("found", () => lossy(() => ({ at: new Date(0) }))()), { at: new Date(0) });
  await assert.rejects(
    belay.run("unreadable", () => lossy(() => new Response("found"))()),
    { kind: "unknown" },
  );
  assert.equal(runs, 4);
});

test("onceBy holds across runs", async () => {
  let count = 0;
  const charge = belay.step("once", () => `rcpt-${++count}`, { onceBy: ["invoice"] });
  const bill = (id, invoice) => belay.run(id, () => charge({ invoice }));
  assert.deepEqual([await bill("o1", 17), await bill("o2", 17), await bill("o3", 18)], ["rcpt-1", "rcpt-1", "rcpt-2"]);
});

test("a call that needs approval waits for it, and does not run outside a run", async () => {
  const refunded = [];
  const refund = belay.step("refund", ({ cents }) => refunded.push(cents), {
    approve: async ({ cents }) => cents > 100,
  });
  const work = () => belay.run("approval", async () => [await refund({ cents: 5 }), await refund({ cents: 500 })]);
  const paused = await work().catch((error) => error);
  assert.deepEqual([paused.name, paused.kind, refunded], ["Paused", "approval", [5]]);
  assert.match(paused.message, new RegExp(`belay approve approval ${paused.step}`));
  await cli("approve", "approval", paused.step);
  assert.deepEqual(await work(), [1, 2]);

  for (const approve of [true, raise(new Error("broken")), () => {}]) {
    await assert.rejects(belay.step("refund", never, { approve })(), { name: "Refused", message: /needs approval/ });
  }
});

test("a tool knows how many corrections are left", async (t) => {
  const w = await world(t);
  const charge = belay.tool("charge", () => `rcpt-${belay.correctionsLeft()}`, { corrections: 7 });
  assert.equal(await belay.run("corrections", () => openaiChat(w.url)(charge)), "Paid: rcpt-7");
});

test("a value that can't be recorded is returned with a warning", async (t) => {
  const warned = warnings(t);
  const response = new Response("receipt");
  assert.equal(await belay.run("opaque", () => belay.step("opaque", () => response)()), response);
  assert.match(warned.join(), /opaque returned a Response/);
});

test("LangGraph's interrupt is no failure", async (t) => {
  const w = await world(t);
  const charge = belay.step("confirmed", (cents) => pay(w.url, { cents, by: interrupt("Who approves?") }));
  const graph = new StateGraph(Annotation.Root({ receipt: Annotation() }))
    .addNode("pay", async () => ({ receipt: await charge(5) }))
    .addEdge(START, "pay")
    .compile({ checkpointer: new MemorySaver() });
  const invoke = (input) => belay.run("graph", () => graph.invoke(input, { configurable: { thread_id: "t" } }));

  assert.equal((await invoke({})).__interrupt__[0].value, "Who approves?");
  assert.deepEqual(await invoke(new Command({ resume: "Ada" })), { receipt: "rcpt-1" });
  assert.deepEqual(w.charges, [{ cents: 5, by: "Ada", receipt: "rcpt-1" }]);
});

test("retries is another way to give attempts", async () => {
  let calls = 0;
  const down = belay.step("retries", () => (calls++, Promise.reject(new belay.NotRun("down"))), {
    retries: 1,
    backoff: 1,
  });
  await assert.rejects(
    belay.run("retries", () => down()),
    belay.NotRun,
  );
  assert.equal(calls, 2);
  assert.throws(() => belay.step("both", never, { retries: 1, attempts: 2 }), /only one/);
});
