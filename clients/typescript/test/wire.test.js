// The wrapper against a stand-in whose replies each test dictates. The other tests use the real gateway.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import * as belay from "belay-client";

const run = [200, { action: "run", step: "1.0", key: "k", attempt: 1 }];
const done = [200, { again: false }];
const again = [200, { again: true }];
const never = () => assert.fail("the tool ran");
const raise = (error) => () => Promise.reject(error);

delete process.env.BELAY_URL;

/** Gives the replies in turn, and hangs up where there is none. Returns the requests. */
async function standIn(t, ...replies) {
  const seen = [];
  const server = http.createServer(async (request, response) => {
    const raw = await text(request);
    seen.push({ ...JSON.parse(raw), raw, path: request.url, token: request.headers["belay-token"] });
    const [status, body] = replies.shift() ?? [];
    if (!status) return response.destroy();
    response.writeHead(status).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  process.env.BELAY_URL = `http://127.0.0.1:${server.address().port}/runs/r1`;
  t.after(() => {
    delete process.env.BELAY_URL;
    delete process.env.BELAY_TOKEN;
    server.close();
  });
  return seen;
}

test("without a gateway it calls straight through", async () => {
  const tools = {
    unit: "EUR",
    charge: belay.tool("charge", function pay({ cents }) {
      return [`${cents} ${this.unit}`, belay.key()];
    }),
  };
  const [first, second] = [await tools.charge({ cents: 5 }), await tools.charge({ cents: 5 })];
  assert.equal(first[0], "5 EUR");
  assert.notEqual(first[1], second[1]);
  assert.deepEqual([tools.charge.name, tools.charge.length], ["pay", 1]);
  assert.throws(belay.key, /only inside/);
});

test("mistakes are refused at once", () => {
  assert.throws(() => belay.tool("charge", never, { effect: "wirte" }), /use one of/);
  assert.throws(() => belay.tool(never), /name, function/);
  assert.throws(() => belay.tool("charge", async function* () {}), /generator/);
});

test("a claim names the call, wherever the framework puts its id", async (t) => {
  const seen = await standIn(t, run, done, run, done, run, done);
  process.env.BELAY_TOKEN = "secret";
  const charge = belay.tool("charge", belay.key, { effect: "keyed", optional: ["unit"] });
  assert.equal(await charge({ cents: 5 }, { toolCallId: "a" }), "k");
  await charge({}, {}, { toolCall: { id: "item", callId: "b" } });
  await charge({}, { toolCall: { id: "c" } });
  const { path, token, tool, effect, optional, arguments: sent } = seen[0];
  assert.deepEqual([path, token, tool, effect], ["/runs/r1/claim", "secret", "charge", "keyed"]);
  assert.deepEqual([sent, optional], [{ cents: 5 }, ["unit"]]);
  assert.deepEqual([seen[0].call_id, seen[2].call_id, seen[4].call_id], ["a", "b", "c"]);
  assert.equal(seen[1].raw, '{"step":"1.0","attempt":1,"result":"k"}');
});

test("integers keep every digit, there and back", async (t) => {
  const result = '[-9007199254740993, 100000000000000000000, 0.12345678901234568, "\\"9007199254740993\\\\"]';
  const seen = await standIn(t, [200, `{"action": "replay", "result": ${result}}`]);
  const replayed = await belay.tool("charge", never)({ account: 2n ** 70n + 1n });
  assert.deepEqual(replayed, [-9007199254740993n, 1e20, 0.12345678901234568, '"9007199254740993\\']);
  assert.match(seen[0].raw, /"account":1180591620717411303425}/);
});

test("errors are reported by kind, and the gateway decides on a retry", async (t) => {
  const errors = [new belay.NotRun("a"), new belay.Correct("b"), new belay.Fail("c"), "d", new RangeError("e")];
  const seen = await standIn(t, run, again, run, again, run, again, run, again, run, done);
  await assert.rejects(belay.tool("charge", () => Promise.reject(errors.shift()))(), RangeError);
  const kinds = seen.flatMap((request) => request.error?.kind ?? []);
  assert.deepEqual(kinds, ["not_run", "correct", "fail", "unknown", "unknown"]);
  assert.equal(new Set(seen.flatMap((request) => request.nonce ?? [])).size, 5);
});

test("an inner tool's proof does not hold for the outer", async (t) => {
  const seen = await standIn(t, run, [200, { ...run[1], key: "inner" }], done, done);
  await assert.rejects(belay.tool("outer", belay.tool("inner", raise(new belay.NotRun())))(), belay.NotRun);
  assert.deepEqual([seen[2].error.kind, seen[3].error.kind], ["not_run", "unknown"]);
});

test("lost replies are asked for again, and the tool runs once", async (t) => {
  const seen = await standIn(t, null, [503, {}], run, [429, {}], null, done);
  const charge = t.mock.fn();
  await belay.tool("charge", charge)();
  assert.equal(charge.mock.callCount(), 1);
  assert.deepEqual(seen, [...Array(3).fill(seen[0]), ...Array(3).fill(seen[3])]);
  assert.equal(seen[3].result, null);
});

test("the tool runs on no answer but run", async (t) => {
  const replies = [
    [200, {}],
    [200, "<html>"],
    [400, { error: { message: "unasked" } }],
    [200, { action: "error", message: "declined" }],
  ];
  await standIn(t, ...replies);
  const charge = belay.tool("charge", never, { patience: 100 });
  for (const message of [/not lead to/, /not lead to/, /unasked/, /declined/]) {
    await assert.rejects(charge(), { name: "Refused", message });
  }
  await assert.rejects(charge(), belay.Unavailable);
  process.env.BELAY_URL = "/runs/r1";
  await assert.rejects(charge(), /must look like/);
});

test("a report that can't be delivered loses nothing", async (t) => {
  const seen = await standIn(t, run);
  const warn = t.mock.method(process, "emitWarning", () => {});
  const loop = {};
  loop.self = loop;
  assert.equal(await belay.tool("charge", () => loop, { patience: 200 })(), loop);
  assert.match(seen[2].result, /Circular/);
  assert.match(warn.mock.calls[0].arguments[0], /not recorded/);
});

test("a program's own fetch and global agent are not used", async (t) => {
  await standIn(t, run, done);
  t.mock.method(globalThis, "fetch", never);
  t.mock.method(http.globalAgent, "addRequest", never);
  assert.equal(await belay.tool("charge", () => "receipt", { patience: 0 })(), "receipt");
});
