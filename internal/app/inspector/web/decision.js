// The card for a call that waits for a person, in the inbox and on its run's page.

import { actionBar } from "./actions.js";
import { href } from "./address.js";
import { post } from "./api.js";
import { choicesFor } from "./choices.js";
import { h } from "./dom.js";
import { date, instant } from "./format.js";
import { announce, badge, block, facts } from "./widgets.js";
import { isFinal, whatContinues } from "./words.js";

/** @import { Action } from "./actions.js" */
/** @import { InboxItem } from "./types.js" */

/** @type {Record<string, string>} */
const needs = {
  unknown: "may or may not have run", approval: "needs approval", escalated: "has no route left", question: "asks a question",
  unreadable: "This run cannot be read",
};

/** Says what the card is about. @param {InboxItem} item */
function titleOf({ kind, tool, has_run, undoes }) {
  if (undoes) return [h("code", {}, tool), ` at step ${undoes} ${kind === "unknown" ? "may or may not have been undone" : "has not been undone"}`];
  if (kind === "unknown" && !tool) return ["The model’s provider may or may not have run its own tools"];
  return [h("code", {}, tool), ` ${has_run ? "has run, but the flow did not replay it" : needs[kind] ?? ""}`];
}

/**
 * A card shows no difference between running and paused, so that a form stays open while the run's other calls end.
 * @param {InboxItem} item
 */
const endOf = ({ status }) => status !== "running" && status !== "paused" && status;

/**
 * Returns the card's entry in a list. A call that was sent again meanwhile gets a fresh card, so that an answer
 * about the earlier sending is not taken for this one. So does a call that asks anew.
 * @param {InboxItem} item @param {string} ownAgent @param {() => void} settled
 * @returns {import("./dom.js").Entry}
 */
export function decisionEntry(item, ownAgent, settled) {
  return {
    key: JSON.stringify([item.run_id, item.step]),
    version: [item.kind, endOf(item), item.attempts, item.undoing, ["question", "approval"].includes(item.kind) && item.reason].join(),
    make: () => card(item, whatContinues(item, ownAgent), settled),
  };
}

/** Returns the card's two columns. @param {InboxItem} item @returns {Record<string, import("./dom.js").Child>[]} */
function evidenceOf(item) {
  // A person decides on the arguments, so they are never cut.
  const call = { Arguments: item.arguments && block(item.arguments, Infinity) };
  if (item.kind === "question") {
    return [{ Question: block(item.reason), "The answer’s schema": item.schema && block(item.schema), "Times out": item.until && date(instant(item.until)) }, call];
  }
  return [call, { Reason: item.reason, [item.undoes ? "The undo’s key" : "Key"]: item.key && h("code", { class: "key" }, item.key) }];
}

/** @param {InboxItem} item @param {string} sequel @param {() => void} settled */
function card(item, sequel, settled) {
  /** @param {string} path @param {object} body @param {string} outcome */
  async function record(path, body, outcome) {
    await post(`run/${path}`, { run_id: item.run_id }, { step: item.step, ...body });
    announce(h("strong", {}, `Step ${item.step} of ${item.run_id} is recorded as ${outcome}. `), sequel);
    settled();
  }
  /** @type {Action} */
  const cancel = {
    label: "Cancel run…", confirm: "Cancel the run", risky: true,
    consequence: "The run ends for good, and leaves the inbox. Belay cannot say which writes it has made, so look in the services’ own records.",
    send: () => post("run/cancel", { run_id: item.run_id }, {}).then(settled),
  };
  const cancellable = item.kind === "unreadable" && !isFinal(item.status);
  const place = h("a", { class: "id", href: href("runs", { id: item.run_id, step: item.step }) }, item.run_id);
  return h("article", { class: "decision" },
    h("header", {},
      badge(item.kind),
      h("h2", {}, ...titleOf(item)),
      h("span", { class: "where" }, place, item.step && ` · step ${item.step}`, item.scope && ` · scope ${item.scope}`,
        endOf(item) ? ` · run ${item.status}` : item.undoing && " · being undone", item.updated && ` · ${date(instant(item.updated))}`)),
    h("div", { class: "evidence" }, ...evidenceOf(item).map((column) => facts("stacked", column))),
    item.step && h("footer", {}, actionBar(choicesFor(item, record)), h("p", { class: "sequel" }, sequel)),
    cancellable && h("footer", {}, actionBar([cancel])));
}
