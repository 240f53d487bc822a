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
/** The gateway did not allow the call or the scope, so its function was not run. */
export declare class Refused extends Error {
    name: string;
}
/** The gateway could not be started or reached, so the function was not run. */
export declare class Unavailable extends Refused {
    name: string;
}
/** A step that a run is paused for, as `belay show --json` prints it. */
export interface Pending {
    step: string;
    /** Empty for a model request. */
    tool: string;
    kind: "approval" | "unknown" | "escalated" | "waiting";
    reason: string;
    /** The call's arguments, as JSON. */
    arguments?: string;
    key?: string;
    attempts: number;
    until?: string;
}
/** The run cannot go on until its pending steps are settled. `step`, `tool` and `kind` are those of the first. */
export declare class Paused extends Refused {
    readonly runId: string;
    readonly pending: Pending[];
    name: string;
    readonly step: string | undefined;
    readonly tool: string | undefined;
    readonly kind: Pending["kind"] | undefined;
    constructor(runId: string, pending: Pending[], options?: ErrorOptions);
}
export declare function warn(message: string): void;
/** Warns once for each kind in the process, so that a worker's log is not flooded. */
export declare function warnOnce(kind: string, message: string): void;
