/** Makes a function's arguments again from the journal: for an undo, or after a person has edited them. */

import { isObject, isPlain, stringify } from "./json.js";

type Named = Record<string, unknown>;

const isPosition = (name: string) => /^\d+$/.test(name);

/** Returns the arguments that belong to a call's record. Of a tool's, that is only the first. */
export function withoutIgnored(isStep: boolean, args: unknown[], ignore: string[]): unknown[] {
  const kept = (first: Named) => Object.fromEntries(Object.entries(first).filter(([name]) => !ignore.includes(name)));
  return (isStep ? args : args.slice(0, 1)).map((value, index) =>
    isStep && ignore.includes(String(index)) ? undefined : index === 0 && isPlain(value) ? kept(value) : value,
  );
}

/** Says whether JSON holds all of a value, so that a person's JSON can take its place. */
export function isData(value: unknown): boolean {
  if (Array.isArray(value) || isPlain(value)) return Object.values(value).every(isData);
  return !isObject(value) && typeof value !== "bigint" && typeof value !== "function";
}

/** Puts the journal's arguments, which go by name or by position, in their places among a call's. */
export function placed(isStep: boolean, journaled: Named, args: unknown[] = []): unknown[] {
  const all = [...args];
  const named = Object.entries(journaled).filter(([name]) => !isStep || !isPosition(name));
  if (named.length > 0 || args.length === 0) all[0] = { ...(args[0] as object), ...Object.fromEntries(named) };
  for (const [name, value] of Object.entries(journaled)) {
    if (isStep && isPosition(name) && stringify(value) !== stringify(args[Number(name)])) all[Number(name)] = value;
  }
  return all;
}
