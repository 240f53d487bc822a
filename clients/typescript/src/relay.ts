/**
 * Sends a model request to the gateway on behalf of Node's fetch.
 *
 * Fetch is built on undici, and hands each request to a dispatcher with a handler for the response. The program's own
 * dispatcher may lead to a proxy, and Node exports no other, so the request is made with node:http.
 */

import type { IncomingHttpHeaders, IncomingMessage } from "node:http";

import { request } from "./gateway.js";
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

export function fail(handler: Handler, error: unknown): void {
  modernise(handler).onResponseError(null, error);
}

/** Sends the request, and streams the response to the handler. The gateway times the model, so there is no timeout here. */
export function relay(scope: Scope, { url, headers, body }: Forwarded, given: Handler): void {
  const handler = modernise(given);
  const sent = request(url, headers);
  let response: IncomingMessage | undefined;
  let over = false;
  const controller: Controller = {
    rawHeaders: [],
    pause: () => void response?.pause(),
    resume: () => void response?.resume(),
    abort(reason = new DOMException("This operation was aborted", "AbortError")) {
      if (over) return;
      over = true;
      sent.destroy();
      handler.onResponseError(controller, reason);
    },
  };
  const lost = (error: Error) => {
    if (!over) scope.lostGateway = true;
    controller.abort(error);
  };
  /** Undici takes an error that a handler throws as the end of the request. */
  const tell = (event: () => void) => {
    try {
      if (!over) event();
    } catch (error) {
      controller.abort(error as Error);
    }
  };

  sent.on("error", lost).on("response", (incoming) => {
    response = incoming.on("error", lost);
    controller.rawHeaders = incoming.rawHeaders.map((text) => Buffer.from(text, "latin1"));
    incoming.on("data", (chunk: Buffer) => tell(() => handler.onResponseData(controller, chunk)));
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

function modernise(handler: Handler): NewHandler {
  if ("onRequestStart" in handler) return handler;
  return {
    onRequestStart: (controller) => handler.onConnect((reason) => controller.abort(reason)),
    onResponseStarted: () => handler.onResponseStarted?.(),
    onResponseStart(controller, status, _, statusText) {
      if (handler.onHeaders(status, controller.rawHeaders, () => controller.resume(), statusText) === false) {
        controller.pause();
      }
    },
    onResponseData(controller, chunk) {
      if (handler.onData(chunk) === false) controller.pause();
    },
    onResponseEnd: () => handler.onComplete([]),
    onResponseError: (_, error) => handler.onError(error),
  };
}
