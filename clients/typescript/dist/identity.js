/** What a call is known by: its arguments, and for a step how often the start has made it. */
import { createHash } from "node:crypto";
import { hasToJSON, isObject, isPlain, parse, stringify } from "./json.js";
/** The objects that scopes give to their functions. Each start has other addresses, so only the id counts. */
export const runViews = new WeakSet();
/** Returns a copy of the model's arguments, since the function may change its own between attempts. */
export function toolArguments([input], ignore) {
    return parse(stringify(isObject(input) && ignore.length ? without(input, ignore) : (input ?? {})));
}
/** Finds the model's id for a call where the AI SDK, OpenAI Agents and LangChain put it. */
export function callId([, ...contexts]) {
    return contexts
        .map((context) => context?.toolCallId ?? context?.toolCall?.callId ?? context?.toolCall?.id)
        .findLast((id) => typeof id === "string");
}
/**
 * Returns a step's arguments as one object with sorted keys. The members of a first argument that is a plain object go
 * by their names, and all other arguments by their positions.
 */
export function stepArguments(step, given, ignore) {
    const byId = (value) => (isObject(value) && runViews.has(value) ? { id: value.id } : value);
    const args = given.map(byId);
    const [first] = args;
    const named = isPlain(first) && !ignore.includes("0") && !Object.keys(first).some((name) => /^\d+$/.test(name));
    const all = named ? { ...first, ...without({ ...args }, ["0"]) } : { ...args };
    function stable(value, path, within) {
        if (value === null || value === undefined || Number.isFinite(value))
            return value;
        if (typeof value === "string" || typeof value === "boolean" || typeof value === "bigint")
            return value;
        if (within.includes(value))
            throw unstable(step, path, "a value that holds itself");
        const inner = [...within, value];
        if (Array.isArray(value))
            return value.map((item, index) => stable(item, [...path, String(index)], inner));
        if (hasToJSON(value))
            return stable(value.toJSON(), path, inner);
        // JSON would leave out the private state of a class's instance, so two different calls could look equal.
        if (!isPlain(value))
            throw unstable(step, path, kindOf(value));
        const names = Object.keys(value).sort();
        return Object.fromEntries(names.map((name) => [name, stable(byId(value[name]), [...path, name], inner)]));
    }
    return stable(without(all, ignore), [], []);
}
function without(all, names) {
    return Object.fromEntries(Object.entries(all).filter(([name]) => !names.includes(name)));
}
function kindOf(value) {
    if (typeof value === "number")
        return String(value);
    return isObject(value) ? `an instance of ${value.constructor?.name || "a class"}` : `a ${typeof value}`;
}
function unstable(step, path, what) {
    const [argument = ""] = path;
    const ignore = /^\d+$/.test(argument) ? argument : JSON.stringify(argument);
    return new TypeError(`argument ${path.join(".")} of ${step} is ${what}, which has no stable JSON. ` +
        `Pass plain data, or leave it out of the step's identity with { ignore: [${ignore}] }`);
}
/** Gives a number such as 1e21 the JSON of the bigint that the gateway takes it for. */
function spelledOut(value) {
    if (typeof value !== "number" || Math.abs(value) < 1e21)
        return value;
    const [, whole = "", fraction = "", exponent] = /^(-?\d)\.?(\d*)e\+(\d+)$/.exec(String(value)) ?? [];
    return BigInt(whole + fraction.padEnd(Number(exponent), "0"));
}
/** Numbers the equal steps of one start. */
export class Occurrences {
    #steps = new Map();
    /** Takes the lowest number that no equal call has. */
    take(name, args) {
        const identity = createHash("sha256")
            .update(stringify([name, args], spelledOut))
            .digest("base64");
        const numbers = this.#numbers(identity);
        return { identity, occurrence: numbers.free.sort((a, b) => b - a).pop() ?? ++numbers.highest };
    }
    /** Takes a number that a call has had in an earlier start. */
    reserve({ identity, occurrence }) {
        const numbers = this.#numbers(identity);
        while (numbers.highest < occurrence)
            numbers.free.push(++numbers.highest);
        numbers.free = numbers.free.filter((number) => number !== occurrence);
    }
    giveBack({ identity, occurrence }) {
        const { free } = this.#numbers(identity);
        if (!free.includes(occurrence))
            free.push(occurrence);
    }
    #numbers(identity) {
        const numbers = this.#steps.get(identity) ?? { highest: 0, free: [] };
        this.#steps.set(identity, numbers);
        return numbers;
    }
}
