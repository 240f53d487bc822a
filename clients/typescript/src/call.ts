/** Wraps functions, and takes each call through its claims and reports. */

import { randomUUID } from "node:crypto";

import { isData, placed, withoutIgnored } from "./arguments.js";
import { attempt, attempts, type Callable, type Grant, infoOf } from "./attempt.js";
import { Correct, Fail, Refused, Stop, warn } from "./errors.js";
import { post } from "./gateway.js";
import { callId, type Place, stepArguments, toolArguments } from "./identity.js";
import { InnerSteps } from "./nesting.js";
import { checkWrapping, type Options, policyOf, type StepOptions } from "./options.js";
import { recordForModel, recordTyped, restore } from "./result.js";
import { admitLate, currentStart, forSteps, processId, scopes, type Start, warnIfAstray } from "./scope.js";
import { claim as sendClaim, register } from "./undo.js";
import { rememberWrapped } from "./wrapped.js";

/** One call of a wrapped function. */
interface Call {
  name: string;
  isStep: boolean;
  options: Options;
  /** The function itself, and then its fallbacks. */
  routes: Callable[];
  self: unknown;
  args: unknown[];
  ignore: string[];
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
  const isStep = kind === "step";
  const undoable = (options.undo ?? options.check) && { name, isStep, options };

  async function wrapped(this: unknown, ...args: unknown[]): Promise<unknown> {
    const call: Call = { name, isStep, options, routes, self: this, args, ignore };
    const [scope, isRead] = [scopes.getStore(), options.effect === "read"];
    const outer = attempts.getStore();
    if (outer?.undoing) {
      if (isRead) return await fn.apply(this, args);
      throw new Refused(`${name} was not run: an undo is one step, so call the plain function in it`);
    }
    if (scope && !scope.open) await admitLate(scope, `a call of ${name}`, isRead);
    const start = currentStart(isStep);
    if (!start && !isRead) warnIfAstray(name);
    // A check must see the world as it is. An earlier check's "not found" would have the write made again.
    if (!start || (isRead && outer?.checking)) return await callUnprotected(call);
    if (undoable) start.functions?.set(name, undoable);
    if (kind === "tool") {
      const identity = { arguments: toolArguments(args, ignore), optional: options.optional, call_id: callId(args) };
      return await callCounted(call, start, identity);
    }
    const known = stepArguments(name, args, ignore);
    return await callCounted(call, start, { arguments: known }, start.occurrences.take(name, known));
  }
  if (undoable) register(wrapped, undoable);
  return Object.defineProperties(wrapped, { name: { value: fn.name }, length: { value: fn.length } });
}

async function needsApproval({ options: { approve }, self, args }: Call): Promise<boolean> {
  try {
    // A test that forgets to return has not waived the approval.
    return typeof approve === "function" ? Boolean((await approve.apply(self, args)) ?? true) : approve === true;
  } catch {
    return true;
  }
}

async function callUnprotected(call: Call): Promise<unknown> {
  if (call.options.approve && (await needsApproval(call))) {
    throw new Refused(`${call.name} needs approval, which only a run can ask for; call it inside belay.run`);
  }
  const attempt = { ...attempts.getStore(), key: randomUUID(), correctionsLeft: Infinity };
  return await attempts.run(attempt, () => call.routes[0]?.apply(call.self, call.args));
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
      editable: isData(withoutIgnored(call.isStep, call.args, call.ignore)),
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
    const grant = await sendClaim(start, claim, patience, maxWait);
    if (!ran) await claimAgain(forSteps(start), inner.restore(grant.memo), patience);
    if (grant.action === "replay") return restore(grant);
    if (grant.kind === "fail") throw new Fail(grant.message);
    if (grant.kind === "correct") throw new Correct(grant.message);
    if (grant.kind === "stop") throw new Stop(grant.message);
    const checking = grant.action === "check";
    const fn = checking ? call.options.check : grant.action === "run" && call.routes[grant.route ?? 0];
    if (!fn) throw new Refused(grant.message ?? "BELAY_URL does not lead to a Belay gateway");

    if (!checking) inner.rewind();
    ran ||= !checking;
    const args = grant.arguments ? placed(call.isStep, grant.arguments, call.args) : call.args;
    // The function may change its arguments, and a framework may have changed the model's.
    const forUndo = typeof call.options.undo === "function" && {
      arguments: recordTyped(withoutIgnored(call.isStep, args, call.ignore)),
    };
    const record = (value: unknown) => {
      const recorded = (call.isStep ? recordTyped : recordForModel)(value);
      return forUndo ? { ...recorded, memo: { ...(recorded.memo as object), ...forUndo } } : recorded;
    };
    const context = { run: infoOf(start.id, grant), inner, repeatable: (call.options.effect ?? "write") !== "write" };
    const { outcome, report } = await attempt(call.name, () => fn.apply(call.self, args), record, grant, context);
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
