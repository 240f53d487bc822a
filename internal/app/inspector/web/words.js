// What the journal's terms are called on the page, and in which tone. A term from a later version is shown as it is.

import { duration, sentence } from "./format.js";

/** @import { Attempt, Mark, Pending, Step, Tone } from "./types.js" */

/** @type {Record<Tone, string[]>} */
const tones = {
  good: ["succeeded", "ok", "closed"],
  bad: ["failed", "crashed", "unreadable", "sealed"],
  warn: ["paused", "unknown", "approval", "escalated", "waiting", "correction", "degraded", "warned", "withheld", "signal", "question", "program", "stalled", "being undone", "undoing"],
  busy: ["running", "open", "resolved", "approved", "denied", "answered", "signalled"],
  plain: [],
};

/** @param {string} term a status, or the kind of a mark @returns {Tone} */
export function toneOf(term) {
  return /** @type {Tone[]} */ (Object.keys(tones)).find((tone) => tones[tone].includes(term)) ?? "plain";
}

/** @param {Attempt} attempt */
export const hasFailed = (attempt) => attempt.class !== "ok" && attempt.class !== "";

/** @param {Attempt} attempt @returns {Tone} */
export function toneOfAttempt(attempt) {
  return hasFailed(attempt) ? "bad" : attempt.class === "" ? "busy" : attempt.message ? "plain" : "good";
}

/** @param {Step} step */
export const nameOf = (step) => (step.kind === "undo" ? `undo ${step.tool}` : step.tool || step.kind);

/** A left-over write is one that the run has taken over from after the step to which it was rewound. @param {Step} step */
export const isLeftOver = (step) => step.step.startsWith("earlier-") && step.kind !== "undo";

/** Where a step has come from, and what has become of it since. @param {Step} step */
export function labelsOf(step) {
  return [isLeftOver(step) ? "left over" : step.copied && "copied", step.edited && "edited", step.undone && "undone"].filter((label) => typeof label === "string");
}

/** @type {Record<string, string>} */
export const labelMeanings = {
  "left over": "The run that was rewound made this write, after the step that it was taken back to.",
  copied: "The run that was rewound made this step.",
  edited: "A person approved these arguments in place of those that were asked for.",
  undone: "This write has been taken back.",
};

/** @param {{status: string}} run */
export const isLive = ({ status }) => status === "running" || status === "paused";

/** @param {string} status */
export const isFinal = (status) => status === "cancelled" || status === "succeeded";

/** @param {Pending} pending */
export const needsPerson = ({ kind }) => kind !== "waiting" && kind !== "signal";

/** How an attempt ended. @param {Attempt} attempt */
export function verdictOf(attempt) {
  if (attempt.check && attempt.class === "ok") return attempt.message || "found";
  return attempt.class || "in flight";
}

/** @type {Record<string, string>} */
const decisions = {
  next_route: "next route", shrink: "shrink the history", repair: "repair the request",
  check: "ask the check", correct: "correct the model",
  tell: "tell the model", fail: "fail the try",
};

/** What Belay did next. @param {Attempt} attempt */
export function decisionOf({ decision = "", wait_ms }) {
  return [decisions[decision] ?? decision, wait_ms && `in ${duration(wait_ms)}`].filter(Boolean).join(" ");
}

/** @type {Record<string, string>} */
export const deliveries = { not_run: "not run", unknown: "may have run" };

/** @type {Record<string, string>} */
const markNames = { retried: "New try", resumed: "Continued", undoing: "Undo asked", signalled: "Signal" };
/** @type {Record<string, string>} */
const markMeanings = {
  crashed: "its process was found dead",
  interrupted: "its process stopped cleanly, with work left",
  retried: "from the step that failed",
  forwarded: "a repeated attempt was taken past this turn",
  withheld: "the answer was corrected, and never served",
};

/** @param {Mark} mark @param {Mark} [before] the mark before it */
export function describeMark(mark, before) {
  if (mark.takeover) return { name: "Taken over", text: "the owner stopped renewing its lease, and may still be alive" };
  if (mark.kind === "undoing" && mark.reason) return { name: "Failed", text: `and is undone: ${mark.reason}` };
  if (mark.kind === "resumed" && !before) return { name: "Taken up", text: "" };
  if (mark.kind === "resumed" && before?.kind === "crashed") return { name: "Continued", text: "by another process, from the journal" };
  return { name: markNames[mark.kind] ?? sentence(mark.kind), text: mark.reason || markMeanings[mark.kind] || "" };
}
