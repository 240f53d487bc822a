// The real SDKs, with their model's address in the code, against the real gateway and a scripted model.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as belay from "belay-client";
import { AzureOpenAI } from "openai";
import * as undici from "undici";

import { agents, openaiChat } from "./agents.js";
import { gate, output, sharedGateway, warnings } from "./setup.js";
import { pay, serve, world } from "./world.js";

const chat = { model: "m", messages: [{ role: "user", content: "Hello." }] };
const json = (body, headers) => ({
  method: "POST",
  headers: { "content-type": "application/json", ...headers },
  body: JSON.stringify(body),
});

test("an SDK's client that was constructed before the first scope is journaled", async (t) => {
  const cases = [];
  for (const [name, construct] of Object.entries(agents)) {
    for (const stream of [false, true]) {
      const w = await world(t);
      cases.push({ name: stream ? `${name}, streamed` : name, stream, w, agent: construct(w.url) });
    }
  }
  for (const { name, stream, w, agent } of cases) {
    await t.test(name, async (t) => {
      const warned = warnings(t);
      const charge = belay.tool("charge", (input) => pay(w.url, input));
      assert.equal(await belay.run(name, () => agent(charge, stream)), "Paid: rcpt-1");
      assert.equal(await belay.run(name, () => agent(charge, stream)), "Paid: rcpt-1");
      assert.deepEqual([w.charges.length, w.asked.length, warned], [1, 2, []]);

      assert.equal(await agent(charge, stream), "Paid: rcpt-2");
      const [through, , direct] = w.asked;
      // The gateway has Anthropic's SDK send the whole history in place of a thread.
      const sent = ({ url, body }) => ({ ...JSON.parse(body), url, thread: undefined });
      assert.deepEqual(sent(through), sent(direct));
      for (const key of ["authorization", "x-api-key", "x-goog-api-key"]) {
        assert.equal(through.headers[key], direct.headers[key]);
      }
      assert.doesNotMatch(Object.keys(through.headers).join(), /belay/);
    });
  }
});

test("concurrent scopes with equal requests each get their own receipt", async (t) => {
  const w = await world(t);
  const agent = openaiChat(w.url);
  const jobs = Array.from({ length: 20 }, (_, index) => `job-${index}`);
  const allCharged = gate();
  w.afterCharge = () => (w.charges.length === jobs.length ? allCharged.resolve() : allCharged);
  const work = (job) => belay.run(job, () => agent(belay.tool("charge", () => pay(w.url, { job }))));

  const answers = await Promise.all(jobs.map(work));
  assert.deepEqual(
    answers,
    jobs.map((job) => `Paid: ${w.charges.find((charge) => charge.job === job).receipt}`),
  );
  assert.deepEqual(await Promise.all(jobs.map(work)), answers);
  assert.equal(w.charges.length, jobs.length);
});

test("requests that are not a model's go as before", async (t) => {
  const url = await serve(t, (request, response, body) => response.end(JSON.stringify([request.headers, body])));
  const warned = warnings(t);
  const requests = [
    ["/v1/messages", json({ messages: [{ to: "+1555", text: "Hello." }] })],
    ["/v1/responses", json({ survey: 1, input: "yes" })],
    ["/v1/messages/count_tokens", json(chat)],
    ["/v1/messages", json(chat, { authorization: "AWS4-HMAC-SHA256 Credential=x" })],
    ["/v1/messages", { method: "POST", body: "not JSON" }],
    ["/v1/messages", { method: "POST", body: "" }],
    ["/v1/chat/completions", { method: "GET" }],
  ];
  for (const send of [fetch, belay.fetch]) {
    const all = () => Promise.all(requests.map(async ([path, init]) => (await send(url + path, init)).json()));
    assert.deepEqual(await belay.run("others", all), await all());
  }
  assert.doesNotMatch(warned.join(), /without passing/);
});

test("with intercept false nothing is patched, and belay.fetch follows the scope", async (t) => {
  const w = await world(t);
  const printed = await output(`
    new Headers();
    const slot = Symbol.for("undici.globalDispatcher.1");
    const before = [fetch, globalThis[slot]];
    const request = ["${w.url}/v1/chat/completions", ${JSON.stringify(json(chat))}];
    const id = async (response) => (await (await response).json()).id;
    const ask = (send) => belay.run("explicit", () => id(send()), { intercept: false });
    console.log(
      await ask(() => belay.fetch(...request)),
      await ask(() => belay.fetch(new Request(...request))),
      await ask(() => fetch(...request)),
      await id(belay.fetch(...request)),
      fetch === before[0] && globalThis[slot] === before[1],
    );`);
  assert.equal(printed, "chat_call_1 chat_call_1 chat_call_2 chat_call_3 true");
});

