// A scripted model and a payment service on loopback, which count what reaches them.

import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";

import { answer } from "./formats.js";

/** Serves a handler until the test ends, and returns its URL. The handler is given the body as text. */
export async function serve(t, handler) {
  const server = http.createServer(async (request, response) => handler(request, response, await text(request)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/**
 * If it is offered tools, the model asks for one charge, under a fresh call id, and answers with the receipt once
 * it has been shown one. A test may set `beforeAnswer(request, response, receipt)` and `afterCharge(charge)`,
 * which are awaited.
 */
export async function world(t) {
  const world = { asked: [], charges: [] };
  world.url = await serve(t, async (request, response, body) => {
    if (request.url === "/charge") {
      const charge = { ...JSON.parse(body), receipt: `rcpt-${world.charges.length + 1}` };
      world.charges.push(charge);
      await world.afterCharge?.(charge);
      return response.end(charge.receipt);
    }
    const id = `call_${world.asked.push({ url: request.url, headers: request.headers, body })}`;
    const [receipt] = /rcpt-\d+/.exec(body) ?? [];
    await world.beforeAnswer?.(request, response, receipt);
    if (response.headersSent) return;
    const asked = JSON.parse(body);
    answer(request.url, asked, response, { id, text: receipt ? `Paid: ${receipt}` : !asked.tools && "Hello." });
  });
  return world;
}

/** Makes a charge, and returns its receipt. */
export async function pay(url, charge) {
  const response = await fetch(`${url}/charge`, { method: "POST", body: JSON.stringify(charge) });
  return response.text();
}
