/** Opens and ends scopes. */

import { randomUUID } from "node:crypto";
import { types } from "node:util";

import { Paused, type Pending, Refused, Unavailable, Undoing, Undone, warn, warnOnce } from "./errors.js";
import { isInterruption, isStop, messageOf } from "./failure.js";
import { defaultPatience, fromEnvironment, hold, post } from "./gateway.js";
import { Occurrences, runViews } from "./identity.js";
import { interceptFetch } from "./intercept.js";
import { isPlain } from "./json.js";
import { checkOptions, duration, flag, oneOf, type Rule, text } from "./options.js";
import { privateGateway } from "./private.js";
import { openScopes, type Scope, scopes } from "./scope.js";
import { takePart, undoables } from "./undo.js";

/** The run that a scope belongs to. */
export interface Run {
  readonly id: string;
  /** The run's address on the gateway. */
  readonly url: string;
  /** Where the run's configured tools are served over MCP. */
  readonly mcpUrl: string;
  /** The run's status once the scope has ended, such as "succeeded". It stays undefined if the gateway was not reached. */
  readonly status: string | undefined;
}

/** The settings of {@link run}. */
export interface RunOptions {
  /** Whose run it is, such as a tenant's. `onceBy` values are kept apart by it. */
  scope?: string;
  /** Text to attach to a new run, which `belay.currentRun()` gives back in every start. */
  metadata?: Record<string, string>;
  /** With "undo", a final failure such as `belay.Stop` has the run's writes taken back. */
  onFailure?: "keep" | "undo";
  /** The wrapped functions whose undos belong to this run. Needed only if a name is wrapped anew for each job. */
  functions?: ((...args: never[]) => unknown)[];
  /** With false, nothing is patched, and only requests made with `belay.fetch` go to the gateway. */
  intercept?: boolean;
  /** For how many milliseconds to keep trying a gateway that can't be reached. The default is 30,000. */
  patience?: number;
}

interface Ending {
  result: { status: string; reason?: string; pending?: Pending[] | null; undoing?: boolean };
  notes?: string[] | null;
  awaiting?: boolean;
}

const maxIdBytes = 200;

const rules: Record<keyof RunOptions, Rule> = {
  scope: text,
  metadata: ["an object whose values are strings", (value) => isPlain(value) && Object.values(value).every(text[1])],
  onFailure: oneOf("keep", "undo"),
  functions: [
    "a list of what belay.tool or belay.step has returned",
    (value) => Array.isArray(value) && value.every((item) => typeof item === "function"),
  ],
  intercept: flag,
  patience: duration(0),
};

/**
 * Runs `body` as one start of the run `id`, and returns its value. The model requests, tools and steps inside it belong
 * to that run. What an earlier start has finished is replayed.
 *
 * @throws {Paused} if the run is paused, before `body` or after it.
 * @throws {Undone} once the run has been undone, before `body` or after it.
 * @throws {Unavailable} if the gateway can't be started or reached.
 */
export async function run<Result>(
  id: string,
  body: (run: Run) => Result,
  options: RunOptions = {},
): Promise<Awaited<Result>> {
  checkId(id);
  if (typeof body !== "function") throw new TypeError("use belay.run(id, function)");
  if (types.isGeneratorFunction(body)) {
    throw new TypeError("a generator's code would run after its scope has ended; iterate over it inside belay.run");
  }
  checkOptions("belay.run", options, rules);
  const { intercept = true, patience = defaultPatience } = options;

  const outer = scopes.getStore();
  const joined = enclosing(id);
  if (joined && options.scope && options.scope !== joined.opening.scope) {
    throw new Refused(`run ${JSON.stringify(id)} belongs to another scope; use another run id`);
  }
  const given = (options.functions ?? []).flatMap((wrapped) => undoables.get(wrapped) ?? []);
  if (joined) {
    for (const undoable of given) joined.functions.set(undoable.name, undoable);
    return await scopes.run(joined, body, view(joined));
  }

  const scope: Scope = {
    ...(await addressOf(id)),
    start: randomUUID(),
    functions: new Map(given.map((undoable) => [undoable.name, undoable])),
    opening: {},
    patience,
    occurrences: new Occurrences(),
    intercept,
    open: true,
    lostGateway: false,
    // A chain of scopes that each start the next must not keep all of them alive.
    outer: outer?.open ? outer : undefined,
  };
  if (intercept) interceptFetch();
  const { opening, release } = await hold({ ...scope, tenancy: options }, { on_failure: options.onFailure }, patience);
  scope.opening = opening;
  openScopes.count++;
  try {
    if (opening.undo) await takePart(scope);
    let value: Awaited<Result>;
    try {
      value = await scopes.run(scope, body, view(scope));
    } catch (cause) {
      await end(scope, { cause });
      throw cause;
    }
    if (types.isGeneratorObject(value)) {
      const fix = "Iterate over it inside belay.run";
      warnOnce("generator", `run ${JSON.stringify(id)} returned a generator, whose code is outside the scope. ${fix}`);
    }
    await end(scope);
    return value;
  } finally {
    openScopes.count--;
    release();
  }
}

