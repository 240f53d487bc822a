// The card for a call or a run that waits for a person, in the inbox and on its run's page.

import { actionBar } from "./actions.js";
import { href } from "./address.js";
import { post } from "./api.js";
import { choicesFor } from "./choices.js";
import { cancelling, retrying } from "./controls.js";
import { h } from "./dom.js";
import { date, instant } from "./format.js";
import { sequelOf } from "./next.js";
import { announce, badge, block, facts, reasonOf } from "./widgets.js";
import { isFinal, isLive } from "./words.js";

/** @import { Action } from "./actions.js" */
/** @import { InboxItem } from "./types.js" */

/** @type {Record<string, string>} */
const needs = { unknown: "may or may not have run", approval: "needs approval", escalated: "has no route left", question: "asks a question" };
/** @type {Record<string, string>} */
const runTitles = { unreadable: "This run cannot be read", sealed: "This server lacks the run’s key", stalled: "This run goes no further by itself" };

/** Says what the card is about. @param {InboxItem} item */
function titleOf({ step, kind, cause, tool, has_run, undoes }) {
  if (!step) return [runTitles[kind]];
  if (undoes) return [h("code", {}, tool), ` at step ${undoes} ${kind === "unknown" ? "may or may not have been undone" : "has not been undone"}`];
  if (kind === "unknown" && !tool) return ["The model’s provider may or may not have run its own tools"];
  return [h("code", {}, tool), ` ${has_run ? "has run, but the flow did not replay it" : cause === "failed" ? "has failed" : needs[kind] ?? ""}`];
}

/**
 * Returns the card's entry in a list.
 * @param {InboxItem} item @param {string} ownAgent @param {() => void} settled
 * @returns {import("./dom.js").Entry}
 */
export function decisionEntry(item, ownAgent, settled) {
  return {
    key: JSON.stringify([item.run_id, item.step]),
    // The card keeps the focus while the run's other calls go on.
    version: JSON.stringify([item.kind, item.reason, item.attempts, item.decisions, item.undoing, isLive(item) || item.status, item.next]),
    make: () => h("article", { class: "decision" }, ...subjectOf(item),
      h("footer", {}, actionBar(actionsFor(item, ownAgent, settled), () => h("div", { class: "subject" }, ...subjectOf(item))), sequelOf(item))),
  };
}

/** What a person decides on. A form repeats it, since the card may change behind it. @param {InboxItem} item */
function subjectOf(item) {
  const place = h("a", { class: "id", href: href("runs", { id: item.run_id, step: item.step }) }, item.run_id);
  return [
    h("header", {},
      badge(item.kind),
      h("h2", {}, ...titleOf(item)),
      h("span", { class: "where" }, place, item.step && ` · step ${item.step}`, item.scope && ` · scope ${item.scope}`,
        isLive(item) ? item.undoing && " · being undone" : ` · run ${item.status}`, item.updated && ` · ${date(instant(item.updated))}`)),
    item.updated && facts("texts", { Agent: item.agent, [item.door === "flow" ? "Input" : "Prompt"]: item.prompt }),
    h("div", { class: "evidence" }, ...evidenceOf(item).map((column) => facts("stacked", column))),
  ];
}

/** Returns the card's columns. @param {InboxItem} item @returns {Record<string, import("./dom.js").Child>[]} */
function evidenceOf(item) {
  // A person decides on the arguments, so they are never cut.
  const call = { Arguments: item.arguments && block(item.arguments, Infinity) };
  if (!item.step) return [{ Reason: item.reason && reasonOf(item.reason) }];
  if (item.kind === "question") {
    return [{ Question: block(item.reason), "The answer’s schema": item.schema && block(item.schema), "Times out": item.until && date(instant(item.until)) }, call];
  }
  return [call, { Reason: item.reason, [item.undoes ? "The undo’s key" : "Key"]: item.key && h("code", { class: "key" }, item.key) }];
}

/** @param {InboxItem} item @param {string} ownAgent @param {() => void} settled @returns {Action[]} */
function actionsFor(item, ownAgent, settled) {
  /** @type {import("./choices.js").Recorder} */
  async function record(path, body, outcome) {
    // The server refuses the decision if somebody else has made one since this card was drawn.
    await post(`run/${path}`, { run_id: item.run_id }, { step: item.step, decisions: item.decisions ?? 0, ...body });
    announce(`Step ${item.step} of ${item.run_id} is recorded as ${outcome}.`);
  }
  return (item.step ? choicesFor(item, record) : choicesForRun(item, ownAgent))
    .map((action) => ({ ...action, send: (...texts) => action.send(...texts).finally(settled) }));
}

/** @param {InboxItem} item @param {string} ownAgent @returns {Action[]} */
function choicesForRun(item, ownAgent) {
  if (item.kind === "stalled") return [...retrying(item, item.next?.action === "grant", ownAgent), cancelling(item)];
  if (item.kind !== "unreadable" || isFinal(item.status)) return [];
  return [{
    ...cancelling(item),
    consequence: "The run ends for good, and leaves the inbox. Belay cannot say which writes it has made, so look in the services’ own records.",
  }];
}
