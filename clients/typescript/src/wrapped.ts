/** Knows which tools are wrapped, for the header Belay-Wrapped. */

import { isObject } from "./json.js";

/** Proxies commonly refuse a longer header. A name that is left out is only treated with more caution. */
const maxHeader = 4096;

const live = new Map<string, Set<WeakRef<object>>>();
const collected = new FinalizationRegistry<[string, WeakRef<object>]>(([name, reference]) => {
  const references = live.get(name);
  references?.delete(reference);
  if (references?.size === 0) live.delete(name);
});

export function rememberWrapped(name: string, fn: object): void {
  const reference = new WeakRef(fn);
  live.set(name, (live.get(name) ?? new Set<WeakRef<object>>()).add(reference));
  collected.register(fn, [name, reference]);
}

/** Lists the wrapped tools that a model request offers. A function has no description, so only an exact name counts. */
export function wrappedHeader(request: Record<string, unknown>): string {
  const objects = (list: unknown) => (Array.isArray(list) ? list.filter(isObject) : []);
  const offered = objects(request.tools)
    .flatMap((tool) => objects(tool.functionDeclarations ?? [tool.function ?? tool]))
    .map(({ name }) => name);
  let header = "";
  for (const name of new Set(offered)) {
    if (typeof name !== "string" || !live.has(name)) continue;
    const longer = `${header}${header && ","}${encodeURIComponent(name)}`;
    if (longer.length <= maxHeader) header = longer;
  }
  return header;
}
