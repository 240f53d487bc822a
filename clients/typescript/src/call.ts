/** Wraps functions, and takes each call through its claims and reports. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

import { Correct, Fail, Refused, warn, warnOnce } from "./errors.js";
import { isResponse, watchRedirects } from "./evidence.js";
import { describe } from "./failure.js";
import { post } from "./gateway.js";
import { callId, type Place, stepArguments, toolArguments } from "./identity.js";
import { InnerSteps } from "./nesting.js";
import { checkWrapping, type Options, policyOf, type StepOptions } from "./options.js";
import { opaqueClass, type Recorded, recordForModel, recordTyped, restore } from "./result.js";
import { admitLate, currentStart, forSteps, processId, scopes, type Start, warnIfAstray } from "./scope.js";
import { rememberWrapped } from "./wrapped.js";

type Callable = (this: unknown, ...args: unknown[]) => unknown;

/** One call of a wrapped function. */
interface Call {
  name: string;
  options: Options;
  /** The function itself, and then its fallbacks. */
  routes: Callable[];
  /** Calls a route, the check or the test for approval with the call's arguments. */
  apply: (fn: Callable) => unknown;
  record: (value: unknown) => Recorded;
}

/** The reply to a claim. */
interface Grant extends Recorded {
  action?: string;
  step?: string;
  key?: string;
  attempt?: number;
  route?: number;
  check?: unknown;
  corrections_left?: number;
  message?: string;
  /** Set if the error is the function's own, from an earlier start. */
  kind?: string;
}

/** What the code inside a wrapped function knows of its call. */
interface Attempt {
  key: string;
  correctionsLeft: number;
  inner?: InnerSteps;
  checking?: boolean;
}

const attempts = new AsyncLocalStorage<Attempt>();

function currentAttempt(asker: string) {
  const attempt = attempts.getStore();
  if (!attempt) throw new Error(`belay.${asker}() works only inside a function wrapped with belay.tool or belay.step`);
  return attempt;
}

/**
 * Returns the running call's idempotency key: the same across retries and crashes, and unique to the call.
 * Without a gateway, each call has a new one.
 */
export function key(): string {
  return currentAttempt("key").key;
}

/** Returns how often the model may still call the running tool wrongly. Without a gateway there is no limit. */
export function correctionsLeft(): number {
  return currentAttempt("correctionsLeft").correctionsLeft;
}

/**
 * Protects a tool's function, which runs when the model asks for it.
 *
 * @param name The name that the model calls.
 * @param fn Takes the model's arguments as one object, and then whatever the framework adds.
 */
export function tool<Args extends unknown[], Result>(
  name: string,
  fn: (...args: Args) => Result,
  options: NoInfer<Options<Args, Result>> = {},
): (...args: Args) => Promise<Awaited<Result>> {
  const wrapped = wrap("tool", name, fn as Callable, options as Options);
  rememberWrapped(name, wrapped);
  return wrapped as (...args: Args) => Promise<Awaited<Result>>;
}

/**
 * Makes a function of your own durable. A call is known by `name`, by its arguments, and by how often this start has
 * made it. A later start of the run gets the recorded value.
 */
export function step<Args extends unknown[], Result>(
  name: string,
  fn: (...args: Args) => Result,
  options: NoInfer<StepOptions<Args, Result>> = {},
): (...args: Args) => Promise<Awaited<Result>> {
  const wrapped = wrap("step", name, fn as Callable, options as Options);
  return wrapped as (...args: Args) => Promise<Awaited<Result>>;
}

function wrap(kind: "tool" | "step", name: string, fn: Callable, options: Options): Callable {
  checkWrapping(kind, name, fn, options);
  const routes = [fn, options.fallback ?? []].flat();
  const ignore = options.ignore?.map(String) ?? [];
  const record = kind === "step" ? recordTyped : recordForModel;

  async function wrapped(this: unknown, ...args: unknown[]): Promise<unknown> {
    const call: Call = { name, options, routes, record, apply: (route) => route.apply(this, args) };
    const [scope, isRead] = [scopes.getStore(), options.effect === "read"];
    if (scope && !scope.open) await admitLate(scope, `a call of ${name}`, isRead);
    const start = currentStart(kind === "step");
    if (!start && !isRead) warnIfAstray(name);
    // A check must see the world as it is. An earlier check's "not found" would have the write made again.
    if (!start || (isRead && attempts.getStore()?.checking)) return await callUnprotected(call);
    if (kind === "tool") {
      const identity = { arguments: toolArguments(args, ignore), optional: options.optional, call_id: callId(args) };
      return await callCounted(call, start, identity);
    }
    const known = stepArguments(name, args, ignore);
    return await callCounted(call, start, { arguments: known }, start.occurrences.take(name, known));
  }
  return Object.defineProperties(wrapped, { name: { value: fn.name }, length: { value: fn.length } });
}

