// The head of a run's page: where it stands, whose it is, and what its outcome should be read with.

import { href } from "./address.js";
import { costFacts, tokens } from "./cost.js";
import { h } from "./dom.js";
import { date, instant, number, plural } from "./format.js";
import { block, facts, reasonOf } from "./widgets.js";
import { isLive } from "./words.js";

/** @import { Problem, Result, Start } from "./types.js" */

const longestList = 100;

/** @param {Result} run @param {Start} start */
export function summarise(run, start) {
  const caveats = [
    ...run.degraded.map((p) => `Degraded: step ${p.step}, ${p.tool}: ${p.message}`),
    // Until the run ends, a failed call may yet be made good.
    ...(isLive(run) ? [] : run.unrecovered).map((p) => `Unrecovered: step ${p.step}, ${p.tool}: ${p.message}`),
    ...run.warnings,
  ];
  const metadata = Object.entries(run.metadata ?? {}).map(([key, value]) => h("a", { href: href("runs", { metadata: `${key}=${value}` }) }, `${key}=${value}`));
  const timeouts = run.pending.filter((p) => p.kind === "signal" && p.until).map((p) => instant(p.until ?? ""));
  return h("div", { class: "summary" },
    run.reason && reasonOf(run.reason),
    facts("inline", {
      Agent: run.agent, Through: run.door !== "agent" && `${run.door === "flow" ? "a" : "the"} ${run.door}`,
      Session: run.session && h("a", { href: href("runs", { session: run.session }) }, run.session),
      Scope: run.scope && h("a", { href: href("runs", { scope: run.scope }) }, run.scope),
      "Rewound from": linkTo(run.rewound_from), "Goes on as": linkTo(run.rewound_to),
      Started: date(instant(start.created)), "Times out": timeouts.length > 0 && date(Math.min(...timeouts)), Try: `${run.try}`, Corrections: `${run.corrections}`,
      Tokens: tokens(run.usage), ...costFacts(run.cost),
    }),
    facts("texts", {
      Metadata: metadata.length > 0 && h("div", { class: "metadata" }, ...metadata),
      [run.door === "flow" ? "Input" : "Prompt"]: start.prompt && block(start.prompt, 400), Output: run.output && block(run.output, 400),
      Undone: run.undoing && (listOf(run.undone) || "Nothing has been taken back."), Standing: listOf(run.standing ?? []),
    }),
    caveats.length > 0 && h("details", { class: "caveats", open: caveats.length <= 3 },
      h("summary", {}, plural(caveats.length, "caveat")), h("ul", {}, ...caveats.slice(0, longestList).map((text) => h("li", {}, text)))));
}

/** @param {string} [id] of a run */
const linkTo = (id) => id && h("a", { class: "id", href: href("runs", { id }) }, id);

/** @param {Problem[]} calls */
function listOf(calls) {
  const items = calls.slice(0, longestList).map((p) => h("li", {}, h("code", {}, p.tool), ` at step ${p.step}`, p.message && h("span", { class: "dim" }, ` · ${p.message}`)));
  return calls.length > 0 && h("ul", { class: "calls" }, ...items, calls.length > longestList && h("li", {}, `and ${number(calls.length - longestList)} more`));
}
