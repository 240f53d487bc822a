/**
 * Makes an agent durable under the Belay gateway's journal.
 *
 * {@link run} opens a scope, inside which model requests go to the gateway. A function wrapped with {@link tool} or
 * {@link step} asks the gateway before each call whether to run, and reports how the call went. The gateway makes every
 * decision.
 *
 * @module
 */

export { correctionsLeft, currentRun, key } from "./attempt.js";
export type { RunInfo } from "./attempt.js";
export { step, tool } from "./call.js";
export { Correct, Fail, NotRun, Paused, Refused, Stop, TimedOut, Unavailable, Undoing, Undone } from "./errors.js";
export type { Pending, Problem } from "./errors.js";
export { fetch } from "./intercept.js";
export type { Effect, Options, StepOptions } from "./options.js";
export { run, undo } from "./run.js";
export type { Run, RunOptions } from "./run.js";
export { ask, sendSignal, sleep, waitForSignal } from "./waits.js";
export type { WaitOptions } from "./waits.js";
