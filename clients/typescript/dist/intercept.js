/**
 * Brings a scope's model requests to the gateway.
 *
 * SDKs keep the fetch that they saw when they were constructed, so replacing it would miss them. Every copy of fetch
 * looks up undici's global dispatcher for each request, though, and that is where the hook goes.
 */
import { subscribe } from "node:diagnostics_channel";
import { buffer } from "node:stream/consumers";
import { warnOnce } from "./errors.js";
import { forward, mayBeModelRequest } from "./model.js";
import { fail, relay } from "./relay.js";
import { admitLate, scopes } from "./scope.js";
const slots = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
const hooks = new WeakSet();
const fix = "Give its client `fetch: belay.fetch`";
let watching = false;
let hold;
/** A fetch that sends a scope's model requests to the gateway, and all else where it was going. It patches nothing. */
export async function fetch(input, init) {
    const given = typeof input === "object" && "url" in input ? input : undefined;
    const address = given?.url ?? input.toString();
    const scope = scopes.getStore();
    if (!scope || !URL.canParse(address))
        return await globalThis.fetch(input, init);
    const url = new URL(address);
    const headers = new Headers(init?.headers ?? given?.headers);
    const isModel = mayBeModelRequest(init?.method ?? given?.method ?? "GET", url, headers);
    if (!isModel || init?.body instanceof FormData)
        return await globalThis.fetch(input, init);
    const request = new Request(input, init);
    const forwarded = forward(scope, url, request.headers, Buffer.from(await request.clone().arrayBuffer()));
    if (forwarded && !scope.open)
        await admitLate(scope, "a model request");
    if (!forwarded || !scope.open)
        return await globalThis.fetch(request, { dispatcher: init?.dispatcher });
    const dispatcher = { dispatch: (_, handler) => (relay(scope, forwarded, handler), true) };
    return await globalThis.fetch(forwarded.url, {
        method: "POST",
        headers: forwarded.headers,
        body: forwarded.body,
        // A Request's own signal stops following the caller's once the Request has been collected.
        signal: init?.signal ?? given?.signal,
        dispatcher: dispatcher,
    });
}
/** Hooks the global dispatcher. Each scope calls it, since the program may have set another since the last one. */
export function interceptFetch() {
    // Node loads undici, which sets the dispatcher, when one of its classes is first used.
    new Headers();
    const globals = globalThis;
    for (const slot of slots) {
        const inner = globals[slot];
        if (inner && !hooks.has(inner))
            globals[slot] = hook(inner);
    }
    if (!slots.some((slot) => globals[slot])) {
        warnOnce("runtime", `this runtime's fetch can't be intercepted, so a model request will not reach Belay. ${fix}`);
    }
    if (!watching)
        watchForBypasses();
    watching = true;
}
/** Has each model request outside a scope wait for the promise, if any, that `until` returns for it. */
export function holdModelRequests(until) {
    hold = until;
    interceptFetch();
}
/** Returns a stand-in that differs from the dispatcher only for model requests. */
function hook(inner) {
    function dispatch(request, handler) {
        const scope = scopes.getStore();
        const url = hold && !scope && candidate(request)?.url;
        const held = url && hold?.(url);
        if (held) {
            held.then(() => inner.dispatch(request, handler)).catch((error) => fail(handler, error));
            return true;
        }
        // A program that mocks its model must not be sent to a real one.
        const found = scope?.intercept && !inner.isMockActive && candidate(request);
        if (!found)
            return inner.dispatch(request, handler);
        divert(scope, found, request, handler).catch((error) => fail(handler, error));
        return true;
    }
    async function divert(scope, { url, headers, body }, request, handler) {
        const bytes = await buffer(body);
        const forwarded = forward(scope, url, headers, bytes);
        if (forwarded && scope.open)
            return relay(scope, forwarded, handler);
        if (forwarded)
            await admitLate(scope, "a model request");
        // Outside the scope, the request is neither read again nor taken for one that has slipped past.
        scopes.run(undefined, () => inner.dispatch({ ...request, body: bytes }, handler));
    }
    const standIn = new Proxy(inner, {
        get(_, name) {
            if (name === "dispatch")
                return dispatch;
            // A dispatcher's methods use private fields, which a proxy lacks.
            const value = Reflect.get(inner, name);
            return typeof value === "function" && name !== "constructor" ? value.bind(inner) : value;
        },
        set: (_, name, value) => Reflect.set(inner, name, value),
    });
    hooks.add(standIn);
    return standIn;
}
/** Reads a request as fetch dispatches it, if it may be a model's. */
function candidate({ origin, path, method, headers: given, body }) {
    if (method !== "POST" || typeof body !== "object" || !body || !(Symbol.asyncIterator in body))
        return undefined;
    try {
        const [url, headers] = [new URL(`${String(origin)}${path}`), new Headers(given)];
        return mayBeModelRequest(method, url, headers) ? { url, headers, body: body } : undefined;
    }
    catch {
        return undefined;
    }
}
/** Warns of a model request that leaves a scope by a way that has no hook, such as a dispatcher of its own. */
function watchForBypasses() {
    function inspect(method, host, path, headers) {
        const scope = scopes.getStore();
        if (!scope?.open || !scope.intercept || method !== "POST")
            return;
        const [route = ""] = path.split("?");
        if (!/\/(chat\/completions|v1\/responses|messages)$|:(stream)?generateContent$/i.test(route))
            return;
        if (/belay-start|AWS4-/i.test(headers()) || route.includes("/runs/"))
            return;
        if (route.endsWith("/messages") && !/anthropic-version/i.test(headers()))
            return;
        warnOnce(`bypass ${host}`, `what looks like a model request went to ${host} without passing through Belay. ${fix}`);
    }
    subscribe("undici:request:create", (message) => {
        const { method, origin, path, headers } = message.request;
        inspect(method, String(origin), path, () => String(headers));
    });
    subscribe("http.client.request.start", (message) => {
        const { request } = message;
        inspect(request.method, request.host, request.path, () => JSON.stringify(request.getHeaders()));
    });
}
