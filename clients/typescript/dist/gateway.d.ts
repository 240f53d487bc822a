/** Requests to a gateway. */
import http from "node:http";
export interface Gateway {
    root: string;
    /** Lets a model request name any upstream. */
    programKey?: string;
    /** Set once a private gateway has exited, to say how. */
    death?: string;
}
/** Where a request goes: one run on a gateway, and one start of it. */
export interface Address {
    gateway: Gateway;
    id: string;
    url: string;
    start?: string;
    /** Set only on a request that says whose run it is. */
    tenancy?: Tenancy;
}
/** A run's scope, such as a tenant, and its metadata. */
export interface Tenancy {
    scope?: string;
    metadata?: Record<string, string>;
}
/** The reply that opens a scope. With `undo`, the run is being undone, and the scope's code must not run. */
export interface Opening extends Tenancy {
    undo?: boolean;
}
export declare const defaultPatience = 30000;
/** Reads BELAY_URL. The run is there only if the URL names one. */
export declare function fromEnvironment(): {
    gateway: Gateway;
    run?: Address;
} | undefined;
/** Returns the headers that every request to a run has. */
export declare function headersOf({ start }: Address): Record<string, string>;
/** Begins a POST that goes straight to its host. */
export declare function request(url: string, headers: http.OutgoingHttpHeaders): http.ClientRequest;
/** Delivers a request, and returns the reply. `held` is how much longer than usual the gateway may take. */
export declare function post<Reply>(to: Address, verb: string, body: object, patience: number, held?: number): Promise<Reply>;
/** Opens a scope, after waiting for any other of the run. The scope lasts until `release` is called. */
export declare function hold(to: Address, body: object, patience: number): Promise<{
    opening: Opening;
    release: () => void;
}>;
