/** Which run the running code belongs to. */
import { AsyncLocalStorage } from "node:async_hooks";
import { type Address } from "./gateway.js";
import { Occurrences } from "./identity.js";
/** One start of a run, as a call needs it. */
export interface Start extends Address {
    patience: number;
    occurrences: Occurrences;
}
export interface Scope extends Start {
    intercept: boolean;
    open: boolean;
    /** Set if a model request has failed because the gateway was out of reach. */
    lostGateway: boolean;
    /** The run's status, once the scope has ended. */
    status?: string;
    outer?: Scope;
}
export declare const scopes: AsyncLocalStorage<Scope | undefined>;
/** Random text that tells this process from the others of a start. */
export declare const processId: `${string}-${string}-${string}-${string}-${string}`;
/** Returns the scope that work belongs to. Work that has outlived its scope belongs to none, which deserves a warning. */
export declare function currentScope(work: string): Scope | undefined;
/** Returns the start that a call belongs to: that of its scope, or else that of the run in BELAY_URL. */
export declare function currentStart(name: string, isStep: boolean): Start | undefined;
