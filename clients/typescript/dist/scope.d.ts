/** Which run the running code belongs to. */
import { AsyncLocalStorage } from "node:async_hooks";
import { type Address, type Opening } from "./gateway.js";
import { Occurrences } from "./identity.js";
import type { Undoable } from "./undo.js";
/** One start of a run, as a call needs it. */
export interface Start extends Address {
    patience: number;
    occurrences: Occurrences;
    /** A scope has the functions with an undo or a check that it has called, wrapped or been given, by name. */
    functions?: Map<string, Undoable>;
}
export interface Scope extends Start {
    functions: Map<string, Undoable>;
    opening: Opening;
    intercept: boolean;
    open: boolean;
    /** Set if a model request has failed because the gateway was out of reach. */
    lostGateway: boolean;
    /** The run's status, once the scope has ended. */
    status?: string;
    /** Says, once the gateway has answered the scope's end, whether the run needs no further start. */
    succeeded?: Promise<boolean>;
    outer?: Scope;
}
export declare const scopes: AsyncLocalStorage<Scope | undefined>;
export declare const openScopes: {
    count: number;
};
/** Random text that tells this process from the others of a start. */
export declare const processId: `${string}-${string}-${string}-${string}-${string}`;
/**
 * Lets work that has outlived its scope go on unprotected, with a warning.
 *
 * @throws {Refused} unless the work is harmless or the scope has succeeded, since the next start would do it again.
 */
export declare function admitLate(scope: Scope, work: string, harmless?: boolean): Promise<void>;
/** Warns of an unprotected write that may belong to a scope. Node.js runs a listener in the scope of whoever emits. */
export declare function warnIfAstray(name: string): void;
/** Returns the start that a call belongs to: that of its scope, or else that of the run in BELAY_URL. */
export declare function currentStart(isStep: boolean): Start | undefined;
/** Gives a start outside any scope the name that its steps need. Under `belay exec` the gateway knows it. */
export declare function forSteps(start: Start): Start;
