/** The settings of a wrapped function, and the policy that the gateway is sent for them. */
import { inspect } from "node:util";
import { isPlain } from "./json.js";
const maxCount = 1_000_000;
export const maxDuration = 100 * 365 * 86_400_000;
const within = (value, least, most) => typeof value === "number" && value >= least && value <= most;
const listOf = (test) => (value) => Array.isArray(value) && value.every(test);
export const oneOf = (...words) => [`one of ${words.join(", ")}`, (value) => words.includes(value)];
const isFunction = (value) => typeof value === "function" && !isGenerator(value);
const isName = (value) => typeof value === "string" && value !== "";
const count = (least, most = maxCount) => [
    `a whole number from ${least} to ${most}`,
    (value) => Number.isInteger(value) && within(value, least, most),
];
export const text = ["a string", (value) => typeof value === "string"];
export const flag = ["true or false", (value) => typeof value === "boolean"];
export const duration = (least, most = Infinity) => [
    `a number of milliseconds, at least ${least}${most === Infinity ? "" : " and at most 100 years"}`,
    (value) => within(value, least, most),
];
const names = ["a list of the names of arguments", listOf(isName)];
const places = [
    "a list of the names or positions of arguments",
    listOf((value) => isName(value) || count(0)[1](value)),
];
const stepRules = {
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
const toolRules = { ...stepRules, ignore: names, onceBy: names, optional: names };
function isGenerator(fn) {
    return fn.constructor.name.includes("Generator");
}
/** Refuses unknown options too, since a misspelt `approve` would leave a write unguarded. */
export function checkOptions(owner, options, rules) {
    if (!isPlain(options))
        throw new TypeError(`the options of ${owner} must be an object`);
    for (const [option, value] of Object.entries(options)) {
        const rule = Object.hasOwn(rules, option) ? rules[option] : undefined;
        if (!rule)
            throw new TypeError(`${owner} has no option ${option}; use one of ${Object.keys(rules).join(", ")}`);
        if (value !== undefined && !rule[1](value)) {
            throw new TypeError(`${option} of ${owner} is ${inspect(value)}; use ${rule[0]}`);
        }
    }
}
/** Checks what `belay.tool` or `belay.step` was given. */
export function checkWrapping(kind, name, fn, options) {
    if (!isName(name) || typeof fn !== "function")
        throw new TypeError(`use belay.${kind}(name, function)`);
    if (isGenerator(fn))
        throw new TypeError(`${name} is a generator; a protected ${kind} must return its result`);
    checkOptions(name, options, kind === "tool" ? toolRules : stepRules);
    const { effect = "write", check, settleAfter, keyTtl, onceBy = [], ignore = [] } = options;
    const forWrites = ["check", "onceBy", "onRepeat"].find((option) => options[option] !== undefined);
    if (forWrites && effect !== "write" && effect !== "keyed") {
        throw new TypeError(`${forWrites} of ${name} needs the effect write or keyed, not ${effect}`);
    }
    const { undo, undoEffect, undoCheck } = options;
    if (undo && effect === "read")
        throw new TypeError(`${name} is a read, so it has nothing to undo`);
    if ((undoEffect ?? undoCheck) && typeof undo !== "function") {
        throw new TypeError(`undoEffect and undoCheck of ${name} need a function as undo`);
    }
    if (undoCheck && undoEffect === "idempotent")
        throw new TypeError(`an idempotent undo of ${name} needs no undoCheck`);
    if (options.approvalExpires && !options.approve)
        throw new TypeError(`approvalExpires of ${name} needs approve`);
    if (settleAfter !== undefined && !check && !undoCheck)
        throw new TypeError(`settleAfter of ${name} needs a check`);
    if (keyTtl !== undefined && effect !== "keyed")
        throw new TypeError(`keyTtl of ${name} needs the effect keyed`);
    if (options.retries !== undefined && options.attempts !== undefined) {
        throw new TypeError(`retries of ${name} is attempts less one, so give only one of them`);
    }
    const both = onceBy.find((argument) => ignore.map(String).includes(String(argument)));
    if (both !== undefined)
        throw new TypeError(`${name} has ${both} in both onceBy and ignore; leave it out of one`);
}
/** Returns the policy of a claim, but for `approve`, which may differ from call to call. */
export function policyOf(options) {
    const whole = (milliseconds) => milliseconds && Math.ceil(milliseconds);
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
export function undoPolicyOf({ undo, undoEffect, undoCheck }) {
    return undo === "none" ? { none: true } : undo && { effect: undoEffect, check: Boolean(undoCheck) };
}
/** Each route has a breaker under its name, so a function with no name of its own is named for its place. */
function routeNames(fallbacks) {
    const taken = fallbacks.map(({ name }) => name);
    return taken.map((name, index) => (name && taken.indexOf(name) === index ? name : `fallback-${index + 1}`));
}
