// What a person can do to a whole run: try it again, signal, undo, cancel or rewind it.

import { href } from "./address.js";
import { post, TypedJSON } from "./api.js";
import { h } from "./dom.js";
import { announce, badge } from "./widgets.js";
import { isFinal, isLeftOver, isLive } from "./words.js";

/** @import { Action } from "./actions.js" */
/** @import { Result, Step, Tone, PlannedUndo } from "./types.js" */

/** @typedef {Pick<Result, "run_id" | "agent" | "door" | "status" | "undoing"> & {try?: number}} Run */

/**
 * Returns the action that gives a failed run another try, if this server can. Only its own program starts a try of
 * a gateway run, so there is one only if that needs a grant.
 * @param {Run} run @param {boolean} needsGrant @param {string} ownAgent @returns {Action[]}
 */
export function retrying(run, needsGrant, ownAgent) {
  const hosted = run.door === "gateway";
  if (run.status !== "failed" || (hosted ? !needsGrant : run.door !== "agent" || run.agent !== ownAgent)) return [];
  return [{
    label: needsGrant ? "Grant another try…" : "Try again…", confirm: hosted ? "Grant the try" : "Start a new try",
    consequence: `${needsGrant ? "The run gets one more try than it would by itself. " : ""}${hosted
      ? "That try begins when you start its agent again with the same run id."
      : "This server starts a new try, from the step that failed."} Steps that have finished are not repeated.`,
    async send() {
      /** @type {Result} */
      const now = await (await post("run/retry", { run_id: run.run_id }, { try: run.try })).json();
      announce(hosted ? `${run.run_id} is granted try ${now.try}. Now start its agent again.` : `${run.run_id} has try ${now.try}.`);
    },
  }];
}

/** @param {Run} run @returns {Action} */
export const cancelling = ({ run_id, undoing }) => ({
  label: "Cancel run…", confirm: "Cancel the run", risky: true,
  consequence: undoing ? "The undoing stops. An undo that is in flight still finishes, and the other writes stand."
    : "The run ends for good, and cannot be continued. A write that is in flight still finishes, and nothing that was done is undone.",
  send: () => post("run/cancel", { run_id }, {}).then(() => announce(`${run_id} is cancelled.`)),
});

/** The head of a form that acts on a run. @param {string} id @param {string} [step] */
export const subjectOf = (id, step) => h("h2", { class: "subject" }, "Run ", h("span", { class: "id" }, id), step && `, step ${step}`);

/** @param {Result} run @param {string} ownAgent @returns {Action[]} */
export function runActions(run, ownAgent) {
  const { run_id, status, undoing } = run;
  /** @type {Action} */
  const signal = {
    label: "Send a signal…", confirm: "Send the signal",
    consequence: "The signal goes to the run’s oldest wait with this name. If there is none yet, it is kept for the next.",
    fields: [
      { label: "Name", required: true, oneLine: true, value: run.pending.find((p) => p.signal)?.signal },
      { label: "Its value, as JSON (optional)", required: false },
    ],
    send: (name, value) => post("run/signal", { run_id }, { name, value: new TypedJSON(value.trim() || "null") }).then(() => announce(`The signal ${name} is stored.`)),
  };
  /** @type {Action} */
  const undo = {
    label: "Undo…", confirm: "Undo the run", risky: true, preview: () => planOf(run_id),
    consequence: `The run makes no further step, its writes are dealt with in this order, and it ends as cancelled.${isLive(run) ? " A write that it makes before you confirm is undone too." : ""}`,
    send: () => post("run/undo", { run_id }, {}).then(() => announce(`The request to undo ${run_id} is recorded.`)),
  };
  return [
    ...retrying(run, Boolean(run.out_of_tries || run.stopped), ownAgent),
    isLive(run) && !undoing && signal,
    !run.rewound_to && !(undoing && isLive(run)) && undo,
    !isFinal(status) && cancelling(run),
  ].filter((action) => action !== false);
}

/** @param {Result} run */
export const canRewind = (run) => run.status !== "running" && !run.rewound_to;

/** The actions at a step of a run that can be rewound. @param {string} run_id @param {Step} step @returns {Action[]} */
export function stepActions(run_id, step) {
  if (!["model", "tool"].includes(step.kind) || isLeftOver(step)) return [];
  const fields = [{ label: "The new run’s id (optional)", required: false, oneLine: true }];
  /** @param {string} id @param {boolean} undo */
  async function rewind(id, undo) {
    /** @type {Result} */
    const next = await (await post("run/rewind", { run_id }, { to: step.step, new_run_id: id || undefined, undo })).json();
    announce(`${run_id} is closed, and goes on as ${next.run_id}.`);
    location.hash = href("runs", { id: next.run_id });
  }
  const closing = `This run is closed for good, and a new one makes step ${step.step} and all later ones anew.`;
  return [{
    label: "Rewind to here…", confirm: "Rewind the run", risky: true, fields, send: (id) => rewind(id, false),
    consequence: `${closing} The writes that were made from here on stand, and a call that equals one of them gets its result.`,
  }, {
    label: "Undo and rewind…", confirm: "Undo, then rewind", risky: true, fields, preview: () => planOf(run_id, step.step),
    consequence: `${closing} First, its writes from here on are dealt with in this order.`,
    send: (id) => rewind(id, true),
  }];
}

/** @type {Record<string, [string, Tone]>} */
const fates = {
  undo: ["will be undone", "busy"], nothing: ["needs no undo", "plain"], leave: ["will stand", "warn"],
  escalate: ["will need a person", "bad"], settle: ["is in doubt", "bad"],
};

/** Shows a dry run of an undo. @param {string} run_id @param {string} [from] */
async function planOf(run_id, from) {
  /** @type {{plan: PlannedUndo[]}} */
  const { plan } = await (await post("run/undo", { run_id }, { dry_run: true, from })).json();
  if (plan.length === 0) return h("p", { class: "plan" }, "There is no write to take back.");
  return h("ol", { class: "plan", tabindex: 0, "aria-label": "The plan" }, ...plan.map((call) => h("li", {},
    h("p", {}, h("span", { class: "dim" }, `${call.step} `), h("strong", {}, call.tool), " ", badge(...(fates[call.action] ?? [call.action]))),
    h("code", {}, call.arguments), h("p", { class: "dim" }, call.action === "undo" ? `through ${call.reason}` : call.reason))));
}
