// What model requests have used and cost. Amounts are in the unit of the user's prices, so they have no currency.

import { number } from "./format.js";

/** @import { Cost, Usage } from "./types.js" */

const large = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;
const small = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 }).format;

/** No cost is rounded to nothing. @param {number | null} value */
export const amount = (value) => (value === null ? "unknown" : value < 1 ? small(value) : large(value));

/** What was spent, as far as that is known. @param {Cost} cost */
export function spent(cost) {
  const known = cost.spent !== null && `${cost.partial ? "at least " : ""}${amount(cost.spent)}`;
  return [known || "unknown", cost.partial && cost.at_most && `at most ${amount(cost.at_most)}`].filter(Boolean).join(", ");
}

/** The facts about a cost. There are none where no model had a price. @param {Cost} [cost] */
export const costFacts = (cost) => cost && { Spent: spent(cost), "Of that on recovery": amount(cost.recovery), "Saved by replay": amount(cost.saved) };

/** @param {Usage} [usage] */
export function tokens(usage) {
  /** @param {number} total @param {string} side @param {Record<string, number | undefined>} parts */
  function half(total, side, parts) {
    const listed = Object.entries(parts).flatMap(([name, n]) => (n ? [`${number(n)} ${name}`] : []));
    return `${number(total)} ${side}${listed.length ? ` (${listed.join(", ")})` : ""}`;
  }
  return usage && usage.input_tokens + usage.output_tokens > 0 && [
    half(usage.input_tokens, "in", { cached: usage.cached_tokens, "written to the cache": usage.cache_write_tokens }),
    half(usage.output_tokens, "out", { reasoning: usage.reasoning_tokens }),
  ].join(", ");
}
