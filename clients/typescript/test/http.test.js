// Errors of fetch and of real SDKs, classified by the real gateway.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { test } from "node:test";

import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { embed } from "ai";
import * as belay from "belay-client";
import OpenAI from "openai";

import { never } from "./setup.js";
import { serve } from "./world.js";

let runs = 0;

/** Runs a function as the one step of a new run, and returns how often it was called and what came of it. */
async function outcome(fn, options) {
  const name = `call-${++runs}`;
  let calls = 0;
  const step = belay.step(name, () => (calls++, fn()), { attempts: 3, backoff: 1, ...options });
  const result = await belay.run(name, () => step()).catch((error) => error);
  return { calls, result, kind: result instanceof belay.Paused ? result.kind : undefined };
}

async function post(url) {
  const response = await fetch(url, { method: "POST" });
  if (!response.ok) throw response;
  return response.text();
}

const replying = (t, status, headers, body = '{"error": {"message": "no"}}') =>
  serve(t, (_, response) => response.writeHead(status, { "content-type": "application/json", ...headers }).end(body));

/** Returns the URL of a port that this test has just closed. */
async function closedPort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `http://127.0.0.1:${port}`;
}

const settings = (baseURL) => ({ apiKey: "k", baseURL, maxRetries: 0 });
const clients = {
  "a thrown Response": post,
  "a returned Response": (url) => fetch(url),
  "an error's cause": (url) => post(url).catch((cause) => Promise.reject(new Error("failed", { cause }))),
  "an error's response": (url) =>
    post(url).catch((response) => Promise.reject(Object.assign(new Error("failed"), { response }))),
  openai: (url) => new OpenAI(settings(url)).models.list(),
  "@anthropic-ai/sdk": (url) => new Anthropic(settings(url)).models.list(),
  ai: (url) => embed({ model: createOpenAI(settings(url)).embedding("m"), value: "a", maxRetries: 0 }),
};

for (const [name, call] of Object.entries(clients)) {
  test(`the status and the wait are read from ${name}`, async (t) => {
    const urls = [await replying(t, 401), await replying(t, 500), await replying(t, 429, { "retry-after": "600" })];
    const outcomes = [];
    for (const url of urls) outcomes.push(await outcome(() => call(url), { effect: "idempotent" }));
    assert.deepEqual(
      outcomes.map(({ calls, kind }) => [calls, kind]),
      [
        [1, undefined],
        [3, undefined],
        [1, "waiting"],
      ],
    );
  });
}

test("the status is read from @google/genai", async (t) => {
  const { models } = new GoogleGenAI({ apiKey: "k", httpOptions: { baseUrl: await replying(t, 401) } });
  assert.equal((await outcome(() => models.list(), { effect: "idempotent" })).calls, 1);
});

test("the body is read, and the caller can still read it", async (t) => {
  const body = JSON.stringify({
    error: { code: "insufficient_quota", message: "No credit." },
    padding: "x".repeat(30_000),
  });
  const url = await replying(t, 429, {}, body);
  const { calls, result } = await outcome(() => post(url), { effect: "idempotent" });
  assert.deepEqual([calls, await result.text()], [1, body]);

  const long = await replying(t, 401, {}, "x".repeat(1_000_000));
  assert.equal((await (await outcome(() => post(long), { effect: "idempotent" })).result.text()).length, 1_000_000);
});

test("a write that throws is unknown, unless it makes a single request or says that it did not run", async (t) => {
  const [refusing, closed] = [await replying(t, 429), await closedPort()];
  const cutTLS = net.createServer((socket) => socket.on("data", () => socket.end())).listen(0, "127.0.0.1");
  await once(cutTLS, "listening");
  t.after(() => cutTLS.close());
  const calls = [
    () => post(refusing),
    () => post(closed),
    () => post(closed.replace("127.0.0.1", "localhost")),
    () => post(`https://127.0.0.1:${cutTLS.address().port}`),
    () => clients.openai(closed),
    () => once(http.get(closed), "response"),
  ];
  for (const call of calls) {
    const notRun = () => call().catch((cause) => Promise.reject(new belay.NotRun("down", { cause })));
    const outcomes = [await outcome(call), await outcome(call, { singleRequest: true }), await outcome(notRun)];
    const seen = outcomes.map(({ calls, kind }) => [calls, kind]);
    assert.deepEqual(
      seen,
      [
        [1, "unknown"],
        [3, undefined],
        [3, undefined],
      ],
      String(call),
    );
  }
});

test("nothing is proved by what follows a redirect, a lost connection, a success or an inner call", async (t) => {
  const [refusing, closed] = [await replying(t, 429), await closedPort()];
  const [toRefusing, toClosed] = [
    await replying(t, 303, { location: refusing }),
    await replying(t, 303, { location: closed }),
  ];
  const lost = await serve(t, (_, response) => response.destroy());
  const inner = belay.step("inner", () => post(closed), { effect: "idempotent", attempts: 1 });
  const calls = [
    () => post(toRefusing),
    () => post(toClosed),
    () => clients.openai(toRefusing),
    () => post(lost),
    () => Promise.reject(Response.json({ ok: false, error: "invalid" })),
    () => inner(),
  ];
  for (const call of calls) {
    const { calls, kind } = await outcome(call, { singleRequest: true });
    assert.deepEqual([calls, kind], [1, "unknown"], String(call));
  }
});

test("a dead service's breaker opens, so that later runs go straight to the fallback", async () => {
  const closed = await closedPort();
  const options = { singleRequest: true, attempts: 1, fallback: () => "spare" };
  for (let run = 0; run < 10; run++)
    await belay.run(`dead-${run}`, () => belay.step("dead", () => post(closed), options)());
  assert.equal(await belay.run("dead", () => belay.step("dead", never, options)()), "spare");
});
