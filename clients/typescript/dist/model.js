/** Tells model requests from all others, and addresses them to a run. */
import { headersOf } from "./gateway.js";
import { isObject } from "./json.js";
import { wrappedHeader } from "./wrapped.js";
const formats = [
    { path: /^(.*)(\/chat\/completions)$/, version: "/v1", fits: (body) => Array.isArray(body.messages) },
    {
        path: /^(.*)(\/responses)$/,
        version: "/v1",
        fits: (body) => typeof body.model === "string"
            ? ["input", "prompt", "previous_response_id", "conversation"].some((field) => field in body)
            : isObject(body.prompt) && typeof body.prompt.id === "string",
    },
    {
        path: /^(.*)(\/messages)$/,
        version: "/v1",
        fits: (body) => typeof body.model === "string" && Array.isArray(body.messages),
    },
    {
        path: /^(.*)(\/models\/[^/]+:(?:generateContent|streamGenerateContent))$/,
        version: "/v1beta",
        fits: (body) => isObject(body.contents),
    },
];
/** The gateway's paths for Azure. They name the deployment, and so must stay as they are. */
const azurePath = /^(?:\/runs\/[^/]+)?(\/(?:azure|openai)\/.*)$/;
/** The headers that describe one connection, and not the request. */
const hopHeaders = ["host", "connection", "content-length", "transfer-encoding", "proxy-authorization", "belay-run-id"];
/** Says whether a request may be a model's, from all but its body. No other request's body is read. */
export function mayBeModelRequest(method, url, headers) {
    return (method.toUpperCase() === "POST" &&
        formats.some(({ path }) => path.test(url.pathname)) &&
        /^(application\/json|text\/plain|)\s*(;|$)/i.test(headers.get("content-type") ?? "") &&
        // The signature covers the host, so the request would not survive the move.
        !headers.get("authorization")?.startsWith("AWS4-"));
}
/** Addresses a request to the scope's run. It returns undefined if the body shows that it is not a model's. */
export function forward(scope, url, original, body) {
    const format = formats.find(({ path }) => path.test(url.pathname));
    const request = parseObject(body);
    if (!format || !request || !format.fits(request))
        return undefined;
    const [, base = "", rest = ""] = format.path.exec(url.pathname) ?? [];
    const headers = { ...Object.fromEntries(original), ...headersOf(scope) };
    for (const name of hopHeaders)
        delete headers[name];
    const root = new URL(scope.gateway.root);
    let path = format.version + rest;
    if (!isWithin(url, root))
        headers["belay-upstream"] = url.origin + base;
    else
        path = azurePath.exec(url.pathname.slice(root.pathname.replace(/\/$/, "").length))?.[1] ?? path;
    if (scope.gateway.programKey)
        headers["belay-program-key"] = scope.gateway.programKey;
    const wrapped = wrappedHeader(request);
    if (wrapped)
        headers["belay-wrapped"] = wrapped;
    return { url: scope.url + path + url.search, headers, body };
}
function isWithin(url, root) {
    const origin = ({ origin }) => origin.replace(/\/\/localhost(?=:|$)/, "//127.0.0.1");
    return origin(url) === origin(root) && url.pathname.startsWith(root.pathname.replace(/\/?$/, "/"));
}
function parseObject(body) {
    try {
        const value = JSON.parse(body.toString());
        return isObject(value) ? value : undefined;
    }
    catch {
        return undefined;
    }
}
