/**
 * Sends a model request to the gateway on behalf of Node's fetch.
 *
 * Fetch is built on undici, and hands each request to a dispatcher with a handler for the response. The program's own
 * dispatcher may lead to a proxy, and Node exports no other, so the request is made with node:http.
 */
import { request } from "./gateway.js";
export function fail(handler, error) {
    modernise(handler).onResponseError(null, error);
}
/** Sends the request, and streams the response to the handler. The gateway times the model, so there is no timeout here. */
export function relay(scope, { url, headers, body }, given) {
    const handler = modernise(given);
    const sent = request(url, headers);
    let response;
    let over = false;
    const controller = {
        rawHeaders: [],
        pause: () => void response?.pause(),
        resume: () => void response?.resume(),
        abort(reason = new DOMException("This operation was aborted", "AbortError")) {
            if (over)
                return;
            over = true;
            sent.destroy();
            handler.onResponseError(controller, reason);
        },
    };
    const lost = (error) => {
        if (!over)
            scope.lostGateway = true;
        controller.abort(error);
    };
    /** Undici takes an error that a handler throws as the end of the request. */
    const tell = (event) => {
        try {
            if (!over)
                event();
        }
        catch (error) {
            controller.abort(error);
        }
    };
    sent.on("error", lost).on("response", (incoming) => {
        response = incoming.on("error", lost);
        controller.rawHeaders = incoming.rawHeaders.map((text) => Buffer.from(text, "latin1"));
        incoming.on("data", (chunk) => tell(() => handler.onResponseData(controller, chunk)));
        incoming.on("end", () => {
            tell(() => handler.onResponseEnd(controller, {}));
            over = true;
        });
        tell(() => {
            handler.onResponseStarted?.();
            handler.onResponseStart(controller, incoming.statusCode ?? 0, incoming.headers, incoming.statusMessage ?? "");
        });
    });
    tell(() => handler.onRequestStart(controller, {}));
    tell(() => sent.end(body));
}
function modernise(handler) {
    if ("onRequestStart" in handler)
        return handler;
    return {
        onRequestStart: (controller) => handler.onConnect((reason) => controller.abort(reason)),
        onResponseStarted: () => handler.onResponseStarted?.(),
        onResponseStart(controller, status, _, statusText) {
            if (handler.onHeaders(status, controller.rawHeaders, () => controller.resume(), statusText) === false) {
                controller.pause();
            }
        },
        onResponseData(controller, chunk) {
            if (handler.onData(chunk) === false)
                controller.pause();
        },
        onResponseEnd: () => handler.onComplete([]),
        onResponseError: (_, error) => handler.onError(error),
    };
}
