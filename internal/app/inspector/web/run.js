// One run, live: where it stands, what it waits for, and its waterfall.

import { actionBar } from "./actions.js";
import { href } from "./address.js";
import { APIError, events, get } from "./api.js";
import { canRewind, runActions, stepActions, subjectOf } from "./controls.js";
import { decisionEntry } from "./decision.js";
import { fill, h, sync } from "./dom.js";
import { instant, sentence } from "./format.js";
import { nextStep } from "./next.js";
import { amender } from "./place.js";
import { poll } from "./poll.js";
import { summarise } from "./summary.js";
import { waterfall } from "./waterfall.js";
import { alarm, badge, empty, heading } from "./widgets.js";
import { isLive, needsPerson } from "./words.js";

/** @import { Mark, Next, Page, Result, Start, Step } from "./types.js" */

/** @type {Page} */
export function runPage(main, { signal, ownAgent, recount, parameters: { id = "", ...place } }) {
  const { element, report } = alarm();
  const [status, controls, summary] = [h("div", { class: "badges", role: "status" }), h("div", { class: "controls" }), h("div")];
  const [advice, decisions, body] = [h("div"), h("div", { class: "decisions" }), h("div", {}, h("p", { class: "loading" }, "Loading…"))];
  const chart = waterfall(signal, place, amender(), (step) => actionBar(stepActions(id, step), () => subjectOf(id, step.step)));
  fill(main, h("div", { class: "title" }, status, heading(id, "id"), controls), element, summary, advice, decisions, body);

  /** @type {Map<string, Step>} */
  const steps = new Map();
  /** @type {Mark[]} */
  const marks = [];
  /** @type {Start | undefined} */
  let start;
  /** @type {Result | undefined} */
  let result;
  /** @type {Next | undefined} */
  let next;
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
      { key: "actions", version: [run.status, run.try, run.undoing, run.rewound_to, awaited].join(), make: () => actionBar(runActions(run, ownAgent), () => subjectOf(id)) },
    ]);
    sync(summary, [{ key: "summary", version: run, make: () => summarise(run, began) }]);
    // A card says what follows it, so the next step stands alone only if there is no card.
    const calls = [...run.pending.filter(needsPerson), ...(next?.settle ?? [])];
    const alone = calls.length === 0 && next && !next.automatic && next.action !== "wait" && next;
    sync(advice, alone ? [{ key: "next", version: JSON.stringify(alone), make: () => h("div", { class: alone.stalled ? "advice stalled" : "advice" }, nextStep(alone)) }] : []);
    sync(decisions, calls.map((call) => decisionEntry({ ...run, ...call, next }, ownAgent, settled)));
    sync(body, [{ key: "chart", make: () => chart.element }]);
    chart.show({ created: instant(start.created), live: isLive(run), rewindable: canRewind(run), steps: [...steps.values()], marks });
  }

  /** @param {Step} step */
  function keep(step) {
    steps.set(step.step, step);
    const write = step.kind === "undo" && step.status === "succeeded" && steps.get(step.step.replace(/\.undo$/, ""));
    if (write) steps.set(write.step, { ...write, undone: true });
  }

  // The next step can change with no event, as when the run's process is killed.
  const askNext = poll(signal, 3000, async (round) => {
    if (!result) return;
    next = (/** @type {{next: Next | null}} */ (await get("run/next", { run_id: id }, round))).next ?? undefined;
    frame ||= requestAnimationFrame(render);
  }, () => {});

  function settled() {
    askNext();
    recount();
  }

  /** @param {Result} run */
  function update(run) {
    /** @param {Result} [of] */
    const standing = (of) => [of?.status, of?.try, of?.undoing, of?.pending.length].join();
    const changed = standing(run) !== standing(result);
    result = run;
    if (!changed) return;
    next = undefined;
    askNext();
  }

  poll(signal, 2000, async (round) => {
    for await (const { kind, data } of events(id, round)) {
      if (kind === "error") throw new Error(data.error.message);
      if (kind === "start") report(); // The connection is back.
      if (kind === "start") start = data;
      else if (kind === "step") keep(data);
      else if (kind === "mark") marks[data.index] = data;
      else if (kind === "run") update(data);
      frame ||= requestAnimationFrame(render);
    }
  }, (error) => {
    const missing = error instanceof APIError && error.status === 404;
    report(missing ? undefined : error);
    if (missing) { // It may have been pruned or forgotten just now, and nothing of it is to stay on the page.
      [result, marks.length] = [undefined, 0];
      steps.clear();
      for (const part of [status, controls, summary, advice, decisions]) fill(part);
    }
    const gone = () => empty("This run is not in the store", `${sentence(error?.message ?? "")}. `, h("a", { href: href("runs") }, "Show all runs"));
    if (!result) sync(body, missing ? [{ key: "missing", version: error.message, make: gone }] : []);
  });
}
