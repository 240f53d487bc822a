/** JSON that keeps every digit of an integer. */
import { randomUUID } from "node:crypto";
// JSON.stringify refuses a bigint and JSON.parse rounds one, so each passes through them as a marked string.
const mark = randomUUID();
const marked = new RegExp(`"${mark}(-?\\d+)"`, "g");
/** `convert` may put another value in the place of each. */
export function stringify(value, convert = (item) => item) {
    const json = JSON.stringify(value, (_, given) => {
        const item = convert(given);
        return typeof item === "bigint" ? mark + String(item) : item;
    });
    return (json ?? "null").replace(marked, "$1");
}
/** Returns undefined for text that is not JSON. */
export function parse(json) {
    let quoted = false;
    const text = json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
        if (token === '"')
            quoted = !quoted;
        return !quoted && /^-?\d{16,}$/.test(token) && String(Number(token)) !== token ? `"${mark}${token}"` : token;
    });
    try {
        return JSON.parse(text, (_, item) => typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item);
    }
    catch {
        return undefined;
    }
}
export function isObject(value) {
    return typeof value === "object" && value !== null;
}
/** Says whether a value is an object of no class. One from another realm, as under Jest, counts too. */
export function isPlain(value) {
    if (!isObject(value))
        return false;
    const prototype = Object.getPrototypeOf(value);
    return prototype === null || Object.getPrototypeOf(prototype) === null;
}
export function hasToJSON(value) {
    return isObject(value) && typeof value.toJSON === "function";
}
