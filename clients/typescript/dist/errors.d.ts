/** The errors and warnings of the package. */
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
/** Fails the run for good, so that `onFailure: "undo"` undoes it. From a tool it also says that it had no effect. */
export declare class Stop extends Error {
    name: string;
}
/** A wait for a signal or an answer has reached its timeout. Every later start gets this again. */
export declare class TimedOut extends Error {
    name: string;
}
/** The gateway did not allow the call or the scope, so its function was not run. */
export declare class Refused extends Error {
    name: string;
}
/** The gateway could not be started or reached, so the function was not run. */
export declare class Unavailable extends Refused {
    name: string;
}
/** The run is being undone, so the call was not made. Let this leave the scope, which then does the undoing. */
export declare class Undoing extends Refused {
    name: string;
}
/** A call that undoing has dealt with. The message is its undo's result, or says why it still stands. */
export interface Problem {
    step: string;
    tool: string;
    message: string;
}
/** The run has been undone, and is over. `undone` lists the calls that were taken back, and `standing` the others. */
export declare class Undone extends Refused {
    readonly runId: string;
    readonly reason: string;
    readonly undone: Problem[];
    readonly standing: Problem[];
    name: string;
    constructor(runId: string, reason: string, undone: Problem[], standing: Problem[], options?: ErrorOptions);
}
/** A step that a run is paused for, as `belay show --json` prints it. */
export interface Pending {
    step: string;
    /** Empty for a model request. */
    tool: string;
    kind: "approval" | "unknown" | "escalated" | "waiting" | "signal" | "question" | "program";
    reason: string;
    /** The call's arguments, as JSON. */
    arguments?: string;
    key?: string;
    attempts: number;
    until?: string;
    /** The name of the signal that it waits for. */
    signal?: string;
    /** Set on an undo, to the step that it takes back. */
    undoes?: string;
}
/** The run cannot go on until its pending steps are settled. `step`, `tool` and `kind` are those of the first. */
export declare class Paused extends Refused {
    readonly runId: string;
    readonly pending: Pending[];
    name: string;
    readonly step: string | undefined;
    readonly tool: string | undefined;
    readonly kind: Pending["kind"] | undefined;
    /** When to start the run again, because a sleep ends or a wait times out. Undefined if no time will help. */
    readonly until: Date | undefined;
    constructor(runId: string, pending: Pending[], options?: ErrorOptions);
}
export declare function warn(message: string): void;
/** Warns once for each kind in the process, so that a worker's log is not flooded. */
export declare function warnOnce(kind: string, message: string): void;