test("the program's own global dispatcher keeps all but the model's requests", async (t) => {
  const w = await world(t);
  const dispatched = [];
  const before = undici.getGlobalDispatcher();
  const logging = (next) => (request, handler) => (dispatched.push(request.path), next(request, handler));
  undici.setGlobalDispatcher(new undici.Agent().compose(logging));
  t.after(() => undici.setGlobalDispatcher(before));

  for (const fetch of [undefined, undici.fetch]) {
    const agent = openaiChat(w.url, { fetch });
    await belay.run(`dispatcher ${Boolean(fetch)}`, () => agent(belay.tool("charge", () => pay(w.url, {}))));
  }
  assert.deepEqual(dispatched, ["/charge", "/charge"]);
  await undici.getGlobalDispatcher().close();
});

test("a client with a dispatcher of its own is warned of, and reached by belay.fetch", async (t) => {
  const w = await world(t);
  const warned = warnings(t);
  const init = { ...json(chat), dispatcher: new undici.Agent() };
  const ask = (send) =>
    belay.run("own dispatcher", async () => (await send(`${w.url}/v1/chat/completions`, init)).text());
  assert.equal(await ask(belay.fetch), await ask(belay.fetch));
  assert.doesNotMatch(warned.join(), /without passing/);
  await ask(undici.fetch);
  assert.match(warned.join(), /without passing through Belay.*belay\.fetch/);
  assert.equal(w.asked.length, 2);
});

test("a stream arrives as it is written, and an abort ends it", async (t) => {
  for (const send of [fetch, belay.fetch]) {
    const url = await serve(t, (_, response) => {
      const chunk = { id: "c", choices: [{ index: 0, delta: { role: "assistant", content: "First words " } }] };
      response.writeHead(200, { "content-type": "text/event-stream" }).write(`data: ${JSON.stringify(chunk)}\n\n`);
    });
    const stop = new AbortController();
    const reading = belay.run(`abort ${send === fetch}`, async () => {
      const response = await send(`${url}/v1/chat/completions`, {
        ...json({ ...chat, stream: true }),
        signal: stop.signal,
      });
      for await (const chunk of response.body) if (Buffer.from(chunk).includes("First")) stop.abort();
    });
    await assert.rejects(reading, { name: "AbortError" });
  }
});

test("a large request and a large answer pass whole", async (t) => {
  const content = "é".repeat(2_000_000);
  const url = await serve(t, (_, response, body) => {
    const message = { role: "assistant", content: JSON.parse(body).messages[0].content };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices: [{ index: 0, message, finish_reason: "stop" }] }));
  });
  const request = json({ model: "m", messages: [{ role: "user", content }] });
  const answer = await belay.run("large", async () => (await fetch(`${url}/v1/chat/completions`, request)).json());
  assert.ok(answer.choices[0].message.content === content);
});

test("a scope takes Azure's client to its deployment, whether that is addressed to Azure or to the gateway", async (t) => {
  /** @type {unknown[]} */
  const paths = [];
  const url = await serve(t, (request, response) => {
    paths.push(request.url);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices: [{ index: 0, message: { content: "Hi." }, finish_reason: "stop" }] }));
  });
  /** @param {string} id @param {string} endpoint */
  async function askTwice(id, endpoint) {
    const { chat } = new AzureOpenAI({ endpoint, apiKey: "own-key", apiVersion: "2024-10-21" });
    const ask = () => chat.completions.create({ model: "billing", messages: [{ role: "user", content: "Hi." }] });
    await belay.run(id, ask);
    await belay.run(id, ask);
  }
  await askTwice("azure", url);
  await sharedGateway(t, { AZURE_OPENAI_ENDPOINT: url });
  await askTwice("azure-shared", `${process.env.BELAY_URL}/runs/outer/azure`);
  assert.deepEqual(paths, Array(2).fill("/openai/deployments/billing/chat/completions?api-version=2024-10-21"));
});

test("a shared gateway takes only its own upstream, and requests to its root join the scope", async (t) => {
  const [known, other] = [await world(t), await world(t)];
  await sharedGateway(t, { OPENAI_BASE_URL: `${known.url}/v1`, BELAY_TOKEN: "open-sesame-0123456789" });
  process.env.BELAY_TOKEN = "open-sesame-0123456789";
  t.after(() => delete process.env.BELAY_TOKEN);
  const charge = belay.tool("charge", () => pay(known.url, {}));

  assert.equal(await belay.run("shared", () => openaiChat(known.url)(charge)), "Paid: rcpt-1");
  assert.equal(await belay.run("shared", () => openaiChat(process.env.BELAY_URL)(charge)), "Paid: rcpt-1");
  await assert.rejects(
    belay.run("elsewhere", () => openaiChat(other.url)(charge)),
    /upstream/i,
  );
  assert.deepEqual([known.asked.length, other.asked.length], [2, 0]);
});
