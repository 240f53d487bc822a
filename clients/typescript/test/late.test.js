// Work that outlives its scope, or loses it.

import assert from "node:assert/strict";
import { AsyncResource } from "node:async_hooks";
import { EventEmitter } from "node:events";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";

import * as belay from "belay-client";

import { openaiChat } from "./agents.js";
import { gate, never, warnings } from "./setup.js";
import { pay, world } from "./world.js";

const tooLate = { name: "Refused", message: /ended without success/ };

test("a write that outlives a scope that has succeeded is made, with a warning", async (t) => {
  const [warned, ended] = [warnings(t), gate()];
  let work;
  await belay.run("succeeded", () => void (work = ended.then(belay.step("late", () => "unprotected"))));
  ended.resolve();
  assert.equal(await work, "unprotected");
  assert.match(warned.join(), /late came after the scope/);
});

for (const error of [new Error("sibling"), AbortSignal.abort().reason]) {
  test(`a write that outlives a scope's ${error.name} is refused, and the next start makes it once`, async (t) => {
    warnings(t);
    const [w, ended] = [await world(t), gate()];
    const charge = () => pay(w.url, {});
    const wrapped = [belay.step("charge", charge), belay.tool("charge", charge, { effect: "keyed" })];
    let writes, read;
    const failing = belay.run(error.name, () => {
      writes = wrapped.map((write) => ended.then(() => write()));
      read = ended.then(belay.step("read", () => "fresh", { effect: "read" }));
      return Promise.all([...writes, Promise.reject(error)]);
    });
    await assert.rejects(failing, error);
    ended.resolve();
    for (const write of writes) await assert.rejects(write, tooLate);
    assert.equal(await read, "fresh");
    await belay.run(error.name, () => wrapped[0]());
    assert.equal(w.charges.length, 1);
  });
}

test("a write that comes while its scope is ending waits to learn how it has ended", async () => {
  const [started, ended] = [gate(), gate()];
  let slow, late;
  const leaving = belay.run("ending", async () => {
    slow = belay.step("slow", () => (started.resolve(), ended))();
    await started;
    late = assert.rejects(setImmediate().then(belay.step("late", never)), tooLate);
  });
  await assert.rejects(leaving, belay.Paused);
  ended.resolve();
  await Promise.all([slow, late]);
});

for (const [name, client, options] of [
  ["the global fetch", {}, {}],
  ["belay.fetch", { fetch: belay.fetch }, { intercept: false }],
]) {
  test(`through ${name}, a model request outlives only a scope that has succeeded`, async (t) => {
    warnings(t);
    const w = await world(t);
    async function outlive(id, body) {
      const ended = gate();
      let work;
      const agent = () => openaiChat(w.url, client)(() => pay(w.url, {}));
      await belay.run(id, () => ((work = ended.then(agent)), body()), options).catch(() => {});
      ended.resolve();
      return work;
    }
    const isRefusal = (error) => error instanceof belay.Refused || isRefusal(error.cause);
    await assert.rejects(outlive(`failed ${name}`, never), isRefusal);
    assert.equal(w.asked.length, 0);
    assert.equal(await outlive(`succeeded ${name}`, () => {}), "Paid: rcpt-1");
  });
}

test("a listener that has lost its scope is warned of, and one that is bound keeps it", async (t) => {
  const warned = warnings(t);
  const w = await world(t);
  const charge = belay.step("listener", () => pay(w.url, {}));
  function listen(bind) {
    const [emitter, listening] = [new EventEmitter(), gate()];
    listening.then(() => emitter.emit("order"));
    const wait = (resolve) => (
      emitter.once(
        "order",
        bind(() => resolve(charge())),
      ),
      listening.resolve()
    );
    return belay.run("listener", () => new Promise(wait));
  }
  const bind = (listener) => AsyncResource.bind(listener);
  assert.deepEqual(
    [await listen(bind), await listen(bind), await charge(), warned],
    ["rcpt-1", "rcpt-1", "rcpt-2", []],
  );
  await listen((listener) => listener);
  assert.match(warned.join(), /listener was called outside any scope.*AsyncResource\.bind/);
});

test("a generator can't be a scope's function, since its code would run after the scope", async (t) => {
  const warned = warnings(t);
  async function* stream() {
    yield never();
  }
  await assert.rejects(belay.run("generator", stream), { name: "TypeError", message: /generator/ });
  await belay.run("generator", () => stream());
  assert.match(warned.join(), /returned a generator/);
});
