// All that is known about the selected row.

import { spent, tokens } from "./cost.js";
import { h } from "./dom.js";
import { clock, duration, exact, instant } from "./format.js";
import { badge, block, facts } from "./widgets.js";
import { decisionOf, deliveries, hasFailed, labelMeanings, labelsOf, nameOf, toneOfAttempt, verdictOf } from "./words.js";

/** @import { MarkRow, Row } from "./rows.js" */
/** @import { Attempt, Step } from "./types.js" */

/** @param {Row} row @param {MarkRow[]} marks @param {import("./dom.js").Child} actions */
export function detailOf(row, marks, actions) {
  if (row.kind === "mark") {
    return h("div", {}, h("header", {}, h("h2", {}, row.name)),
      facts("pairs", { When: exact(row.spans[0].from), Source: row.mark.source, Step: row.mark.step, Note: row.text }));
  }
  const { step } = row;
  const attempts = step.attempts.map((attempt, i) => (row.kind === "step" || row.number === i + 1) && attemptDetail(attempt, i + 1));
  const decisions = marks.filter(({ mark }) => mark.step === step.step).map(({ name, text, mark, spans }) =>
    h("p", {}, `${name}${text && text !== step.text ? ` (${text})` : ""} at ${clock(spans[0].from)}`, mark.source && ` by ${mark.source}`));
  const repeated = step.text === step.attempts.at(-1)?.message;
  return h("div", {},
    h("header", {}, h("h2", {}, h("span", { class: "dim" }, `${step.step} `), nameOf(step)), badge(step.status)),
    ...labelsOf(step).map((label) => h("p", { class: "origin" }, labelMeanings[label])),
    facts("stacked", {
      Diagnosis: step.diagnosis && h("blockquote", {}, step.diagnosis),
      Attempts: attempts.length > 0 && h("ol", { class: "attempts" }, ...attempts),
      Events: decisions.length > 0 && h("div", {}, ...decisions),
      Arguments: step.arguments && block(step.arguments),
      [textName(step)]: step.text && !repeated && block(step.text),
      Key: step.key && h("code", { class: "key" }, step.key),
      Tokens: tokens(step.usage), Cost: step.cost && spent(step.cost),
    }),
    actions);
}

/** @param {Attempt} attempt */
const queueOf = ({ queued_ms }) => (queued_ms ? `${duration(queued_ms)}, behind the route’s breaker or its limits` : "");

/** @param {Step} step */
function textName({ status, tool }) {
  if (["succeeded", "degraded", "skipped"].includes(status)) return tool ? "Result" : "Answer";
  return status === "correction" ? "Correction" : status === "failed" ? "Error" : "Reason";
}

/** @param {Attempt} attempt @param {number} n */
function attemptDetail(attempt, n) {
  const started = instant(attempt.started);
  return h("li", {},
    h("p", {}, h("span", { class: "ordinal" }, attempt.check ? "check" : `#${n}`),
      h("strong", { class: `toned ${toneOfAttempt(attempt)}` }, verdictOf(attempt)),
      h("span", { class: "dim", title: exact(started) }, clock(started), attempt.ended && ` · ${duration(instant(attempt.ended) - started)}`)),
    facts("pairs", {
      Error: hasFailed(attempt) && attempt.message, Rule: attempt.rule && h("code", {}, attempt.rule),
      Delivery: deliveries[attempt.delivery ?? ""], Decision: decisionOf(attempt), Route: h("code", {}, attempt.route),
      Queued: queueOf(attempt), Tokens: tokens(attempt.usage), Cost: attempt.cost && spent(attempt.cost),
    }));
}
