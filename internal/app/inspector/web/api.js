// The run API. The token travels in a header and is kept for this tab: a cookie would reach every port of the host.

import { queryOf } from "./address.js";

/** @import { Query } from "./address.js" */

const tokenKey = "belay-token";
let clockSkew = 0;

/** Emits "refused" when the server wants a token, or another one. */
export const session = new EventTarget();

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(tokenKey, token);
export const forgetToken = () => sessionStorage.removeItem(tokenKey);

/** @type {import("./types.js").User} whose token this tab has */
export const user = { role: "viewer" };
export const mayDecide = () => user.role === "operator";

/** The server's time, in milliseconds. */
export const now = () => Date.now() + clockSkew;

export class APIError extends Error {
  /** @param {number} status 0 if there was no reply. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {Query} query @param {RequestInit} init */
export async function request(path, query, init) {
  const token = sessionStorage.getItem(tokenKey);
  const headers = { ...init.headers, ...(token && { "Belay-Token": token }) };
  const response = await fetch(`api/${path}${queryOf(query)}`, { ...init, headers, redirect: "error" }).catch(() => {
    init.signal?.throwIfAborted();
    throw new APIError(0, "The server cannot be reached.");
  });
  // The header has whole seconds, so a small difference says nothing.
  const skew = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  clockSkew = Math.abs(skew) > 3000 ? skew : 0;
  if (response.ok) return response;
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  const body = await response.json().catch(() => null);
  throw new APIError(response.status, body?.error?.message ?? `The server answered ${response.status}.`);
}

/** @template T @param {string} path @param {Query} query @param {AbortSignal} [signal] @returns {Promise<T>} */
export async function get(path, query, signal) {
  return (await request(path, query, { signal })).json();
}

/** A value that a person has typed as JSON. It is sent as typed, since parsing it would round long numbers. */
export class TypedJSON {
  /** @param {string} text */
  constructor(text) {
    try {
      JSON.parse(text);
    } catch (cause) {
      throw new Error(`This is not JSON: ${/** @type {Error} */ (cause).message}`, { cause });
    }
    this.text = text;
  }
}

/** @param {string} path @param {Query} query @param {object} body */
export function post(path, query, body) {
  const pairs = Object.entries(body).filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${JSON.stringify(key)}:${value instanceof TypedJSON ? value.text : JSON.stringify(value)}`);
  return request(path, query, { method: "POST", headers: { "Content-Type": "application/json" }, body: `{${pairs.join()}}` });
}

/**
 * Yields a run's server-sent events. EventSource cannot send a header.
 * @param {string} runID @param {AbortSignal} signal
 * @returns {AsyncGenerator<import("./types.js").RunEvent>}
 */
export async function* events(runID, signal) {
  const response = await request("run/events", { run_id: runID, follow: "true", text: "false" }, { signal });
  const reader = /** @type {NonNullable<Response["body"]>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let [kind, rest] = ["", ""];
  for (;;) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) throw new APIError(0, "The connection to the server was lost.");
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event: ")) kind = line.slice(7);
      if (line.startsWith("data: ")) yield /** @type {import("./types.js").RunEvent} */ ({ kind, data: JSON.parse(line.slice(6)) });
    }
  }
}
