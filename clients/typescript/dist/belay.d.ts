/**
 * Runs an agent's own tools under the Belay gateway's journal.
 *
 * A function wrapped with {@link tool} asks the gateway at BELAY_URL before each call whether to run, and reports how
 * the call went. The gateway makes every decision. Without BELAY_URL the function is simply called.
 *
 * @module
 */
/** What a repeat of a call would do, and so whether a call of unknown outcome may be repeated. */
export type Effect = "write" | "keyed" | "idempotent" | "read";
/** The settings of {@link tool}. */
export interface Options {
    /** The default is "write". */
    effect?: Effect;
    /** Arguments that the schema fills in if the model leaves them out. Needed only if the framework gives no call id. */
    optional?: string[];
    /** For how many milliseconds to keep trying a gateway that can't be reached. The default is 30,000. */
    patience?: number;
}
/** Thrown by a tool that provably had no effect, and may be tried again. */
export declare class NotRun extends Error {
    name: string;
}
/** Thrown by a tool that had no effect, and should not be tried again. The model is told. */
export declare class Fail extends Error {
    name: string;
}
/** Thrown by a tool that had no effect because its arguments are wrong. The model is asked to fix them. */
export declare class Correct extends Error {
    name: string;
}
/** The gateway did not allow the call, so the tool was not run. */
export declare class Refused extends Error {
    name: string;
}
/** The gateway could not be reached, so the tool was not run. */
export declare class Unavailable extends Refused {
    name: string;
}
/**
 * Returns the running tool's idempotency key: the same across retries and crashes, and unique to its call.
 * Without a gateway, each call has a new one.
 */
export declare function key(): string;
/**
 * Protects a tool's function.
 *
 * @param name The name that the model calls.
 * @param run Takes the model's arguments as one object, and then whatever the framework adds.
 */
export declare function tool<Args extends unknown[], Result>(name: string, run: (...args: Args) => Result, { effect, optional, patience }?: Options): (...args: Args) => Promise<Awaited<Result>>;
