/** The settings of a wrapped function, and the policy that the gateway is sent for them. */
/** What a repeat of a call would do, and so whether a call of unknown outcome may be repeated. */
export type Effect = "write" | "keyed" | "idempotent" | "read";
/** The settings of a step. Times are in milliseconds. What `belay.yaml` sets under the function's name goes first. */
export interface StepOptions<Args extends unknown[] = unknown[], Result = never> {
    /** The default is "write". */
    effect?: Effect;
    /** Arguments that do not identify the call, by name or, for a step, by position. They are not recorded. */
    ignore?: (string | number)[];
    /** For how long to keep trying a gateway that can't be reached. The default is the scope's, or 30,000. */
    patience?: number;
    /** How often the function, and then each fallback, is tried. */
    attempts?: number;
    /** Another way to give `attempts`: how often to try again after the first. */
    retries?: number;
    /** The longest wait after the first failure. It doubles with each further one. */
    backoff?: number;
    /** Where that doubling stops. */
    maxBackoff?: number;
    /** The longest wait that a service may ask for. A longer one pauses the run. */
    maxWait?: number;
    /** How long the gateway waits for an attempt before it takes it for lost. The function is not stopped. */
    timeout?: number;
    /** Functions that stand in for this one, in order. */
    fallback?: Fallback<Args, Result> | Fallback<Args, Result>[];
    /** Finds out whether a write of unknown outcome ran. It returns the write's result, or null if there is none. */
    check?: (...args: Args) => unknown;
    /** How long a write may take to show up in its check. */
    settleAfter?: number;
    /** How long the service remembers an idempotency key. */
    keyTtl?: number;
    /** Among all runs of a scope, one call succeeds for each value of these arguments. */
    onceBy?: (string | number)[];
    /** What becomes of a write that has already succeeded in the run. */
    onRepeat?: "skip" | "run" | "ask" | "never";
    /** How often the model may call the tool wrongly. */
    corrections?: number;
    /** Whether a call waits for a person. A function that throws means that it does. */
    approve?: boolean | ((...args: Args) => boolean | Promise<boolean>);
    /** The function makes only one request, so a service's refusal or a failure to connect proves that it had no effect. */
    singleRequest?: boolean;
    /** How long an approval holds that has not been used. */
    approvalExpires?: number;
    /** With "escalate", a person is asked when no attempt is left. */
    onExhausted?: "tell" | "escalate";
    /** With "escalate", a person is asked after a failure that no retry would help with. */
    onPermanent?: "tell" | "escalate";
    /**
     * Takes a call back if its run is undone. It gets the result, and then the recorded arguments, which lack those in
     * `ignore` and a tool's context. "none" says that there is nothing to take back.
     */
    undo?: Undo<Args, Result> | "none";
    /** What `effect` is to the function, this is to its undo. */
    undoEffect?: Exclude<Effect, "read">;
    /** What `check` is to the function, this is to its undo. It gets what the undo does. */
    undoCheck?: Undo<Args, Result>;
}
/** The settings of a tool. */
export interface Options<Args extends unknown[] = unknown[], Result = never> extends StepOptions<Args, Result> {
    /** Arguments that the schema fills in if the model leaves them out. Needed only if the framework gives no call id. */
    optional?: string[];
}
type Undo<Args extends unknown[], Result> = {
    undo(result: Awaited<Result>, ...args: Args): unknown;
}["undo"];
type Fallback<Args extends unknown[], Result> = (...args: Args) => Awaited<Result> | PromiseLike<Awaited<Result>>;
/** What an option must be, in words and as a test. */
export type Rule = [wanted: string, test: (value: unknown) => boolean];
export declare const maxDuration: number;
export declare const oneOf: (...words: unknown[]) => Rule;
export declare const text: Rule;
export declare const flag: Rule;
export declare const duration: (least: number, most?: number) => Rule;
/** Refuses unknown options too, since a misspelt `approve` would leave a write unguarded. */
export declare function checkOptions(owner: string, options: object, rules: Record<string, Rule>): void;
/** Checks what `belay.tool` or `belay.step` was given. */
export declare function checkWrapping(kind: "tool" | "step", name: string, fn: unknown, options: Options): void;
/** Returns the policy of a claim, but for `approve`, which may differ from call to call. */
export declare function policyOf(options: Options): Record<string, unknown>;
export declare function undoPolicyOf({ undo, undoEffect, undoCheck }: Options): object | undefined;
export {};
