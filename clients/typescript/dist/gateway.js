/** Requests to a gateway. */
import http from "node:http";
import https from "node:https";
import { unescape } from "node:querystring";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Paused, Refused, Unavailable, Undoing } from "./errors.js";
import { isObject, parse, stringify } from "./json.js";
export const defaultPatience = 30_000;
/** A claim is held during a backoff, and is safe to repeat. */
const replyTimeout = 120_000;
const notAGateway = "BELAY_URL does not lead to a Belay gateway";
// A program may have sent fetch and the global agents through a proxy, so the client has agents of its own. They drop
// an idle connection before a server would.
const keptAlive = { keepAlive: true, timeout: 4000 };
const agents = { http: new http.Agent(keptAlive), https: new https.Agent(keptAlive) };
/** Reads BELAY_URL. The run is there only if the URL names one. */
export function fromEnvironment() {
    const url = process.env.BELAY_URL?.replace(/\/+$/, "");
    if (!url)
        return undefined;
    if (!/^https?:\/\/[^/]/.test(url) || !URL.canParse(url)) {
        throw new Refused("BELAY_URL must look like http://HOST:PORT or http://HOST:PORT/runs/ID");
    }
    const [, root = url, id] = /^(https?:\/\/.+)\/runs\/([^/]+)$/.exec(url) ?? [];
    const gateway = { root, programKey: process.env.BELAY_PROGRAM_KEY };
    return { gateway, run: id ? { gateway, id: unescape(id), url } : undefined };
}
/** Returns the headers that every request to a run has. */
export function headersOf({ start }) {
    const token = process.env.BELAY_TOKEN?.trim();
    if (token && !/^[ -~]+$/.test(token))
        throw new Refused("BELAY_TOKEN must be printable ASCII");
    return { ...(token && { "belay-token": token }), ...(start && { "belay-start": start }) };
}
/** Begins a POST that goes straight to its host. */
export function request(url, headers) {
    return url.startsWith("https:")
        ? https.request(url, { method: "POST", headers, agent: agents.https })
        : http.request(url, { method: "POST", headers, agent: agents.http });
}
/** Delivers a request, and returns the reply. `held` is how much longer than usual the gateway may take. */
export function post(to, verb, body, patience, held = 0) {
    const data = stringify(body);
    return persist(to.gateway, patience, async () => {
        const response = await send(to, verb, data, replyTimeout + held);
        return accept(to, await text(response));
    });
}
/** Opens a scope, after waiting for any other of the run. The scope lasts until `release` is called. */
export function hold(to, body, patience) {
    return persist(to.gateway, patience, async () => {
        const response = await send(to, "start", stringify(body), replyTimeout);
        let opening;
        try {
            opening = accept(to, await firstLine(response));
            if (typeof opening.run_id !== "string")
                throw new Refused(notAGateway);
        }
        catch (error) {
            response.destroy();
            throw error;
        }
        // A program that has nothing left to do must still exit.
        response.socket?.setTimeout(0).unref();
        return { opening, release: () => void response.destroy() };
    });
}
/** Returns the first line that is not empty, and drops the rest of the stream as it comes. */
function firstLine(response) {
    return new Promise((resolve, reject) => {
        let seen = "";
        const read = (chunk) => {
            seen = (seen + chunk).trimStart();
            if (!seen.includes("\n"))
                return;
            response.off("data", read);
            resolve(seen.slice(0, seen.indexOf("\n")));
        };
        response.setEncoding("utf8").on("data", read).on("error", reject);
        response.on("end", () => (seen ? resolve(seen) : reject(new Error("it closed the connection"))));
    });
}
/** Repeats a request while the gateway is out of reach. */
async function persist(gateway, patience, attempt) {
    let deadline = Infinity;
    for (let pause = 50;; pause = Math.min(2 * pause, 1000)) {
        if (gateway.death)
            throw new Unavailable(gateway.death);
        try {
            return await attempt();
        }
        catch (cause) {
            if (cause instanceof Refused)
                throw cause;
            deadline = Math.min(deadline, performance.now() + patience);
            if (performance.now() + pause > deadline) {
                const where = new URL(gateway.root).host;
                const fix = "Start it with `belay serve`, or unset BELAY_URL to have a scope start its own";
                throw new Unavailable(gateway.death ?? `the Belay gateway at ${where} can't be reached: ${String(cause)}. ${fix}`, {
                    cause,
                });
            }
        }
        await sleep(pause);
    }
}
/** Makes one request, and returns a response whose status is 200. */
async function send(to, verb, data, timeout) {
    const { scope, metadata } = to.tenancy ?? {};
    const headers = {
        "content-type": "application/json",
        ...headersOf(to),
        ...(scope && { "belay-scope": encodeURIComponent(scope) }),
        ...(metadata && { "belay-metadata": String(new URLSearchParams(metadata)) }),
    };
    const response = await new Promise((resolve, reject) => {
        const sent = request(`${to.url}/${verb}`, headers).on("response", resolve).on("error", reject);
        sent.setTimeout(Math.min(timeout, 2 ** 31 - 1), () => sent.destroy(new Error("it does not answer"))).end(data);
    });
    const status = response.statusCode ?? 0;
    if (status === 200)
        return response;
    const body = await text(response);
    if (status === 429 || status >= 500)
        throw new Error(`HTTP ${status}${detail(parse(body))}`);
    const refused = refusal(to, parse(body));
    if (refused && status === 401)
        throw new Refused(`${refused.message}. In TypeScript, set BELAY_TOKEN`);
    throw refused ?? new Refused(`${notAGateway}: got HTTP ${status}`);
}
function accept(to, body) {
    const reply = parse(body);
    if (!isObject(reply))
        throw new Refused(notAGateway);
    const refused = refusal(to, reply);
    if (refused)
        throw refused;
    return reply;
}
function refusal(to, reply) {
    if (!isObject(reply) || !isObject(reply.error))
        return undefined;
    const { code, message, pending } = reply.error;
    if (code === "belay_paused")
        return new Paused(to.id, (pending ?? []));
    return typeof message === "string" ? new (code === "belay_undoing" ? Undoing : Refused)(message) : undefined;
}
function detail(reply) {
    return isObject(reply) && isObject(reply.error) ? ` (${String(reply.error.message)})` : "";
}
