// How tools and models fare: this process's breakers, and the failures in the store's journals.

import { href } from "./address.js";
import { get, user } from "./api.js";
import { amount, costFacts, spent } from "./cost.js";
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

  /** @type {RouteHealth[] | undefined} */
  let routes;
  /** @type {Stats | undefined} */
  let stats;
  // Each table says what the other knows of a route.
  function render() {
    const [known, summed] = [routes, stats];
    const users = [...(stats?.tools ?? []), ...(stats?.models ?? [])];
    const states = routes?.map((route) => [route.route, stateOf(route)]);
    if (known) sync(breakers, [{ key: "routes", version: JSON.stringify([known, users.map((row) => [row.name, row.routes.length])]), make: () => breakerTable(known, users) }]);
    if (summed) sync(figures, [{ key: "stats", version: JSON.stringify([summed.total, summed.runs, summed.crashes, states]), make: () => overview(summed, known ?? []) }]);
  }
  poll(signal, 3000, async (round) => {
    ({ routes } = await get("health", {}, round));
    render();
  }, routesAlarm.report);
  poll(signal, 10_000, async (round) => {
    stats = await get("stats", { since }, round);
    render();
  }, statsAlarm.report);
}

/** @param {RouteHealth} route */
const stateOf = (route) => (route.open ? "open" : route.wait_until ? "waiting" : "closed");

/** @param {RouteHealth} route */
const breakerBadge = (route) => badge(stateOf(route), route.open ? "bad" : undefined);

/** @param {RouteHealth[]} routes @param {StatsRow[]} users the tools and models that have made calls */
function breakerTable(routes, users) {
  if (user.scope) return empty("Breakers are not shown", "All scopes share them, and your token is for one.");
  if (routes.length === 0) return empty("No route has been used yet", "A model or a tool’s route is listed once this server has called it.");
  const rows = routes.toSorted((a, b) => Number(b.open) - Number(a.open)).map((route) => {
    const names = users.filter((row) => row.name !== route.route && row.routes.some((used) => used.route === route.route)).map((row) => row.name);
    return h("tr", {},
      h("td", {}, breakerBadge(route)),
      h("td", {}, h("code", {}, route.route), names.length > 0 && h("p", { class: "dim" }, `used by ${names.join(", ")}`),
        route.wait_until && h("p", { class: "dim" }, `asked to wait until ${date(instant(route.wait_until))}`)),
      h("td", { class: "wide right" }, number(route.failures)),
      h("td", { class: "wide dim right" }, route.since ? date(instant(route.since)) : "never opened"));
  });
  return h("div", { class: "panel breakers" }, table("Breakers", { State: "status", Route: "", "Failures in a row": "wide right", Since: "wide right" }, h("tbody", {}, ...rows)));
}

/** @param {Stats} stats @param {RouteHealth[]} breakers */
function overview(stats, breakers) {
  const { total } = stats;
  if (total.calls === 0) return empty("No calls in this time", "Choose a longer one, or start a run.");
  return h("div", {},
    facts("figures panel", {
      Runs: number(stats.runs), Calls: number(total.calls), "Failed attempts": number(total.failures), Recovered: recovery(total),
      "Crashes or takeovers": number(stats.crashes), "Repeats prevented": number(total.repeats_prevented),
    }),
    facts("figures panel", costFacts(total.cost) ?? {}),
    stats.truncated && h("p", { class: "caveats" }, `Only the newest ${number(stats.runs)} runs were read.`),
    stats.unreadable.length > 0 && h("p", { class: "caveats" }, `${plural(stats.unreadable.length, "run")} could not be read, such as ${stats.unreadable[0]}.`),
    rowTable("Tool", stats.tools, breakers), rowTable("Model", stats.models, breakers),
    h("p", { class: "legend" }, h("span", {}, h("i", { class: "work bad" }), "failed attempts"), h("span", {}, h("i", { class: "work" }), "other attempts"),
      h("span", {}, `A bar is ${duration(stats.bucket_ms)}, and the latest is on the right.`)));
}

/** @param {StatsRow} row */
const recovery = (row) => (row.recovery_rate === null ? "–" : `${number(row.recovered)} of ${number(row.recovered + row.unrecovered)}`);

/** @param {{attempts: number, failures: number}} counts */
const failedCell = ({ attempts, failures }) =>
  h("td", { class: "right failed" }, h("strong", { class: failures ? "toned bad" : "dim" }, number(failures)), h("span", { class: "dim" }, ` of ${number(attempts)}`));

/** @param {string} kind @param {StatsRow[]} rows @param {RouteHealth[]} breakers */
function rowTable(kind, rows, breakers) {
  const columns = { [kind]: "name", "Over time": "history", Calls: "wide right figure", Failed: "right figure", "By class": "wide classes", Recovered: "wide right figure", "Median recovery": "wide right figure" };
  return rows.length > 0 && h("div", { class: "panel stats" }, table(`${kind}s`, columns, h("tbody", {}, ...rows.flatMap((row) => {
    const classes = Object.entries(row.classes).sort((a, b) => b[1] - a[1]).map(([name, n]) => `${number(n)} ${name}`);
    if (row.corrections) classes.push(plural(row.corrections, "correction"));
    if (row.repaired) classes.push(`${number(row.repaired)} repaired`);
    if (row.undone) classes.push(`${number(row.undone)} undone`);
    // A tool costs nothing itself, but its failures lead to requests that do.
    const cost = row.cost && (kind === "Tool" ? `recovery cost ${amount(row.cost.recovery)}` : `spent ${spent(row.cost)}`);
    return [h("tr", {},
      h("td", {}, h("code", {}, row.name), cost && h("p", { class: "dim" }, cost)), h("td", { class: "history" }, histogram(row.history)),
      h("td", { class: "wide right" }, number(row.calls)), failedCell(row),
      h("td", { class: "wide dim classes" }, classes.join(", ")), h("td", { class: "wide right" }, recovery(row)),
      h("td", { class: "wide right" }, row.recovered ? duration(row.recovery_median_ms) : "–")),
    ...(kind === "Tool" ? row.routes : []).map((route) => routeRow(route, breakers.find((breaker) => breaker.route === route.route)))];
  }))));
}

/** One of a tool's routes, under that tool. @param {StatsRow["routes"][number]} route @param {RouteHealth} [breaker] */
function routeRow(route, breaker) {
  return h("tr", { class: "route" },
    h("td", { colspan: 2 }, h("code", { class: "dim" }, route.route), " ", breaker && stateOf(breaker) !== "closed" && breakerBadge(breaker)),
    h("td", { class: "wide" }), failedCell(route), h("td", { class: "wide classes" }), h("td", { class: "wide" }), h("td", { class: "wide" }));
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
