// What is on the screen is named by the URL's fragment, as in #/runs?status=paused or #/runs/invoice-17.

/** @typedef {Record<string, string | undefined>} Query */

/** @param {string} page @param {Query} [parameters] An id goes in the path, and the others in the query. */
export function href(page, { id, ...rest } = {}) {
  return `#/${page}${id ? `/${encodeURIComponent(id.toWellFormed())}` : ""}${queryOf(rest)}`;
}

/** Returns "?…" without the empty parameters, or nothing. @param {Query} parameters */
export function queryOf(parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return query.size ? `?${query}` : "";
}

/** @returns {{page: string, parameters: Query}} */
export function current() {
  const [, page, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page: page || "runs", parameters: { ...Object.fromEntries(new URLSearchParams(query)), id: decoded(id) } };
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // It was typed, with a bare %.
  }
}
