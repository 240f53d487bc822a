/** Turns a function's value into JSON for the journal, and back. */
import { inspect, types } from "node:util";
import { hasToJSON, isObject, isPlain, stringify } from "./json.js";
const base64 = (bytes) => Buffer.from(bytes).toString("base64");
const codecs = {
    undefined: { is: (value) => value === undefined, encode: () => null, decode: () => undefined },
    bigint: { is: (value) => typeof value === "bigint", encode: (value) => value, decode: BigInt },
    number: { is: (value) => typeof value === "number" && !Number.isFinite(value), encode: String, decode: Number },
    Date: {
        is: types.isDate,
        encode: (date) => date.toJSON(),
        decode: (text) => new Date(text ?? NaN),
    },
    URL: { is: (value) => value instanceof URL, encode: String, decode: (text) => new URL(text) },
    Map: {
        is: types.isMap,
        encode: (map) => [...map],
        decode: (entries) => new Map(entries),
    },
    Set: { is: types.isSet, encode: (set) => [...set], decode: (items) => new Set(items) },
    Buffer: {
        is: (value) => Buffer.isBuffer(value),
        encode: base64,
        decode: (text) => Buffer.from(text, "base64"),
    },
    Uint8Array: {
        is: types.isUint8Array,
        encode: base64,
        decode: (text) => new Uint8Array(Buffer.from(text, "base64")),
    },
};
const codecList = Object.entries(codecs);
/** Records a tool's value as the JSON that the model sees. The effect has happened, so what JSON can't hold is text. */
export function recordForModel(value) {
    try {
        return { result: stringify(value) === "null" ? null : value };
    }
    catch {
        return { result: inspect(value) };
    }
}
/** Records a step's value. The memo lists the places whose types JSON has lost, the inner ones first. */
export function recordTyped(value) {
    const typed = [];
    function encode(item, path, within) {
        if (within.includes(item))
            throw new TypeError("the value holds itself");
        const inner = isObject(item) ? [...within, item] : within;
        const [type, codec] = codecList.find(([, { is }]) => is(item)) ?? [];
        let json = codec ? codec.encode(item) : hasToJSON(item) ? item.toJSON() : item;
        if (Array.isArray(json)) {
            json = Array.from(json, (member, index) => encode(member, [...path, index], inner));
        }
        else if (isObject(json)) {
            const members = Object.entries(json).filter(([, member]) => typeof member !== "function");
            json = Object.fromEntries(members.map(([name, member]) => [name, encode(member, [...path, name], inner)]));
        }
        if (type)
            typed.push([path, type]);
        return json;
    }
    try {
        return { result: encode(value, [], []) ?? null, memo: typed.length ? { types: typed } : undefined };
    }
    catch {
        return { result: inspect(value) };
    }
}
/** Makes a recorded value again. */
export function restore({ result, memo }) {
    const root = { result };
    const typed = isObject(memo) && Array.isArray(memo.types) ? memo.types : [];
    for (const [path, type] of typed) {
        let [holder, name] = [root, "result"];
        for (const next of path)
            [holder, name] = [has(holder, name) ? holder[name] : undefined, next];
        // The journal masks secrets, so a place may no longer hold what was recorded there.
        try {
            if (has(holder, name) && codecs[type])
                holder[name] = codecs[type].decode(holder[name]);
        }
        catch {
            continue;
        }
    }
    return root.result;
}
function has(holder, name) {
    return isObject(holder) && Object.hasOwn(holder, name);
}
/** Names the class of a value, such as a Response or a stream, that has been recorded with none of its content. */
export function opaqueClass(value, { result }) {
    if (!isObject(value))
        return undefined;
    const name = value.constructor?.name;
    return !isPlain(value) && stringify(result) === "{}" ? name || "object" : undefined;
}
