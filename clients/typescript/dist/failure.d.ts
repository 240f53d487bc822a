/** Describes what a function threw. The gateway's rules decide what it means. */
import { type Evidence } from "./evidence.js";
export interface Failure extends Evidence {
    message: string;
    kind: "unknown" | "not_run" | "fail" | "correct" | "stop" | "suspended";
}
/** Describes the error of the call that has this key. `redirected` says whether a redirect may have come before it. */
export declare function describe(error: unknown, key: string, redirected: boolean, repeatable?: boolean): Promise<Failure>;
/** Returns an error's text with that of its causes, since "fetch failed" alone says nothing. */
export declare function messageOf(error: unknown): string;
/** Says whether an error is a Stop, which a framework may have wrapped. */
export declare function isStop(error: unknown): boolean;
/** Says whether code was stopped from outside, through an AbortSignal. */
export declare function isInterruption(error: unknown): boolean;
