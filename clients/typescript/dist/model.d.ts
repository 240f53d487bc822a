/** Tells model requests from all others, and addresses them to a run. */
import type { Scope } from "./scope.js";
/** A request as the gateway is sent it. */
export interface Forwarded {
    url: string;
    headers: Record<string, string>;
    body: Buffer;
}
/** Says whether a request may be a model's, from all but its body. No other request's body is read. */
export declare function mayBeModelRequest(method: string, url: URL, headers: Headers): boolean;
/** Addresses a request to the scope's run. It returns undefined if the body shows that it is not a model's. */
export declare function forward(scope: Scope, url: URL, original: Headers, body: Buffer): Forwarded | undefined;
