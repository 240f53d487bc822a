/**
 * The steps that a wrapped function calls.
 *
 * They count among the start's steps. A replay of the outer function does not call them, so it has to count them
 * itself. A retry calls them again, so it must not count them twice.
 */
import type { Place } from "./identity.js";
import type { Start } from "./scope.js";
export interface Finished extends Place {
    /** A read has none, since the gateway does not miss its replay. */
    claim?: object;
}
/** The steps that have finished inside one call, at any depth. */
export declare class InnerSteps {
    #private;
    readonly start: Start;
    finished: Finished[];
    constructor(start: Start, place?: Place);
    /** Leaves the steps of a call that has thrown to the next equal call. */
    bequeath(): void;
    add(start: Start, steps: Finished[]): void;
    /** Takes no more steps, though a timer that the call has set may live on. */
    close(): void;
    /** Makes the next attempt get the results of the earlier attempts' writes. It reads afresh. */
    rewind(): void;
    /** Adds what a replay needs to a memo. The outer call's own record matters more, so this is cut down to fit. */
    addTo(memo: unknown): unknown;
    /** Takes the numbers of the steps in a replayed call's memo, and returns the claims of the writes among them. */
    restore(memo: unknown): object[];
}
