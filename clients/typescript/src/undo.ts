/** The program's part in undoing a run: it calls the undos and checks that the gateway asks for, and reports. */

import { randomUUID } from "node:crypto";

import { placed } from "./arguments.js";
import { attempt, attempts, type Callable, type Grant, infoOf } from "./attempt.js";
import { Paused, type Pending, type Problem, Refused, Undoing, Undone } from "./errors.js";
import { post } from "./gateway.js";
import { holdModelRequests } from "./intercept.js";
import { isObject } from "./json.js";
import { type Options, undoPolicyOf } from "./options.js";
import { recordForModel, recordTyped, restore } from "./result.js";
import { currentStart, type Scope, scopes, type Start } from "./scope.js";

/** A wrapped function that has an undo or a check. */
export interface Undoable {
  name: string;
  isStep: boolean;
  options: Options;
}

interface Errand extends Grant {
  tool: string;
  /** Unset if it is the function's own check that is to run. */
  undoes?: string;
  run: { status: string; reason?: string; pending: Pending[]; undone: Problem[]; standing?: Problem[] };
}

/** The gateway may be sitting out the timeout of a write, or making undos of its own. */
const held = 3_600_000;

/**
 * A start that has only to undo does not run its code, so the functions must be found by their names. A name that is
 * wrapped again maps to undefined, since each of its functions may hold another job's credentials.
 */
const byName = new Map<string, Undoable | undefined>();
export const undoables = new WeakMap<object, Undoable>();

/** Makes a function that has just been wrapped known to later undoings. */
export function register(wrapped: object, undoable: Undoable): void {
  const scope = scopes.getStore();
  undoables.set(wrapped, undoable);
  if (scope?.open) scope.functions.set(undoable.name, undoable);
  else byName.set(undoable.name, byName.has(undoable.name) ? undefined : undoable);
  if (process.env.BELAY_UNDOING && !prepared) prepareForUndoing();
}

let prepared = false;

/**
 * Sees to it that a program which `belay exec` has started only for an undoing does its part. An agent with no scope
 * begins with a model request. That is refused, so it ends before it comes to any function. The undos are therefore
 * made ahead of that request, while the program still has its connections. If the request goes by a way that has no
 * hook, they are made as the program ends.
 */
function prepareForUndoing(): void {
  prepared = true;
  const start = scopes.exit(() => currentStart(true));
  if (!start) return;
  let finished: Promise<void> | undefined;
  const finish = () =>
    (finished ??= takePart(start).catch((error: unknown) => {
      if (!(error instanceof Paused || error instanceof Undone)) console.error(error); // `belay exec` says the rest.
    }));
  holdModelRequests((url) => (url.href.startsWith(`${start.url}/`) && !attempts.getStore() ? finish() : undefined));
  process.once("beforeExit", () => void finish());
  process.on("uncaughtException", (error) => {
    console.error(error);
    void finish().then(() => process.exit(1));
  });
}

/** Sends a claim. A program with no scope to end does its part of an undoing as soon as it hears of that. */
export async function claim(start: Start, body: object, patience: number, maxWait?: number): Promise<Grant> {
  try {
    return await post<Grant>(start, "claim", { ...body, nonce: randomUUID() }, patience, maxWait);
  } catch (error) {
    if (error instanceof Undoing && !start.functions && !attempts.getStore()) await takePart(start);
    throw error;
  }
}

/** Takes the undoing as far as it goes, and throws {@link Undone} or {@link Paused}. */
export async function takePart(start: Start & Pick<Scope, "status">, thrown?: ErrorOptions): Promise<never> {
  const known = new Map([...byName, ...(start.functions ?? [])]);
  const offers = [...known.values()].flatMap((found) =>
    found ? [[found.name, { undo: undoPolicyOf(found.options), check: Boolean(found.options.check) }] as const] : [],
  );
  for (const functions = Object.fromEntries(offers); ;) {
    const errand = await post<Errand>(start, "undo", { nonce: randomUUID(), functions }, start.patience, held);
    if (errand.action === "done") {
      const { status, reason = "", pending, undone, standing = [] } = errand.run;
      start.status = status;
      if (status === "paused") throw new Paused(start.id, pending, thrown);
      throw new Undone(start.id, reason, undone, standing, thrown);
    }
    const found = known.get(errand.tool);
    if (!found) throw new Refused("BELAY_URL does not lead to a Belay gateway: it has asked for an unknown undo");
    const record = found.isStep && !errand.undoes ? recordTyped : recordForModel;
    const context = { run: infoOf(start.id, errand), undoing: true };
    const { report } = await attempt(errand.tool, () => run(found, errand), record, errand, context);
    if ("error" in report && report.error.kind === "suspended") report.error.kind = "unknown"; // Nothing will resume it.
    const about = { step: errand.step, attempt: errand.attempt, check: errand.check };
    await post(start, "report", { ...about, ...report }, start.patience, held);
  }
}

function run({ isStep, options }: Undoable, errand: Errand): unknown {
  // A write that a person or a check has settled has no record of the arguments' types.
  const recorded = isObject(errand.memo) && isObject(errand.memo.arguments) && restore(errand.memo.arguments);
  const args = Array.isArray(recorded) ? (recorded as unknown[]) : placed(isStep, errand.arguments ?? {});
  if (!errand.undoes) return (options.check as Callable)(...args);
  return ((errand.action === "check" ? options.undoCheck : options.undo) as Callable)(restore(errand), ...args);
}
