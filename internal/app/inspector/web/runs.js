// The list of runs.

import { href } from "./address.js";
import { get, now } from "./api.js";
import { fill, h, sync } from "./dom.js";
import { ago, date, duration, exact, instant, sentence } from "./format.js";
import { poll } from "./poll.js";
import { alarm, badge, empty, heading, table } from "./widgets.js";

/** @import { Page, RunSummary } from "./types.js" */

const statuses = ["", "running", "paused", "failed", "succeeded", "cancelled"];

/** @type {Page} */
export function runsPage(main, { signal, parameters: { status = "", agent = "", scope = "", metadata = "", cursor = "" } }) {
  const filter = { status, agent, scope, metadata };
  const { element, report } = alarm();
  const [rows, agents, pager] = [h("tbody"), h("datalist", { id: "agents" }), h("nav", { class: "pager", "aria-label": "More runs" })];
  const list = h("div", {}, h("p", { class: "loading" }, "Loading…"));
  const tabs = statuses.map((value) =>
    h("a", { id: `status-${value}`, href: href("runs", { ...filter, status: value }), "aria-current": value === status && "true" }, sentence(value || "all")));
  fill(main,
    h("div", { class: "title" }, heading("Runs")),
    h("div", { class: "toolbar" },
      h("nav", { class: "tabs", "aria-label": "Status" }, ...tabs),
      lookup("Agent", "Filter", { id: "agent", value: agent, list: "agents" }, (value) => href("runs", { ...filter, agent: value })),
      lookup("Scope", "Filter", { id: "scope", value: scope }, (value) => href("runs", { ...filter, scope: value })),
      lookup("Metadata", "Filter", { id: "metadata", value: metadata, placeholder: "key=value" }, (value) => href("runs", { ...filter, metadata: value })),
      lookup("Run id", "Open", { id: "run-id", required: true }, (id) => href("runs", { id })), agents),
    element, list, pager);

  const full = () => h("div", { class: "panel" },
    table("Runs", { Status: "status", Run: "", Agent: "wide", Started: "wide", Lasted: "wide right", "Last active": "right" }, rows));
  const none = () => Object.values(filter).some(Boolean) || cursor
    ? empty("No runs match", h("a", { href: href("runs") }, "Show all runs"))
    : empty("No runs yet", "Start one with ", h("code", {}, "belay run"), ", through the gateway, or with ", h("code", {}, "POST /api/runs"), ". It appears here by itself.");
  /** @param {string} name @param {string} [at] */
  const link = (name, at) => ({ key: name, version: at, make: () => h("a", { id: name, class: "button", href: href("runs", { ...filter, cursor: at }) }, sentence(name)) });

  poll(signal, 3000, async (round) => {
    /** @type {{runs: RunSummary[], next?: string}} */
    const { runs, next } = await get("runs", { ...filter, cursor }, round);
    sync(list, [runs.length ? { key: "full", make: full } : next ? { key: "later", make: () => empty("None of these runs match", "Older ones have not been looked at.") } : { key: "none", make: none }]);
    sync(rows, runs.map((run) => ({ key: run.run_id, version: JSON.stringify(run) + idle(run), make: () => row(run) })));
    sync(agents, [...new Set(runs.map((run) => run.agent))].map((value) => ({ key: value, make: () => h("option", { value }) })));
    sync(pager, [...(cursor ? [link("newest")] : []), ...(next ? [link("older", next)] : [])]);
  }, report);
}

/** A field that leads to a page. @param {string} label @param {string} verb
 * @param {import("./dom.js").Attributes} attributes @param {(value: string) => string} target */
function lookup(label, verb, attributes, target) {
  const input = h("input", { placeholder: label, "aria-label": label, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
  return h("form", { class: "lookup", onsubmit: (event) => { event.preventDefault(); location.hash = target(input.value); } },
    input, h("button", { type: "submit" }, verb));
}

/** @param {RunSummary} run */
const idle = (run) => ago(now() - instant(run.updated));

/** @param {RunSummary} run */
function row(run) {
  const [created, updated] = [instant(run.created), instant(run.updated)];
  const wakes = run.status === "paused" && run.wake && instant(run.wake) > now() && ` until ${date(instant(run.wake))}`;
  return h("tr", {},
    h("td", {}, badge(run.status)),
    h("td", {}, h("a", { class: "id", href: href("runs", { id: run.run_id }) }, run.run_id), wakes && h("span", { class: "dim" }, wakes)),
    h("td", { class: "wide" }, run.agent),
    h("td", { class: "wide dim tight", title: exact(created) }, date(created)),
    h("td", { class: "wide dim right" }, duration(updated - created)),
    h("td", { class: "dim right", title: exact(updated) }, idle(run)));
}
