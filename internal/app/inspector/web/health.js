// How tools and models fare: this process's breakers, and the failures in the store's journals.

import { href } from "./address.js";
import { get } from "./api.js";
import { fill, h, sync } from "./dom.js";
import { date, duration, instant, number, plural } from "./format.js";
import { poll } from "./poll.js";
import { alarm, badge, empty, facts, heading, table } from "./widgets.js";

/** @import { Bucket, Page, RouteHealth, Stats, StatsRow } from "./types.js" */

const windows = { "1h": "Hour", "24h": "Day", "168h": "Week" };

/** @type {Page} */
export function healthPage(main, { signal, parameters: { since = "1h" } }) {
  const [routesAlarm, statsAlarm] = [alarm(), alarm()];
  const [breakers, figures] = [1, 2].map(() => h("div", {}, h("p", { class: "loading" }, "Loading…")));
  const tabs = Object.entries(windows).map(([value, name]) =>
    h("a", { id: `since-${value}`, href: href("health", { since: value }), "aria-current": value === since && "true" }, name));
  fill(main,
    h("div", { class: "title" }, heading("Health"), h("p", {}, "From the journals of all runs in the store."),
      h("nav", { class: "tabs", "aria-label": "Look back over the last" }, ...tabs)),
    statsAlarm.element, figures,
    h("div", { class: "title" }, h("h2", {}, "Breakers"), h("p", {}, "Those of this server’s process. An open route is skipped while another can take the call.")),
    routesAlarm.element, breakers);

  poll(signal, 3000, async (round) => {
    /** @type {{routes: RouteHealth[]}} */
    const { routes } = await get("health", {}, round);
    sync(breakers, [{ key: "routes", version: JSON.stringify(routes), make: () => breakerTable(routes) }]);
  }, routesAlarm.report);
  poll(signal, 10_000, async (round) => {
    /** @type {Stats} */
    const stats = await get("stats", { since }, round);
    sync(figures, [{ key: "stats", version: JSON.stringify([stats.total, stats.runs, stats.crashes]), make: () => overview(stats) }]);
  }, statsAlarm.report);
}

/** @param {RouteHealth[]} routes */
function breakerTable(routes) {
  if (routes.length === 0) return empty("No route has been used yet", "A model or a tool’s route is listed once this server has called it.");
  const rows = routes.toSorted((a, b) => Number(b.open) - Number(a.open)).map((route) => h("tr", {},
    h("td", {}, route.open ? badge("open", "bad") : route.wait_until ? badge("waiting") : badge("closed")),
    h("td", {}, h("code", {}, route.route), route.wait_until && h("div", { class: "dim" }, `asked to wait until ${date(instant(route.wait_until))}`)),
    h("td", { class: "wide right" }, number(route.failures)),
    h("td", { class: "wide dim right" }, route.since ? date(instant(route.since)) : "never opened")));
  return h("div", { class: "panel" }, table("Breakers", { State: "status", Route: "", "Failures in a row": "wide right", Since: "wide right" }, h("tbody", {}, ...rows)));
}

/** @param {Stats} stats */
function overview(stats) {
  const { total } = stats;
  if (total.calls === 0) return empty("No calls in this time", "Choose a longer one, or start a run.");
  return h("div", {},
    facts("figures panel", {
      Runs: number(stats.runs), Calls: number(total.calls), "Failed attempts": number(total.failures), Recovered: recovery(total),
      "Crashes or takeovers": number(stats.crashes), "Repeats prevented": number(total.repeats_prevented),
    }),
    stats.truncated && h("p", { class: "caveats" }, `Only the newest ${number(stats.runs)} runs were read.`),
    stats.unreadable.length > 0 && h("p", { class: "caveats" }, `${plural(stats.unreadable.length, "run")} could not be read, such as ${stats.unreadable[0]}.`),
    rowTable("Tool", stats.tools), rowTable("Model", stats.models),
    h("p", { class: "legend" }, h("span", {}, h("i", { class: "work bad" }), "failed attempts"), h("span", {}, h("i", { class: "work" }), "other attempts"),
      h("span", {}, `A bar is ${duration(stats.bucket_ms)}, and the latest is on the right.`)));
}

/** @param {StatsRow} row */
const recovery = (row) => (row.recovery_rate === null ? "–" : `${number(row.recovered)} of ${number(row.recovered + row.unrecovered)}`);

/** @param {string} kind @param {StatsRow[]} rows */
function rowTable(kind, rows) {
  const columns = { [kind]: "name", "Over time": "history", Calls: "wide right figure", Failed: "right figure", "By class": "wide classes", Recovered: "wide right figure", "Median recovery": "wide right figure" };
  return rows.length > 0 && h("div", { class: "panel stats" }, table(`${kind}s`, columns, h("tbody", {}, ...rows.map((row) => {
    const classes = Object.entries(row.classes).sort((a, b) => b[1] - a[1]).map(([name, n]) => `${number(n)} ${name}`);
    if (row.corrections) classes.push(plural(row.corrections, "correction"));
    if (row.repaired) classes.push(`${number(row.repaired)} repaired`);
    if (row.undone) classes.push(`${number(row.undone)} undone`);
    return h("tr", {},
      h("td", {}, h("code", {}, row.name)), h("td", {}, histogram(row.history)), h("td", { class: "wide right" }, number(row.calls)),
      h("td", { class: "right" }, h("strong", { class: row.failures ? "toned bad" : "dim" }, number(row.failures)), h("span", { class: "dim" }, ` of ${number(row.attempts)}`)),
      h("td", { class: "wide dim classes" }, classes.join(", ")), h("td", { class: "wide right" }, recovery(row)),
      h("td", { class: "wide right" }, row.recovered ? duration(row.recovery_median_ms) : "–"));
  }))));
}

/** @param {Bucket[]} buckets */
function histogram(buckets) {
  const most = Math.max(1, ...buckets.map((bucket) => bucket.attempts));
  /** @param {Bucket} bucket */
  const describe = (bucket) => `${date(instant(bucket.start))}: ${number(bucket.failures)} of ${plural(bucket.attempts, "attempt")} failed`;
  /** @param {number} n @param {string} style */
  function bar(n, style) {
    const element = h("i", { class: style });
    element.style.height = `${(100 * n) / most}%`;
    return n > 0 && element;
  }
  const worst = buckets.toSorted((a, b) => b.failures - a.failures)[0];
  return h("div", { class: "histogram", role: "img", "aria-label": worst?.failures ? `Worst at ${describe(worst)}` : "No failures" },
    ...buckets.map((bucket) => h("span", { title: describe(bucket) }, bar(bucket.attempts - bucket.failures, "work"), bar(bucket.failures, "work bad"))));
}
