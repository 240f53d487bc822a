/**
 * Sends a model request to the gateway on behalf of Node's fetch.
 *
 * Fetch is built on undici, and hands each request to a dispatcher with a handler for the response. The program's own
 * dispatcher may lead to a proxy, and Node exports no other, so the request is made with node:http.
 */
import type { IncomingHttpHeaders } from "node:http";
import type { Forwarded } from "./model.js";
import type { Scope } from "./scope.js";
/** The handler of undici up to version 7. */
interface OldHandler {
    onConnect(abort: (reason?: Error) => void): void;
    onResponseStarted?(): void;
    onHeaders(status: number, headers: Buffer[], resume: () => void, statusText: string): boolean | undefined;
    onData(chunk: Buffer): boolean | undefined;
    onComplete(trailers: Buffer[]): void;
    onError(error: unknown): void;
}
/** The handler that undici 7 has added, and that is the only one in version 8. */
interface NewHandler {
    onRequestStart(controller: Controller, context: object): void;
    onResponseStarted?(): void;
    onResponseStart(controller: Controller, status: number, headers: IncomingHttpHeaders, statusText: string): void;
    onResponseData(controller: Controller, chunk: Buffer): void;
    onResponseEnd(controller: Controller, trailers: object): void;
    onResponseError(controller: Controller | null, error: unknown): void;
}
interface Controller {
    rawHeaders: Buffer[];
    abort(reason?: Error): void;
    pause(): void;
    resume(): void;
}
export type Handler = OldHandler | NewHandler;
export declare function fail(handler: Handler, error: unknown): void;
/** Sends the request, and streams the response to the handler. The gateway times the model, so there is no timeout here. */
export declare function relay(scope: Scope, { url, headers, body }: Forwarded, given: Handler): void;
export {};