/**
 * Takes back a run's writes, also after a success, and returns what has become of them.
 *
 * @throws {Paused} if a person has to decide about a write first.
 * @throws {Undoing} inside a scope of that run, so that the code leaves it. The scope then throws {@link Undone}.
 */
export async function undo(id: string, options: Pick<RunOptions, "scope" | "functions"> = {}): Promise<Undone> {
  checkOptions("belay.undo", options, { scope: rules.scope, functions: rules.functions });
  const inside = enclosing(id);
  await sendTo(id, "ask-undo", {}, options.scope ?? inside?.opening.scope);
  if (inside) throw new Undoing(`run ${JSON.stringify(id)} has asked to be undone`);
  const unexpected = () => Promise.reject(new Refused("BELAY_URL does not lead to a Belay gateway that can undo"));
  return await run(id, unexpected, { ...options, intercept: false }).catch((error: unknown) => {
    if (error instanceof Undone) return error;
    throw error;
  });
}

/** Sends a request to a run from outside it. */
export async function sendTo(id: string, verb: string, body: object, scope?: string): Promise<void> {
  checkId(id);
  await post({ ...(await addressOf(id)), tenancy: { scope } }, verb, body, defaultPatience);
}

async function addressOf(id: string) {
  const gateway = fromEnvironment()?.gateway ?? (await privateGateway());
  return { gateway, id, url: `${gateway.root}/runs/${encodeURIComponent(id)}` };
}

function enclosing(id: string): Scope | undefined {
  let scope = scopes.getStore();
  while (scope && !(scope.open && scope.id === id)) scope = scope.outer;
  return scope;
}

function checkId(id: unknown): void {
  if (typeof id !== "string") throw new TypeError(`a run's id must be a string, not ${typeof id}`);
  const bytes = Buffer.byteLength(id);
  if (bytes < 1 || bytes > maxIdBytes)
    throw new TypeError(`a run's id must have 1 to ${maxIdBytes} bytes, not ${bytes}`);
  if (id === "." || id === "..") throw new TypeError(`a run's id can't be "${id}"`);
  if (/\p{Surrogate}/u.test(id)) throw new TypeError("a run's id must be well-formed Unicode");
}

function view(scope: Scope): Run {
  const run = {
    id: scope.id,
    url: scope.url,
    mcpUrl: `${scope.url}/mcp`,
    get status() {
      return scope.status;
    },
  };
  runViews.add(run);
  return run;
}

/** Tells the gateway how the body went. It throws only what must take the place of the body's own outcome. */
async function end(scope: Scope, thrown?: { cause: unknown }): Promise<void> {
  const ending = sendEnd(scope, thrown);
  scope.open = false;
  // Under `belay exec`, the command's own run is still running.
  const hasSucceeded = () => scope.status === "succeeded" || scope.status === "running";
  scope.succeeded = thrown ? Promise.resolve(false) : ending.then(hasSucceeded, () => false);
  await ending;
}

async function sendEnd(scope: Scope, thrown?: { cause: unknown }): Promise<void> {
  const name = `run ${JSON.stringify(scope.id)}`;
  const interrupted = thrown && isInterruption(thrown.cause);
  let ending: Ending;
  try {
    const outcome = { error: thrown && messageOf(thrown.cause), interrupted, stop: thrown && isStop(thrown.cause) };
    ending = await post<Ending>(scope, "end", outcome, scope.patience);
  } catch (error) {
    if (thrown?.cause instanceof Unavailable) return;
    if (error instanceof Unavailable && scope.lostGateway && !interrupted) {
      throw thrown ? new Unavailable(error.message, thrown) : error;
    }
    return warn(`the end of ${name} is not recorded: ${String(error)}`);
  }

  const { status, reason, pending } = ending.result;
  scope.status = status;
  // Notes of one kind differ only in the names and numbers that they hold.
  for (const note of ending.notes ?? []) warnOnce(note.replace(/"(\\.|[^"\\])*"|\d+/g, ""), note);
  if (interrupted) return;
  if (ending.result.undoing) await takePart(scope, thrown);
  if (status === "paused" && !ending.awaiting) {
    if (thrown?.cause instanceof Paused && thrown.cause.runId === scope.id) return;
    throw new Paused(scope.id, pending ?? [], thrown);
  }
  if (status === "failed" && !thrown) warn(`${name} has failed, though its code threw nothing: ${reason}`);
}
