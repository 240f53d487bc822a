// One run, live: where it stands, what it waits for, and its waterfall.

import { actionBar } from "./actions.js";
import { current, href } from "./address.js";
import { APIError, events, post } from "./api.js";
import { decisionEntry } from "./decision.js";
import { fill, h, sync } from "./dom.js";
import { date, instant, number, plural, sentence } from "./format.js";
import { poll } from "./poll.js";
import { waterfall } from "./waterfall.js";
import { alarm, announce, badge, block, empty, facts, heading } from "./widgets.js";
import { whatContinues } from "./words.js";

/** @import { Action } from "./actions.js" */
/** @import { Mark, Page, Result, Start, Step } from "./types.js" */

/** @type {Page} */
export function runPage(main, { signal, ownAgent, recount, parameters: { id = "", step: chosen } }) {
  const { element, report } = alarm();
  const [status, controls, summary] = [h("div", { role: "status" }), h("div", { class: "controls" }), h("div")];
  const [decisions, body] = [h("div", { class: "decisions" }), h("div", {}, h("p", { class: "loading" }, "Loading…"))];
  const chart = waterfall(signal, chosen, (step) => {
    // The address moves on a moment before this page is told to leave.
    const { page, parameters } = current();
    if (page === "runs" && parameters.id === id) history.replaceState(null, "", href("runs", { id, step }));
  });
  fill(main, h("div", { class: "title" }, status, heading(id, "id"), controls), element, summary, decisions, body);

  /** @type {Map<string, Step>} */
  const steps = new Map();
  /** @type {Mark[]} */
  const marks = [];
  /** @type {Start | undefined} */
  let start;
  /** @type {Result | undefined} */
  let result;
  let frame = 0;

  function render() {
    frame = 0;
    if (!start || !result || signal.aborted) return;
    const [began, run] = [start, result];
    sync(status, [{ key: run.status, make: () => badge(run.status) }]);
    sync(controls, [
      { key: "json", make: () => h("a", { class: "button", href: href("json", { id }) }, "JSON") },
      { key: "actions", version: `${run.status} ${run.try}`, make: () => actionBar(actionsFor(run, ownAgent)) },
    ]);
    sync(summary, [{ key: "summary", version: run, make: () => summarise(run, began, ownAgent) }]);
    sync(decisions, run.pending.filter((p) => p.kind !== "waiting").map((p) =>
      decisionEntry({ ...run, ...p }, ownAgent, recount)));
    sync(body, [{ key: "chart", make: () => chart.element }]);
    chart.show({ created: instant(start.created), live: isLive(run), steps: [...steps.values()], marks });
  }

  poll(signal, 2000, async (round) => {
    for await (const { kind, data } of events(id, round)) {
      if (kind === "error") throw new Error(data.error.message);
      if (kind === "start") report(); // The connection is back.
      if (kind === "start") start = data;
      else if (kind === "step") steps.set(data.step, data);
      else if (kind === "mark") marks[data.index] = data;
      else if (kind === "run") result = data;
      frame ||= requestAnimationFrame(render);
    }
  }, (error) => {
    const missing = !result && error instanceof APIError && error.status === 404;
    report(missing ? undefined : error);
    const advice = () => empty("No such run", `${sentence(error?.message ?? "")}. `, h("a", { href: href("runs") }, "Show all runs"));
    if (!result) sync(body, missing ? [{ key: "missing", make: advice }] : []);
  });
}

/** @param {Result} run */
const isLive = (run) => run.status === "running" || run.status === "paused";

/** @param {Result} run @param {Start} start @param {string} ownAgent */
function summarise(run, start, ownAgent) {
  const { input_tokens: read, output_tokens: written } = run.usage;
  const caveats = [
    ...run.degraded.map((p) => `Degraded: step ${p.step}, ${p.tool}: ${p.message}`),
    // Until the run ends, a failed call may yet be made good.
    ...(isLive(run) ? [] : run.unrecovered).map((p) => `Unrecovered: step ${p.step}, ${p.tool}: ${p.message}`),
    ...run.warnings,
  ];
  const stands = run.status === "failed" || (run.status === "paused" && !run.pending.some((p) => p.kind !== "waiting"));
  const ours = run.door === "agent" && run.agent === ownAgent;
  return h("div", { class: "summary" },
    run.reason && h("p", { class: "reason" }, sentence(run.reason)),
    stands && !ours && h("p", { class: "dim" }, whatContinues(run, ownAgent)),
    facts("inline", {
      Agent: run.agent, Through: run.door !== "agent" && `${run.door === "flow" ? "a" : "the"} ${run.door}`, Session: run.session,
      Started: date(instant(start.created)), Try: `${run.try}`, Corrections: `${run.corrections}`,
      Tokens: read + written > 0 && `${number(read)} in, ${number(written)} out`,
    }),
    facts("texts", { Prompt: start.prompt && block(start.prompt, 400), Output: run.output && block(run.output, 400) }),
    caveats.length > 0 && h("details", { class: "caveats", open: caveats.length <= 3 },
      h("summary", {}, plural(caveats.length, "caveat")), h("ul", {}, ...caveats.slice(0, 100).map((text) => h("li", {}, text)))));
}

/** @param {Result} run @param {string} ownAgent @returns {Action[]} */
function actionsFor({ run_id, status, door, agent }, ownAgent) {
  if (status === "succeeded" || status === "cancelled") return [];
  /** @type {Action} */
  const cancel = {
    label: "Cancel run…", confirm: "Cancel the run", risky: true,
    consequence: "The run ends for good, and cannot be continued. A write that is in flight still finishes, and nothing that was done is undone.",
    send: () => post("run/cancel", { run_id }, {}).then(() => announce(`${run_id} is cancelled.`)),
  };
  /** @type {Action} */
  const retry = {
    label: "Try again…", confirm: "Start a new try",
    consequence: "This server starts a new try, from the step that failed. Steps that have finished are not repeated.",
    send: () => post("runs", {}, { run_id }).then(() => announce(`${run_id} has a new try.`)),
  };
  return status === "failed" && door === "agent" && agent === ownAgent ? [retry, cancel] : [cancel];
}
