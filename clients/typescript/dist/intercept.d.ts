/**
 * Brings a scope's model requests to the gateway.
 *
 * SDKs keep the fetch that they saw when they were constructed, so replacing it would miss them. Every copy of fetch
 * looks up undici's global dispatcher for each request, though, and that is where the hook goes.
 */
declare let hold: ((url: URL) => Promise<void> | undefined) | undefined;
/** A fetch that sends a scope's model requests to the gateway, and all else where it was going. It patches nothing. */
export declare function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
/** Hooks the global dispatcher. Each scope calls it, since the program may have set another since the last one. */
export declare function interceptFetch(): void;
/** Has each model request outside a scope wait for the promise, if any, that `until` returns for it. */
export declare function holdModelRequests(until: typeof hold): void;
export {};
