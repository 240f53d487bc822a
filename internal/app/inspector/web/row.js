// Draws one row of the waterfall.

import { fill, h } from "./dom.js";
import { clock, duration } from "./format.js";
import { badge } from "./widgets.js";
import { decisionOf, deliveries, hasFailed, labelsOf, nameOf, toneOf, toneOfAttempt, verdictOf } from "./words.js";

/** @import { Row } from "./rows.js" */
/** @import { Attempt, Step } from "./types.js" */

const longestNote = 200;

/** @param {...(string | false | undefined)} parts */
const note = (...parts) => h("span", { class: "note" }, parts.map((part) => part && part.slice(0, longestNote)).filter(Boolean).join(" · "));

/** Only a write that was sent has a key. @param {Step} step @param {Attempt} attempt */
const mayHaveWritten = (step, attempt) => step.key && !attempt.check && attempt.delivery === "unknown";

/** Makes the parts of a row that neither time nor scrolling changes. @param {Row} row */
export function rowElement(row) {
  return h("div", { id: `row-${row.key}`, class: `row ${row.kind}`, role: "treeitem", "aria-level": row.kind === "attempt" ? 2 : 1, "data-key": row.key },
    ...labelOf(row), h("span", { class: "track" }), h("span", { class: "took" }));
}

/** @param {Row} row */
function labelOf(row) {
  /** @param {...import("./dom.js").Child} parts */
  const label = (...parts) => h("span", { class: "label" }, h("span", { class: "twisty" }), ...parts);
  /** @param {...import("./dom.js").Child} parts */
  const outcome = (...parts) => h("span", { class: "outcome" }, ...parts);
  switch (row.kind) {
    case "step": {
      const { step } = row;
      const failures = step.attempts.filter(hasFailed);
      const doubts = failures.filter((attempt) => mayHaveWritten(step, attempt)).length;
      const doubt = ["open", "waiting", "unknown"].includes(step.status) ? "in doubt" : "was in doubt";
      const tally = [failures.length > doubts && `${failures.length - doubts} failed`, doubts > 0 && doubt].filter(Boolean).join(", ");
      return [
        label(h("span", { class: "position" }, step.step), h("strong", {}, nameOf(step)), ...labelsOf(step).map((text) => h("span", { class: "tag" }, text)),
          tally && h("span", { class: "tally" }, tally), note(step.tool ? step.arguments : step.text)),
        outcome(step.status === "succeeded" ? h("span", { class: "dim" }, step.status) : badge(step.status)),
      ];
    }
    case "attempt": {
      const { attempt, step } = row;
      const decision = decisionOf(attempt);
      const why = [attempt.queued_ms && `queued ${duration(attempt.queued_ms)}`, attempt.rule, step.key && !attempt.check && deliveries[attempt.delivery ?? ""]].filter(Boolean).join(", ");
      return [
        label(h("span", { class: "position" }), h("span", { class: "ordinal" }, attempt.check ? "check" : `#${row.number}`),
          (why || decision) && h("span", { class: "story" }, why, decision && ` → ${decision}`), note(attempt.route)),
        outcome(h("span", { class: `toned ${toneOfAttempt(attempt)}` }, verdictOf(attempt))),
      ];
    }
    case "mark":
      return [
        label(h("span", { class: "position" }), h("strong", { class: `toned ${toneOf(row.mark.kind)}` }, row.name),
          note(row.mark.source && `by ${row.mark.source}`, row.text, row.mark.step && `step ${row.mark.step}`)),
        outcome(h("span", { class: "dim" }, clock(row.spans[0].from))),
      ];
  }
}

/** Draws a row's bars, and says how long it took. @param {HTMLElement} element @param {Row} row @param {import("./scale.js").Scale} scale @param {number} now */
export function drawBars(element, row, scale, now) {
  const [track, took] = element.querySelectorAll(".track, .took");
  fill(track, ...row.spans.map((span) => place(h("i", { class: `${span.kind} ${span.tone ?? ""}` }), scale.x(span.from), scale.x(span.to))));
  // An attempt took as long as its work, without the waits around it.
  const counted = row.kind === "step" ? row.spans : row.spans.filter((span) => span.kind !== "queue").slice(0, 1);
  const [first, last] = [counted[0], counted[counted.length - 1]];
  fill(took, first.kind !== "point" && duration((last.to === Infinity ? now : last.to) - first.from));
}

/** @param {HTMLElement} element @param {number} left @param {number} right from 0 to 1 */
export function place(element, left, right = left) {
  element.style.left = `${left * 100}%`;
  if (right > left) element.style.width = `${(right - left) * 100}%`;
  return element;
}
