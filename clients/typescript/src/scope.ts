/** Which run the running code belongs to. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

import { Refused, warnOnce } from "./errors.js";
import { type Address, defaultPatience, fromEnvironment, type Opening } from "./gateway.js";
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

export const scopes = new AsyncLocalStorage<Scope | undefined>();
export const openScopes = { count: 0 };

/** Random text that tells this process from the others of a start. */
export const processId = randomUUID();
const occurrencesByRun = new Map<string, Occurrences>();

/**
 * Lets work that has outlived its scope go on unprotected, with a warning.
 *
 * @throws {Refused} unless the work is harmless or the scope has succeeded, since the next start would do it again.
 */
export async function admitLate(scope: Scope, work: string, harmless = false): Promise<void> {
  const run = `the scope of run ${JSON.stringify(scope.id)}`;
  const fix = "Await all of the work, streams included, inside belay.run";
  if (!harmless && !(await scope.succeeded)) {
    throw new Refused(`${work} was not made, because ${run} has ended without success and would repeat it. ${fix}`);
  }
  warnOnce("outlived", `${work} came after ${run}, and is no part of it. ${fix}`);
}

/** Warns of an unprotected write that may belong to a scope. Node.js runs a listener in the scope of whoever emits. */
export function warnIfAstray(name: string): void {
  if (openScopes.count === 0 || scopes.getStore()) return;
  const fix = "If a listener or a callback of that scope makes the call, wrap it in AsyncResource.bind";
  warnOnce(`astray ${name}`, `${name} was called outside any scope while one was open, and is not protected. ${fix}`);
}

/** Returns the start that a call belongs to: that of its scope, or else that of the run in BELAY_URL. */
export function currentStart(isStep: boolean): Start | undefined {
  const scope = scopes.getStore();
  if (scope?.open) return scope;
  const run = fromEnvironment()?.run;
  if (!run) return undefined;
  const occurrences = occurrencesByRun.get(run.url) ?? new Occurrences();
  occurrencesByRun.set(run.url, occurrences);
  const start = { ...run, patience: defaultPatience, occurrences };
  return isStep ? forSteps(start) : start;
}

/** Gives a start outside any scope the name that its steps need. Under `belay exec` the gateway knows it. */
export function forSteps(start: Start): Start {
  return start.start || process.env.BELAY_RUN_ID ? start : { ...start, start: processId };
}
