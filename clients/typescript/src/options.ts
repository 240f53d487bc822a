/** The settings of a wrapped function, and the policy that the gateway is sent for them. */

import { inspect } from "node:util";

import { isPlain } from "./json.js";

/** What a repeat of a call would do, and so whether a call of unknown outcome may be repeated. */
export type Effect = "write" | "keyed" | "idempotent" | "read";

/** The settings of a step. Times are in milliseconds. What `belay.yaml` sets under the function's name goes first. */
export interface StepOptions<Args extends unknown[] = unknown[], Result = never> {
  /** The default is "write". */
  effect?: Effect;
  /** Arguments that do not identify the call, by name or, for a step, by position. They are not recorded. */
  ignore?: (string | number)[];
  /** For how long to keep trying a gateway that can't be reached. The default is the scope's, or 30,000. */
  patience?: number;
  /** How often the function, and then each fallback, is tried. */
  attempts?: number;
  /** Another way to give `attempts`: how often to try again after the first. */
  retries?: number;
  /** The longest wait after the first failure. It doubles with each further one. */
  backoff?: number;
  /** Where that doubling stops. */
  maxBackoff?: number;
  /** The longest wait that a service may ask for. A longer one pauses the run. */
  maxWait?: number;
  /** How long the gateway waits for an attempt before it takes it for lost. The function is not stopped. */
  timeout?: number;
  /** Functions that stand in for this one, in order. */
  fallback?: Fallback<Args, Result> | Fallback<Args, Result>[];
  /** Finds out whether a write of unknown outcome ran. It returns the write's result, or null if there is none. */
  check?: (...args: Args) => unknown;
  /** How long a write may take to show up in its check. */
  settleAfter?: number;
  /** How long the service remembers an idempotency key. */
  keyTtl?: number;
  /** Among all runs of a scope, one call succeeds for each value of these arguments. */
  onceBy?: (string | number)[];
  /** What becomes of a write that has already succeeded in the run. */
  onRepeat?: "skip" | "run" | "ask" | "never";
  /** How often the model may call the tool wrongly. */
  corrections?: number;
  /** Whether a call waits for a person. A function that throws means that it does. */
  approve?: boolean | ((...args: Args) => boolean | Promise<boolean>);
  /** The function makes only one request, so a service's refusal or a failure to connect proves that it had no effect. */
  singleRequest?: boolean;
  /** How long an approval holds that has not been used. */
  approvalExpires?: number;
  /** With "escalate", a person is asked when no attempt is left. */
  onExhausted?: "tell" | "escalate";
  /** With "escalate", a person is asked after a failure that no retry would help with. */
  onPermanent?: "tell" | "escalate";
  /**
   * Takes a call back if its run is undone. It gets the result, and then the recorded arguments, which lack those in
   * `ignore` and a tool's context. "none" says that there is nothing to take back.
   */
  undo?: Undo<Args, Result> | "none";
  /** What `effect` is to the function, this is to its undo. */
  undoEffect?: Exclude<Effect, "read">;
  /** What `check` is to the function, this is to its undo. It gets what the undo does. */
  undoCheck?: Undo<Args, Result>;
}

/** The settings of a tool. */
export interface Options<Args extends unknown[] = unknown[], Result = never> extends StepOptions<Args, Result> {
  /** Arguments that the schema fills in if the model leaves them out. Needed only if the framework gives no call id. */
  optional?: string[];
}

// The parameters of a method are compared both ways, so options that are typed for no function in particular fit any.
type Undo<Args extends unknown[], Result> = { undo(result: Awaited<Result>, ...args: Args): unknown }["undo"];
type Fallback<Args extends unknown[], Result> = (...args: Args) => Awaited<Result> | PromiseLike<Awaited<Result>>;

/** What an option must be, in words and as a test. */
export type Rule = [wanted: string, test: (value: unknown) => boolean];

const maxCount = 1_000_000;
export const maxDuration = 100 * 365 * 86_400_000;

const within = (value: unknown, least: number, most: number) =>
  typeof value === "number" && value >= least && value <= most;
const listOf = (test: Rule[1]) => (value: unknown) => Array.isArray(value) && value.every(test);
export const oneOf = (...words: unknown[]): Rule => [`one of ${words.join(", ")}`, (value) => words.includes(value)];
const isFunction = (value: unknown) => typeof value === "function" && !isGenerator(value);
const isName = (value: unknown) => typeof value === "string" && value !== "";
const count = (least: number, most = maxCount): Rule => [
  `a whole number from ${least} to ${most}`,
  (value) => Number.isInteger(value) && within(value, least, most),
];

export const text: Rule = ["a string", (value) => typeof value === "string"];
export const flag: Rule = ["true or false", (value) => typeof value === "boolean"];
export const duration = (least: number, most = Infinity): Rule => [
  `a number of milliseconds, at least ${least}${most === Infinity ? "" : " and at most 100 years"}`,
  (value) => within(value, least, most),
];

const names: Rule = ["a list of the names of arguments", listOf(isName)];
const places: Rule = [
  "a list of the names or positions of arguments",
  listOf((value) => isName(value) || count(0)[1](value)),
];