async function needsApproval({ options: { approve }, apply }: Call): Promise<boolean> {
  try {
    // A test that forgets to return has not waived the approval.
    return typeof approve === "function" ? Boolean((await apply(approve)) ?? true) : approve === true;
  } catch {
    return true;
  }
}

async function callUnprotected(call: Call): Promise<unknown> {
  if (call.options.approve && (await needsApproval(call))) {
    throw new Refused(`${call.name} needs approval, which only a run can ask for; call it inside belay.run`);
  }
  const attempt = { ...attempts.getStore(), key: randomUUID(), correctionsLeft: Infinity };
  return await attempts.run(attempt, call.apply, call.routes[0] as Callable);
}

/** Makes a call, and keeps the count of steps right for it and for the call around it. Only a step has a place. */
async function callCounted(call: Call, start: Start, identity: object, place?: Place): Promise<unknown> {
  const { effect = "write" } = call.options;
  const [outer, inner] = [attempts.getStore()?.inner, new InnerSteps(start, place)];
  try {
    const policy = { ...policyOf(call.options), ...((await needsApproval(call)) && { approve: true }) };
    const claim = {
      tool: call.name,
      effect,
      ...identity,
      ...(place && { occurrence: place.occurrence, process: processId }),
      ...(Object.keys(policy).length > 0 && { policy }),
    };
    const value = await callClaimed(call, start, claim, inner);
    if (place) outer?.add(start, [{ ...place, ...(effect !== "read" && { claim }) }]);
    return value;
  } catch (error) {
    if (place) start.occurrences.giveBack(place);
    inner.bequeath();
    throw error;
  } finally {
    inner.close();
    outer?.add(start, inner.finished);
  }
}

async function callClaimed(call: Call, start: Start, claim: object, inner: InnerSteps): Promise<unknown> {
  const { patience = start.patience, maxWait } = call.options;
  for (let ran = false; ;) {
    const grant = await post<Grant>(start, "claim", { ...claim, nonce: randomUUID() }, patience, maxWait);
    if (!ran) await claimAgain(forSteps(start), inner.restore(grant.memo), patience);
    if (grant.action === "replay") return restore(grant);
    if (grant.kind === "fail") throw new Fail(grant.message);
    if (grant.kind === "correct") throw new Correct(grant.message);
    const checking = grant.action === "check";
    const fn = checking ? call.options.check : grant.action === "run" && call.routes[grant.route ?? 0];
    if (!fn) throw new Refused(grant.message ?? "BELAY_URL does not lead to a Belay gateway");

    if (!checking) inner.rewind();
    ran ||= !checking;
    const { outcome, report } = await attempt(call, fn, grant, inner);
    let again = false;
    try {
      const about = { step: grant.step, attempt: grant.attempt, check: grant.check };
      const body = { ...about, ...report, memo: inner.addTo("memo" in report ? report.memo : undefined) };
      if (grant.step) again = (await post<{ again?: boolean }>(start, "report", body, patience)).again === true;
    } catch (error) {
      if (checking) throw error;
      warn(`${call.name} ran, but its outcome is not recorded: ${String(error)}`);
    }
    if (again || checking) continue;
    if ("thrown" in outcome) throw outcome.thrown;
    return outcome.value;
  }
}

/** Claims the writes inside a replayed call. The gateway would otherwise ask for approval of each new one. */
async function claimAgain(start: Start, claims: object[], patience: number): Promise<void> {
  for (const claim of claims) {
    const body = { ...claim, process: processId, nonce: randomUUID() };
    const { action, step, attempt } = await post<Grant>(start, "claim", body, patience);
    const error = { kind: "not_run", message: "the call around it was replayed" };
    if (action === "run" && step) await post(start, "report", { step, attempt, error }, patience);
  }
}

/** Calls a route or the check once. It returns what the caller would get, and what the gateway is told. */
async function attempt(call: Call, fn: Callable, grant: Grant, inner: InnerSteps) {
  const key = grant.key || randomUUID();
  const redirected = watchRedirects();
  const failed = async (error: unknown) => ({ error: await describe(error, key, redirected()) });
  const checking = grant.action === "check";
  let value: unknown;
  try {
    value = await attempts.run({ key, correctionsLeft: grant.corrections_left ?? 0, inner, checking }, call.apply, fn);
  } catch (thrown) {
    return { outcome: { thrown }, report: await failed(thrown) };
  }

  const outcome = { value };
  // Since fetch does not throw for a status, a function can return a failure.
  if (isResponse(value) && value.status >= 400) return { outcome, report: await failed(value) };
  const recorded = call.record(value);
  const opaque = opaqueClass(value, recorded);
  if (opaque) {
    const mistake = `returned a ${opaque}, whose content can't be recorded; return plain data`;
    // Recorded as an empty object, a check's answer would say that the write did not run.
    if (checking) return { outcome, report: await failed(new TypeError(`the check ${mistake}`)) };
    warnOnce(`opaque ${call.name}`, `${call.name} ${mistake}`);
  }
  return { outcome, report: recorded };
}
