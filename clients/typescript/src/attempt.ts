/** One run of a wrapped function or of a companion of it, and what its code can ask about that. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

import { warnOnce } from "./errors.js";
import { isResponse, watchRedirects } from "./evidence.js";
import { describe } from "./failure.js";
import type { Tenancy } from "./gateway.js";
import type { InnerSteps } from "./nesting.js";
import { opaqueClass, type Recorded } from "./result.js";
import { scopes } from "./scope.js";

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

export const attempts = new AsyncLocalStorage<Attempt>();

function currentAttempt(asker: string) {
  const attempt = attempts.getStore();
  if (!attempt) throw new Error(`belay.${asker}() works only inside a function wrapped with belay.tool or belay.step`);
  return attempt;
}

/**
 * Returns the running call's idempotency key: the same across retries and crashes, and unique to the call.
 * An undo has a key of its own. Without a gateway, each call has a new one.
 */
export function key(): string {
  return currentAttempt("key").key;
}

/** Returns how often the model may still call the running tool wrongly. Without a gateway there is no limit. */
export function correctionsLeft(): number {
  return currentAttempt("correctionsLeft").correctionsLeft;
}

/** Returns the run that the code is working in, if any. It is the same after a restart, and inside an undo. */
export function currentRun(): RunInfo | undefined {
  const [attempt, scope] = [attempts.getStore(), scopes.getStore()];
  return scope?.open && !attempt?.undoing ? infoOf(scope.id, scope.opening) : attempt?.run;
}

export function infoOf(id: string, { scope = "", metadata }: Tenancy): RunInfo {
  return { id, scope, metadata: { ...metadata } };
}

/** Does what a grant allows, once. It returns what the caller would get, and what the gateway is told. */
export async function attempt(
  name: string,
  work: () => unknown,
  record: (value: unknown) => Recorded,
  grant: Grant,
  context: Pick<Attempt, "run" | "inner" | "undoing"> & { repeatable?: boolean },
) {
  const key = grant.key || randomUUID();
  const checking = grant.action === "check";
  const repeatable = context.repeatable && !checking;
  const redirected = watchRedirects();
  const failed = async (error: unknown) => ({ error: await describe(error, key, redirected(), repeatable) });
  let value: unknown;
  try {
    value = await attempts.run({ ...context, key, correctionsLeft: grant.corrections_left ?? 0, checking }, work);
  } catch (thrown) {
    return { outcome: { thrown }, report: await failed(thrown) };
  }

  const outcome = { value };
  // Since fetch does not throw for a status, a function can return a failure.
  if (isResponse(value) && value.status >= 400) return { outcome, report: await failed(value) };
  const recorded = record(value);
  const opaque = opaqueClass(value, recorded);
  if (opaque) {
    const mistake = `returned a ${opaque}, whose content can't be recorded; return plain data`;
    // Recorded as an empty object, a check's answer would say that the write did not run.
    if (checking) return { outcome, report: await failed(new TypeError(`the check ${mistake}`)) };
    if (!context.undoing) warnOnce(`opaque ${name}`, `${name} ${mistake}`);
  }
  return { outcome, report: recorded };
}
