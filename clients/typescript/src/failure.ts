/** Describes what a function threw. The gateway's rules decide what it means. */

import { inspect, types } from "node:util";

import { Correct, Fail, NotRun, Paused, Refused, Stop } from "./errors.js";
import { type Evidence, evidenceOf, isResponse } from "./evidence.js";
import { isObject } from "./json.js";

export interface Failure extends Evidence {
  message: string;
  kind: "unknown" | "not_run" | "fail" | "correct" | "stop" | "suspended";
}

const maxCauses = 8;
const maxMessage = 16_384;
const ownKinds = [
  ["not_run", NotRun],
  ["fail", Fail],
  ["correct", Correct],
  ["stop", Stop],
] as const;
const thrownBy = new WeakMap<object, string>();

/** Describes the error of the call that has this key. `redirected` says whether a redirect may have come before it. */
export async function describe(error: unknown, key: string, redirected: boolean, repeatable = false): Promise<Failure> {
  if (isSuspension(error)) return { message: "interrupted by LangGraph", kind: "suspended" };
  // A step inside it waits, and it is safe to call again after that.
  if (repeatable && error instanceof Paused) return { message: error.message, kind: "suspended" };

  // What an inner call says of itself proves nothing about the function that made it.
  const own: Record<string, unknown>[] = [];
  for (const link of causes(error)) {
    if (link instanceof Refused || (thrownBy.get(link) ?? key) !== key) break;
    thrownBy.set(link, key);
    own.push(link);
  }
  const evidence = await evidenceOf(own, redirected);
  const [first] = own;
  const [kind] = ownKinds.find(([, type]) => first instanceof type) ?? [];
  if (kind) return { message: (error as Error).message.slice(0, maxMessage), kind, ...evidence };
  return { message: messageOf(error), kind: "unknown", ...evidence };
}

/** Returns an error's text with that of its causes, since "fetch failed" alone says nothing. */
export function messageOf(error: unknown): string {
  const [first = error, ...rest] = causes(error).filter(
    (link, index) => index === 0 || isError(link) || isResponse(link),
  );
  const text = (link: unknown) =>
    isError(link) ? String(link) : isResponse(link) ? `HTTP ${link.status}` : inspect(link);
  return [first, ...rest].map(text).join(", caused by ").slice(0, maxMessage);
}

/** Says whether an error is a Stop, which a framework may have wrapped. */
export function isStop(error: unknown): boolean {
  return causes(error).some((link) => link instanceof Stop);
}

/** Says whether code was stopped from outside, through an AbortSignal. */
export function isInterruption(error: unknown): boolean {
  // The OpenAI and Anthropic SDKs have a class of their own for it, whose name is "Error".
  return isObject(error) && (error.name === "AbortError" || error.constructor?.name === "APIUserAbortError");
}

/** LangGraph's interrupt() stops a node by throwing, and calls the node again when the graph is resumed. */
function isSuspension(error: unknown): boolean {
  return (
    isObject(error) && error.is_bubble_up === true && ["GraphInterrupt", "NodeInterrupt"].includes(error.name as string)
  );
}

function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

function causes(error: unknown): Record<string, unknown>[] {
  const chain = [];
  for (let link = error; isObject(link) && chain.length < maxCauses; link = link.cause) chain.push(link);
  return chain;
}
