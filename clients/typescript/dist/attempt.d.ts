/** One run of a wrapped function or of a companion of it, and what its code can ask about that. */
import { AsyncLocalStorage } from "node:async_hooks";
import type { Tenancy } from "./gateway.js";
import type { InnerSteps } from "./nesting.js";
import { type Recorded } from "./result.js";
export type Callable = (this: unknown, ...args: unknown[]) => unknown;
/** The reply to a claim. */
export interface Grant extends Recorded, Tenancy {
    action?: string;
    step?: string;
    key?: string;
    attempt?: number;
    route?: number;
    check?: unknown;
    corrections_left?: number;
    /** Set if the function is to be called with other arguments than those of the claim. */
    arguments?: Record<string, unknown>;
    message?: string;
    /** Set if the error is the function's own, from an earlier start, or a wait's timeout. */
    kind?: string;
}
/** A run's id, and the scope and the metadata that it was begun with. The scope is empty if it has none. */
export interface RunInfo {
    readonly id: string;
    readonly scope: string;
    readonly metadata: Readonly<Record<string, string>>;
}
/** What the code inside a wrapped function knows of its call. */
interface Attempt {
    key: string;
    correctionsLeft: number;
    run?: RunInfo;
    inner?: InnerSteps;
    checking?: boolean;
    undoing?: boolean;
}
export declare const attempts: AsyncLocalStorage<Attempt>;
/**
 * Returns the running call's idempotency key: the same across retries and crashes, and unique to the call.
 * An undo has a key of its own. Without a gateway, each call has a new one.
 */
export declare function key(): string;
/** Returns how often the model may still call the running tool wrongly. Without a gateway there is no limit. */
export declare function correctionsLeft(): number;
/** Returns the run that the code is working in, if any. It is the same after a restart, and inside an undo. */
export declare function currentRun(): RunInfo | undefined;
export declare function infoOf(id: string, { scope, metadata }: Tenancy): RunInfo;
/** Does what a grant allows, once. It returns what the caller would get, and what the gateway is told. */
export declare function attempt(name: string, work: () => unknown, record: (value: unknown) => Recorded, grant: Grant, context: Pick<Attempt, "run" | "inner" | "undoing"> & {
    repeatable?: boolean;
}): Promise<{
    outcome: {
        thrown: unknown;
    };
    report: {
        error: import("./failure.js").Failure;
    };
} | {
    outcome: {
        value: unknown;
    };
    report: {
        error: import("./failure.js").Failure;
    };
} | {
    outcome: {
        value: unknown;
    };
    report: Recorded;
}>;
export {};
