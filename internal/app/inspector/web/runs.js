// The list of runs, and the search in it.

import { href } from "./address.js";
import { get, now } from "./api.js";
import { fill, h, sync } from "./dom.js";
import { ago, date, duration, exact, instant, sentence } from "./format.js";
import { poll } from "./poll.js";
import { alarm, badge, empty, heading, table } from "./widgets.js";

/** @import { Query } from "./address.js" */
/** @import { Page, RunSummary } from "./types.js" */

const statuses = ["", "running", "paused", "failed", "succeeded", "cancelled"];
const pageSize = 50;

/** @type {Page} */
export function runsPage(main, { signal, parameters: { status = "", search, agent, scope, session, metadata, cursor } }) {
  const filter = { status, search, agent, scope, session, metadata };
  const { element, report } = alarm();
  const [rows, agents, pager] = [h("tbody"), h("datalist", { id: "agents" }), h("nav", { class: "pager", "aria-label": "More runs" })];
  const list = h("div", {}, h("p", { class: "loading" }, "Loading…"));
  const tabs = statuses.map((value) =>
    h("a", { id: `status-${value}`, href: href("runs", { ...filter, status: value }), "aria-current": value === status && "true" }, sentence(value || "all")));
  fill(main, h("div", { class: "title" }, heading("Runs"), h("nav", { class: "tabs", "aria-label": "Status" }, ...tabs)),
    searchForm(filter), agents, element, list, pager);

  const full = () => h("div", { class: "panel runs" },
    table("Runs", { Status: "status", Run: "", Agent: "wide", Started: "wide", Lasted: "wide right", "Last active": "wide right" }, rows));
  const none = () => Object.values(filter).some(Boolean) || cursor
    ? empty("No runs match", h("a", { href: href("runs") }, "Show all runs"))
    : empty("No runs yet", "Start one with ", h("code", {}, "belay run"), ", through the gateway, or with ", h("code", {}, "POST /api/runs"), ". It appears here by itself.");
  /** @param {string} name @param {string} [at] */
  const link = (name, at) => ({ key: name, version: at, make: () => h("a", { id: name, class: "button", href: href("runs", { ...filter, cursor: at }) }, sentence(name)) });

  let shown = false;
  // A search may have to read every run, so it is repeated less often.
  poll(signal, search || scope || session || metadata ? 15_000 : 3000, async (round) => {
    for await (const { runs, next, searching } of pageOf(filter, cursor, round)) {
      if (searching && shown) continue;
      sync(list, runs.length ? [{ key: "full", make: full }] : searching ? [] : [{ key: "none", make: none }]);
      sync(rows, runs.map((run) => ({ key: run.run_id, version: JSON.stringify(run) + idle(run), make: () => row(run) })));
      sync(agents, [...new Set(runs.map((run) => run.agent))].map((value) => ({ key: value, make: () => h("option", { value }) })));
      sync(pager, searching ? [{ key: "searching", make: () => h("span", { role: "status" }, "Searching older runs…") }]
        : [...(cursor ? [link("newest")] : []), ...(next ? [link("older", next)] : [])]);
    }
    shown = true;
  }, report);
}

/**
 * Yields a page of runs as it fills. The server ends a slow search early, and says where to go on.
 * @param {Query} filter @param {string | undefined} cursor @param {AbortSignal} signal
 */
async function* pageOf(filter, cursor, signal) {
  /** @type {RunSummary[]} */
  const runs = [];
  for (let searching = true; searching;) {
    /** @type {{runs: RunSummary[], next?: string}} */
    const part = await get("runs", { ...filter, cursor, limit: `${pageSize - runs.length}` }, signal);
    runs.push(...part.runs);
    cursor = part.next;
    searching = Boolean(cursor) && runs.length < pageSize;
    yield { runs, next: cursor, searching };
  }
}

/** @param {Query} filter */
function searchForm(filter) {
  const inputs = [
    { id: "search", "aria-label": "Search", type: "search", placeholder: "Part of an id, a prompt or a write’s arguments" },
    { id: "agent", "aria-label": "Agent", list: "agents" }, { id: "scope", "aria-label": "Scope" }, { id: "session", "aria-label": "Session" },
    { id: "metadata", "aria-label": "Metadata", placeholder: "key=value" },
  ].map((field) => h("input", { placeholder: field["aria-label"], value: filter[field.id], autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...field }));
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    location.hash = href("runs", { ...filter, ...Object.fromEntries(inputs.map((input) => [input.id, input.value])) });
  }
  return h("form", { class: "search", role: "search", onsubmit }, ...inputs, h("button", { type: "submit" }, "Search"));
}

/** @param {RunSummary} run */
const idle = (run) => ago(now() - instant(run.updated));

/** @param {RunSummary} run */
function row(run) {
  const [created, updated] = [instant(run.created), instant(run.updated)];
  const wakes = run.status === "paused" && run.wake && instant(run.wake) > now() && ` until ${date(instant(run.wake))}`;
  return h("tr", {},
    h("td", {}, badge(run.status)),
    h("td", {}, h("a", { class: "id", href: href("runs", { id: run.run_id }) }, run.run_id),
      h("span", { class: "dim" }, wakes, run.scope && ` · scope ${run.scope}`, run.session && ` · session ${run.session}`),
      run.prompt && h("p", { class: "prompt" }, run.prompt), run.unreadable && h("p", { class: "problem" }, sentence(run.unreadable)),
      h("p", { class: "narrow dim" }, `${run.agent} · ${idle(run)}`)),
    h("td", { class: "wide agent" }, run.agent),
    h("td", { class: "wide dim tight", title: exact(created) }, date(created)),
    h("td", { class: "wide dim right" }, duration(updated - created)),
    h("td", { class: "wide dim right", title: exact(updated) }, idle(run)));
}
