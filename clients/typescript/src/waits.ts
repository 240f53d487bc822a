/** Durable waits, which pause the run and are replayed by its next start, and the sending of signals. */

import { randomUUID } from "node:crypto";
import { types } from "node:util";

import { attempts } from "./attempt.js";
import { Refused, TimedOut } from "./errors.js";
import { checkOptions, duration, maxDuration, text } from "./options.js";
import { sendTo } from "./run.js";
import { admitLate, currentStart, processId, scopes } from "./scope.js";
import { claim } from "./undo.js";

/** The settings of a wait for a signal or an answer. */
export interface WaitOptions {
  /** After this many milliseconds from its first call, the wait throws {@link TimedOut}. */
  timeout?: number;
}

interface Wait {
  kind: "sleep" | "signal" | "ask";
  name?: string;
  question?: string;
}

const waitRules = { timeout: duration(0, maxDuration) };

/**
 * Sleeps for a number of milliseconds, or until a date. The time to wake is recorded at the first call, so it may be
 * worked out from the clock. Sleeps are known by their order, unless they have a `name`.
 *
 * @throws {Paused} until the time has come. Its `until` says when to start the run again.
 */
export async function sleep(time: number | Date, options: { name?: string } = {}): Promise<void> {
  checkOptions("belay.sleep", options, { name: text });
  if (!Number.isFinite(types.isDate(time) ? time.getTime() : time)) {
    throw new TypeError("belay.sleep takes a number of milliseconds, or a valid Date");
  }
  await wait({ kind: "sleep", ...options }, types.isDate(time) ? { until: time } : { duration_ms: Math.max(0, time) });
}

/**
 * Returns the value of the run's next signal with this name, which may have come already.
 *
 * @throws {Paused} until the signal has come.
 */
export async function waitForSignal<Value = unknown>(name: string, options: WaitOptions = {}): Promise<Value> {
  checkOptions("belay.waitForSignal", options, waitRules);
  return (await wait({ kind: "signal", name }, { timeout_ms: options.timeout })) as Value;
}

/**
 * Returns a person's answer, which `belay answer` gives. The question must be the same in every start.
 *
 * @throws {Paused} until the answer has come.
 * @throws {Refused} if a person has declined to answer.
 */
export async function ask(question: string, options: WaitOptions = {}): Promise<string> {
  checkOptions("belay.ask", options, waitRules);
  return (await wait({ kind: "ask", question }, { timeout_ms: options.timeout })) as string;
}

/**
 * Stores a signal for a run that exists. Starting the run again then goes on with it.
 *
 * @param options The run stores one signal for each `id`, however often it is sent. With a `scope`, a run of another
 * scope, such as another tenant's, is refused.
 */
export async function sendSignal(
  runId: string,
  name: string,
  value?: unknown,
  options: { id?: string; scope?: string } = {},
): Promise<void> {
  checkOptions("belay.sendSignal", options, { id: text, scope: text });
  // With an id, a request that is repeated after a lost reply stores nothing twice.
  await sendTo(runId, "signal", { name, value, id: options.id || randomUUID() }, options.scope);
}

async function wait(identity: Wait, times: object): Promise<unknown> {
  const [outer, scope] = [attempts.getStore(), scopes.getStore()];
  if (outer?.undoing || outer?.checking) throw new Refused("an undo or a check cannot wait");
  if (scope && !scope.open) await admitLate(scope, "a wait");
  const start = currentStart(true);
  if (!start) throw new Refused("only a run can wait durably; do this inside belay.run");
  const { kind, name, question } = identity;
  const place = start.occurrences.take("belay.wait", { kind, name: name || undefined, question });
  const body = { wait: { ...identity, ...times }, occurrence: place.occurrence, process: processId };
  const grant = await claim(start, body, start.patience).catch((error: unknown) => {
    start.occurrences.giveBack(place);
    throw error;
  });
  outer?.inner?.add(start, [place]);
  if (grant.action === "replay") return grant.result;
  throw new (grant.kind === "timeout" ? TimedOut : Refused)(grant.message);
}
