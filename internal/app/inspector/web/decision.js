// The card for a call that waits for a person, in the inbox and on its run's page.

import { actionBar } from "./actions.js";
import { href } from "./address.js";
import { post } from "./api.js";
import { h } from "./dom.js";
import { date, instant } from "./format.js";
import { announce, badge, block, facts } from "./widgets.js";
import { whatContinues } from "./words.js";

/** @import { Action } from "./actions.js" */
/** @import { InboxItem } from "./types.js" */

/** @type {Record<string, string>} */
const needs = { unknown: "may or may not have run", approval: "needs approval", escalated: "has no route left", unreadable: "This run cannot be read" };

/** Says what the card is about. @param {InboxItem} item */
function titleOf({ kind, tool, has_run }) {
  if (kind === "unknown" && !tool) return ["The model’s provider may or may not have run its own tools"];
  return [h("code", {}, tool), ` ${has_run ? "has run, but the flow did not replay it" : needs[kind] ?? ""}`];
}

/**
 * A card shows no difference between running and paused, so that a form stays open while the run's other calls end.
 * @param {InboxItem} item
 */
const endOf = ({ status }) => status !== "running" && status !== "paused" && status;

/** @param {string} status */
const isFinal = (status) => status === "cancelled" || status === "succeeded";

/**
 * Returns the card's entry in a list. A call that was sent again meanwhile gets a fresh card, so that an answer
 * about the earlier sending is not taken for this one.
 * @param {InboxItem} item @param {string} ownAgent @param {() => void} settled
 * @returns {import("./dom.js").Entry}
 */
export function decisionEntry(item, ownAgent, settled) {
  return {
    key: JSON.stringify([item.run_id, item.step]),
    version: [item.kind, endOf(item), item.attempts].join(),
    make: () => card(item, whatContinues(item, ownAgent), settled),
  };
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
      h("span", { class: "where" }, place, item.step && ` · step ${item.step}`, endOf(item) && ` · run ${item.status}`,
        item.updated && ` · ${date(instant(item.updated))}`)),
    h("div", { class: "evidence" },
      // A person decides on the arguments, so they are never cut.
      facts("stacked", { Arguments: item.arguments && block(item.arguments, Infinity) }),
      facts("stacked", { Reason: item.reason, Key: item.key && h("code", { class: "key" }, item.key) })),
    item.step && h("footer", {}, actionBar(actionsFor(item, record)), h("p", { class: "sequel" }, sequel)),
    cancellable && h("footer", {}, actionBar([cancel])));
}

/**
 * @param {InboxItem} item @param {(path: string, body: object, outcome: string) => Promise<void>} record
 * @returns {Action[]}
 */
function actionsFor({ kind, tool, door, status, attempts, has_run }, record) {
  const call = tool ? `This call to ${tool}` : "This request to the model";
  const reader = door === "flow" ? "the flow" : "the model";
  /** @param {string} label @param {string} consequence @returns {Action} */
  const done = (label, consequence) => ({
    label, consequence, confirm: "Record as done", field: { label: tool ? `Its result, which ${reader} is given` : "What the tools did, which the model is told", required: true },
    send: (text) => record("resolve", { done: text }, "done"),
  });
  /** @param {string} label @returns {Action} */
  const deny = (label) => ({
    label, consequence: `${call} is not sent, and ${reader} is told that it was denied.`, confirm: "Deny the call",
    field: { label: `A reason for ${reader} (optional)`, required: false }, send: (reason) => record("deny", { reason }, "denied"),
  });
  const notRun = () => record("resolve", { not_run: true, attempts }, "not run");

  if (has_run) {
    return [{
      label: "Let the run end…", confirm: "Record as done", send: () => record("resolve", { done: "accepted" }, "done"),
      consequence: `${call} stands, and the flow may end without taking account of it. If the flow should use its result, restore the code that made this step instead.`,
    }];
  }
  switch (kind) {
    case "approval":
      return [{
        label: "Approve…", consequence: `${call} will be sent with these arguments when the run goes on.`,
        confirm: "Approve the call", send: () => record("approve", {}, "approved"),
      }, deny("Deny…")];
    case "escalated":
      return [{
        label: "Try again…", consequence: `${call} gets a new round of attempts, with the same arguments and key.`,
        confirm: "Try the call again", send: notRun,
      }, done("Done another way…", `${call} is recorded as done, and is not sent.`), deny("Give up…")];
    case "unknown":
      return [done("It ran…", `${call} is recorded as done, and is not sent again.`), {
        label: "It did not run…", risky: true, send: notRun,
        ...(isFinal(status) ? {
          consequence: `${call} is recorded as having had no effect. This run sends nothing more, but another run may then make the same call. Look in the service’s own records first.`,
          confirm: "Record as not run",
        } : {
          consequence: `${call} will be sent again${tool ? ", with the same arguments and key," : ""} when the run goes on. If it did run, or is still on its way, its effect, such as a payment, can happen twice. Look in the service’s own records first.`,
          confirm: "It did not run: send it again",
        }),
      }];
  }
  return [];
}