const stepRules: Record<keyof StepOptions, Rule> = {
  effect: oneOf("write", "keyed", "idempotent", "read"),
  ignore: places,
  patience: duration(0),
  attempts: count(1),
  retries: count(0, maxCount - 1),
  backoff: duration(1, maxDuration),
  maxBackoff: duration(1, maxDuration),
  maxWait: duration(0, maxDuration),
  timeout: duration(1, maxDuration),
  fallback: ["a function or a list of functions", (value) => isFunction(value) || listOf(isFunction)(value)],
  check: ["a function", isFunction],
  settleAfter: duration(0, maxDuration),
  keyTtl: duration(1, maxDuration),
  onceBy: places,
  onRepeat: oneOf("skip", "run", "ask", "never"),
  corrections: count(0),
  approve: ["true, false or a function", (value) => flag[1](value) || isFunction(value)],
  singleRequest: flag,
  approvalExpires: duration(1, maxDuration),
  onExhausted: oneOf("tell", "escalate"),
  onPermanent: oneOf("tell", "escalate"),
  undo: ['a function, or "none"', (value) => isFunction(value) || value === "none"],
  undoEffect: oneOf("write", "keyed", "idempotent"),
  undoCheck: ["a function", isFunction],
};
const toolRules: Record<keyof Options, Rule> = { ...stepRules, ignore: names, onceBy: names, optional: names };

function isGenerator(fn: object): boolean {
  return fn.constructor.name.includes("Generator");
}

/** Refuses unknown options too, since a misspelt `approve` would leave a write unguarded. */
export function checkOptions(owner: string, options: object, rules: Record<string, Rule>): void {
  if (!isPlain(options)) throw new TypeError(`the options of ${owner} must be an object`);
  for (const [option, value] of Object.entries(options)) {
    const rule = Object.hasOwn(rules, option) ? rules[option] : undefined;
    if (!rule) throw new TypeError(`${owner} has no option ${option}; use one of ${Object.keys(rules).join(", ")}`);
    if (value !== undefined && !rule[1](value)) {
      throw new TypeError(`${option} of ${owner} is ${inspect(value)}; use ${rule[0]}`);
    }
  }
}

/** Checks what `belay.tool` or `belay.step` was given. */
export function checkWrapping(kind: "tool" | "step", name: string, fn: unknown, options: Options): void {
  if (!isName(name) || typeof fn !== "function") throw new TypeError(`use belay.${kind}(name, function)`);
  if (isGenerator(fn)) throw new TypeError(`${name} is a generator; a protected ${kind} must return its result`);
  checkOptions(name, options, kind === "tool" ? toolRules : stepRules);

  const { effect = "write", check, settleAfter, keyTtl, onceBy = [], ignore = [] } = options;
  const forWrites = (["check", "onceBy", "onRepeat"] as const).find((option) => options[option] !== undefined);
  if (forWrites && effect !== "write" && effect !== "keyed") {
    throw new TypeError(`${forWrites} of ${name} needs the effect write or keyed, not ${effect}`);
  }
  const { undo, undoEffect, undoCheck } = options;
  if (undo && effect === "read") throw new TypeError(`${name} is a read, so it has nothing to undo`);
  if ((undoEffect ?? undoCheck) && typeof undo !== "function") {
    throw new TypeError(`undoEffect and undoCheck of ${name} need a function as undo`);
  }
  if (undoCheck && undoEffect === "idempotent") throw new TypeError(`an idempotent undo of ${name} needs no undoCheck`);
  if (options.approvalExpires && !options.approve) throw new TypeError(`approvalExpires of ${name} needs approve`);
  if (settleAfter !== undefined && !check && !undoCheck) throw new TypeError(`settleAfter of ${name} needs a check`);
  if (keyTtl !== undefined && effect !== "keyed") throw new TypeError(`keyTtl of ${name} needs the effect keyed`);
  if (options.retries !== undefined && options.attempts !== undefined) {
    throw new TypeError(`retries of ${name} is attempts less one, so give only one of them`);
  }
  const both = onceBy.find((argument) => ignore.map(String).includes(String(argument)));
  if (both !== undefined) throw new TypeError(`${name} has ${both} in both onceBy and ignore; leave it out of one`);
}

/** Returns the policy of a claim, but for `approve`, which may differ from call to call. */
export function policyOf(options: Options): Record<string, unknown> {
  const whole = (milliseconds?: number) => milliseconds && Math.ceil(milliseconds);
  const policy = {
    attempts: options.retries === undefined ? options.attempts : options.retries + 1,
    base_ms: whole(options.backoff),
    cap_ms: whole(options.maxBackoff),
    max_wait_ms: whole(options.maxWait),
    timeout_ms: whole(options.timeout),
    fallbacks: options.fallback && routeNames([options.fallback].flat()),
    check: options.check && true,
    settle_after_ms: whole(options.settleAfter),
    key_ttl_ms: whole(options.keyTtl),
    once_by: options.onceBy?.map(String),
    on_repeat: options.onRepeat,
    corrections: options.corrections,
    single_request: options.singleRequest || undefined,
    approval_expires_ms: whole(options.approvalExpires),
    on_exhausted: options.onExhausted,
    on_permanent: options.onPermanent,
    undo: undoPolicyOf(options),
  };
  return Object.fromEntries(Object.entries(policy).filter(([, value]) => value !== undefined));
}

export function undoPolicyOf({ undo, undoEffect, undoCheck }: Options): object | undefined {
  return undo === "none" ? { none: true } : undo && { effect: undoEffect, check: Boolean(undoCheck) };
}

/** Each route has a breaker under its name, so a function with no name of its own is named for its place. */
function routeNames(fallbacks: { name: string }[]): string[] {
  const taken = fallbacks.map(({ name }) => name);
  return taken.map((name, index) => (name && taken.indexOf(name) === index ? name : `fallback-${index + 1}`));
}
