// One run, live: where it stands, what it waits for, and its waterfall.

import { actionBar } from "./actions.js";
import { current, href } from "./address.js";
import { APIError, events } from "./api.js";
import { canRewind, runActions, stepActions } from "./controls.js";
import { decisionEntry } from "./decision.js";
import { fill, h, sync } from "./dom.js";
import { instant, sentence } from "./format.js";
import { poll } from "./poll.js";
import { summarise } from "./summary.js";
import { waterfall } from "./waterfall.js";
import { alarm, badge, empty, heading } from "./widgets.js";
import { isLive, needsPerson } from "./words.js";

/** @import { Mark, Page, Result, Start, Step } from "./types.js" */

/** @type {Page} */
export function runPage(main, { signal, ownAgent, recount, parameters: { id = "", step: chosen } }) {
  const { element, report } = alarm();
  const [status, controls, summary] = [h("div", { class: "badges", role: "status" }), h("div", { class: "controls" }), h("div")];
  const [decisions, body] = [h("div", { class: "decisions" }), h("div", {}, h("p", { class: "loading" }, "Loading…"))];
  const chart = waterfall(signal, chosen, (step) => {
    // The address moves on a moment before this page is told to leave.
    const { page, parameters } = current();
    if (page === "runs" && parameters.id === id) history.replaceState(null, "", href("runs", { id, step }));
  }, (step) => stepActions(id, step));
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
    const awaited = run.pending.find((p) => p.signal)?.signal;
    const terms = [run.status, ...(run.undoing && isLive(run) ? ["being undone"] : []), ...(run.rewound_to ? ["rewound"] : [])];
    sync(status, terms.map((term) => ({ key: term, make: () => badge(term) })));
    sync(controls, [
      { key: "json", make: () => h("a", { class: "button", href: href("json", { id }) }, "JSON") },
      { key: "actions", version: [run.status, run.try, run.undoing, run.rewound_to, awaited].join(), make: () => actionBar(runActions(run, ownAgent)) },
    ]);
    sync(summary, [{ key: "summary", version: run, make: () => summarise(run, began, ownAgent) }]);
    sync(decisions, run.pending.filter(needsPerson).map((p) => decisionEntry({ ...run, ...p }, ownAgent, recount)));
    sync(body, [{ key: "chart", make: () => chart.element }]);
    chart.show({ created: instant(start.created), live: isLive(run), rewindable: canRewind(run), steps: [...steps.values()], marks });
  }

  /** @param {Step} step */
  function keep(step) {
    steps.set(step.step, step);
    const write = step.kind === "undo" && step.status === "succeeded" && steps.get(step.step.replace(/\.undo$/, ""));
    if (write) steps.set(write.step, { ...write, undone: true });
  }

  poll(signal, 2000, async (round) => {
    for await (const { kind, data } of events(id, round)) {
      if (kind === "error") throw new Error(data.error.message);
      if (kind === "start") report(); // The connection is back.
      if (kind === "start") start = data;
      else if (kind === "step") keep(data);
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
