/**
 * Runs an agent's own tools under the Belay gateway's journal.
 *
 * A function wrapped with {@link tool} asks the gateway at BELAY_URL before each call whether to run, and reports how
 * the call went. The gateway makes every decision. Without BELAY_URL the function is simply called.
 *
 * @module
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
/** Thrown by a tool that provably had no effect, and may be tried again. */
export class NotRun extends Error {
    name = "NotRun";
}
/** Thrown by a tool that had no effect, and should not be tried again. The model is told. */
export class Fail extends Error {
    name = "Fail";
}
/** Thrown by a tool that had no effect because its arguments are wrong. The model is asked to fix them. */
export class Correct extends Error {
    name = "Correct";
}
/** The gateway did not allow the call, so the tool was not run. */
export class Refused extends Error {
    name = "Refused";
}
/** The gateway could not be reached, so the tool was not run. */
export class Unavailable extends Refused {
    name = "Unavailable";
}
const effects = ["write", "keyed", "idempotent", "read"];
const replyTimeout = 120_000; // A claim is held during a backoff, and is safe to repeat.
const keys = new AsyncLocalStorage();
const thrownBy = new WeakMap();
/**
 * Returns the running tool's idempotency key: the same across retries and crashes, and unique to its call.
 * Without a gateway, each call has a new one.
 */
export function key() {
    const current = keys.getStore();
    if (current === undefined)
        throw new Error("belay.key() works only inside a function wrapped with belay.tool");
    return current;
}
/**
 * Protects a tool's function.
 *
 * @param name The name that the model calls.
 * @param run Takes the model's arguments as one object, and then whatever the framework adds.
 */
export function tool(name, run, { effect = "write", optional = [], patience = 30_000 } = {}) {
    if (!effects.includes(effect))
        throw new TypeError(`effect is "${effect}"; use one of ${effects.join(", ")}`);
    if (typeof name !== "string" || typeof run !== "function")
        throw new TypeError("use belay.tool(name, function)");
    if (run.constructor.name.includes("Generator")) {
        throw new TypeError(`${name} is a generator; a protected tool must return its result`);
    }
    async function call(...args) {
        const attempt = (key) => keys.run(key, () => run.apply(this, args));
        const url = process.env.BELAY_URL;
        if (!url)
            return await attempt(randomUUID());
        const claim = { tool: name, effect, arguments: args[0] ?? {}, optional, call_id: callId(args.slice(1)) };
        for (;;) {
            const grant = await post(url, "claim", { ...claim, nonce: randomUUID() }, patience);
            if (grant.action === "replay")
                return grant.result;
            if (grant.action !== "run")
                throw new Refused(grant.message ?? "BELAY_URL does not lead to a Belay gateway");
            const { step } = grant;
            const key = grant.key || randomUUID();
            const again = async (outcome) => {
                if (!step)
                    return false;
                try {
                    return (await post(url, "report", { step, attempt: grant.attempt, ...outcome }, patience)).again === true;
                }
                catch (error) {
                    process.emitWarning(`${name} ran, but its outcome is not recorded: ${String(error)}`, "BelayWarning");
                    return false;
                }
            };
            let value;
            try {
                value = await attempt(key);
            }
            catch (error) {
                if (await again({ error: describe(error, key) }))
                    continue;
                throw error;
            }
            if (!(await again({ result: recordable(value) })))
                return value;
        }
    }
    return Object.defineProperties(call, { name: { value: run.name }, length: { value: run.length } });
}
/** Finds the model's id for a call where the AI SDK, OpenAI Agents and LangChain put it. */
function callId(contexts) {
    return contexts
        .map((context) => context?.toolCallId ?? context?.toolCall?.callId ?? context?.toolCall?.id)
        .findLast((id) => typeof id === "string");
}
function describe(error, key) {
    if (!(error instanceof Error))
        return { message: inspect(error), kind: "unknown" };
    // What an inner tool says of itself proves nothing about the tool that called it.
    if (!thrownBy.has(error))
        thrownBy.set(error, key);
    if (thrownBy.get(error) === key) {
        if (error instanceof NotRun)
            return { message: error.message, kind: "not_run" };
        if (error instanceof Fail)
            return { message: error.message, kind: "fail" };
        if (error instanceof Correct)
            return { message: error.message, kind: "correct" };
    }
    return { message: String(error), kind: "unknown" };
}
/** The effect has happened, so a result that JSON can't hold is recorded as text. */
function recordable(value) {
    try {
        return stringify([value]) === "[null]" ? null : value;
    }
    catch {
        return inspect(value);
    }
}
/** Delivers a request, repeating it while the gateway is out of reach. */
async function post(base, verb, body, patience) {
    const url = `${base.replace(/\/+$/, "")}/${verb}`;
    if (!/^https?:\/\/[^/]/.test(base) || !URL.canParse(url)) {
        throw new Refused("BELAY_URL must look like http://HOST:PORT/runs/ID");
    }
    const data = stringify(body);
    let deadline = Infinity;
    for (let pause = 50;; pause = Math.min(2 * pause, 1000)) {
        try {
            return await exchange(url, data);
        }
        catch (cause) {
            if (cause instanceof Refused)
                throw cause;
            deadline = Math.min(deadline, performance.now() + patience);
            if (performance.now() + pause > deadline) {
                throw new Unavailable(`the Belay gateway at BELAY_URL can't be reached: ${String(cause)}`, { cause });
            }
        }
        await sleep(pause);
    }
}
/** Makes one request. It avoids fetch and the global agent, either of which a program may have sent through a proxy. */
async function exchange(url, data) {
    const token = process.env.BELAY_TOKEN?.trim();
    if (token && !/^[ -~]+$/.test(token))
        throw new Refused("BELAY_TOKEN must be printable ASCII");
    const transport = url.startsWith("https:") ? https : http;
    const response = await new Promise((resolve, reject) => {
        const headers = { "Content-Type": "application/json", ...(token && { "Belay-Token": token }) };
        const signal = AbortSignal.timeout(replyTimeout);
        transport
            .request(url, { method: "POST", headers, signal, agent: new transport.Agent() }, resolve)
            .on("error", reject)
            .end(data);
    });
    const [status, body] = [response.statusCode ?? 0, await text(response)];
    if (status === 429 || status >= 500)
        throw new Error(`HTTP ${status}`);
    const reply = parse(body);
    if (status === 200 && reply)
        return reply;
    throw new Refused(reply?.error?.message ?? `BELAY_URL does not lead to a Belay gateway: got HTTP ${status}`);
}
// JSON.stringify refuses a bigint and JSON.parse rounds one, so each passes through them as a marked string.
const mark = randomUUID();
function stringify(value) {
    return JSON.stringify(value, (_, item) => (typeof item === "bigint" ? mark + String(item) : item)).replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
}
function parse(json) {
    let quoted = false;
    const marked = json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
        if (token === '"')
            quoted = !quoted;
        return !quoted && /^-?\d{16,}$/.test(token) && String(Number(token)) !== token ? `"${mark}${token}"` : token;
    });
    try {
        return JSON.parse(marked, (_, item) => typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item);
    }
    catch {
        return undefined;
    }
}
