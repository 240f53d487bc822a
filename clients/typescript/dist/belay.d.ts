/**
 * Makes an agent durable under the Belay gateway's journal.
 *
 * {@link run} opens a scope, inside which model requests go to the gateway. A function wrapped with {@link tool} or
 * {@link step} asks the gateway before each call whether to run, and reports how the call went. The gateway makes every
 * decision.
 *
 * @module
 */
export { correctionsLeft, key, step, tool } from "./call.js";
export { Correct, Fail, NotRun, Paused, Refused, Unavailable } from "./errors.js";
export type { Pending } from "./errors.js";
export { fetch } from "./intercept.js";
export type { Effect, Options, StepOptions } from "./options.js";
export { run } from "./run.js";
export type { Run, RunOptions } from "./run.js";
