// The decisions that a person can make about a call, each in the words of what it does there.

import { TypedJSON } from "./api.js";
import { indent } from "./format.js";
import { isFinal } from "./words.js";

/** @import { Action } from "./actions.js" */
/** @import { InboxItem } from "./types.js" */
/** @typedef {(path: string, body: object, outcome: string) => Promise<void>} Recorder */

/** @param {InboxItem} item @param {Recorder} record @returns {Action[]} */
export function choicesFor(item, record) {
  if (item.undoes) return forUndo(item, record);
  if (item.undoing) return beforeUndo(item, record);
  return item.kind === "question" ? forQuestion(item, record) : forCall(item, record);
}

/** @param {InboxItem} item */
const readerOf = ({ door }) => (door === "flow" ? "the flow" : "the model");

/** @param {InboxItem} item @param {Recorder} record @returns {Action[]} */
function forCall(item, record) {
  const { kind, tool, status, attempts, has_run, editable } = item;
  const call = tool ? `This call to ${tool}` : "This request to the model";
  const reader = readerOf(item);
  /** @param {string} label @param {string} consequence @returns {Action} */
  const done = (label, consequence) => ({
    label, consequence, confirm: "Record as done", fields: [{ label: tool ? `Its result, which ${reader} is given` : "What the tools did, which the model is told", required: true }],
    send: (text) => record("resolve", { done: text }, "done"),
  });
  /** @param {string} label @returns {Action} */
  const deny = (label) => ({
    label, consequence: `${call} is not sent, and ${reader} is told that it was denied.`, confirm: "Deny the call",
    fields: [{ label: `A reason for ${reader} (optional)`, required: false }], send: (reason) => record("deny", { reason }, "denied"),
  });
  const notRun = () => record("resolve", { not_run: true, attempts }, "not run");
  /** @type {Action} */
  const edit = {
    label: "Edit and approve…", confirm: "Approve these arguments",
    consequence: `${call} will be sent with the arguments below, in place of those above. If they do not fit the tool, the run asks again and says why.`,
    fields: [{ label: "Arguments, as JSON", required: true, value: indent(item.arguments ?? "") }],
    send: (text) => record("approve", { arguments: new TypedJSON(text) }, "approved with other arguments"),
  };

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
      }, ...(editable ? [edit] : []), deny("Deny…")];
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

/** @param {InboxItem} item @param {Recorder} record @returns {Action[]} */
function forQuestion(item, record) {
  return [{
    label: "Answer…", consequence: "The run goes on with your answer.", confirm: "Send the answer",
    fields: [{ label: item.schema ? "Your answer, as JSON that fits the schema" : "Your answer", required: true }],
    send: (answer) => record("answer", { answer }, "answered"),
  }, {
    label: "Decline…", consequence: `The question gets no answer, and ${readerOf(item)} is told that it was declined.`, confirm: "Decline to answer",
    fields: [{ label: "A reason (optional)", required: false }], send: (reason) => record("deny", { reason }, "declined"),
  }];
}

/** A write in doubt holds up the undoing of its run, and is never sent again. @param {InboxItem} item @param {Recorder} record @returns {Action[]} */
function beforeUndo({ attempts }, record) {
  return [{
    label: "It ran…", consequence: "The call is recorded as done. Undoing the run then takes it back like its other writes.", confirm: "Record as done",
    fields: [{ label: "Its result, as the service gave it. Its undo may need a value from it, such as a receipt", required: true }],
    send: (done) => record("resolve", { done }, "done"),
  }, {
    label: "It did not run…", confirm: "Record as not run", risky: true, send: () => record("resolve", { not_run: true, attempts }, "not run"),
    consequence: "The call is recorded as having had no effect. It is neither sent again nor undone, so if it did run, it stands. Look in the service’s own records first.",
  }];
}

/** @param {InboxItem} item @param {Recorder} record @returns {Action[]} */
function forUndo({ kind, tool, status, attempts }, record) {
  const call = `The call to ${tool}`;
  /** @param {string} label @returns {Action} */
  const done = (label) => ({
    label, consequence: `${call} is recorded as undone, and nothing is sent for it. If it holds a once_by value, that is free again.`, confirm: "Record as undone",
    fields: [{ label: "How it was undone, for the record", required: true }], send: (text) => record("resolve", { done: text }, "undone"),
  });
  const send = () => record("resolve", { not_run: true, attempts }, "not undone yet");
  if (kind === "unknown") {
    const sequel = isFinal(status) ? "Nothing is sent unless the run is undone once more." : "The undo will be sent again, with the same key.";
    return [done("It was undone…"), {
      label: "It was not undone…", confirm: isFinal(status) ? "Record as not undone" : "Send the undo again", risky: true, send,
      consequence: `${sequel} If it did run, its effect, such as a refund, can happen twice. Look in the service’s own records first.`,
    }];
  }
  /** @type {Action} */
  const retry = {
    label: "Send the undo…", confirm: "Send the undo", send,
    consequence: "The undo gets a new round of attempts, despite the reason above. If there is still no undo that can be sent, the run pauses here again.",
  };
  // An undo that is a function of the run's program can be sent only by that program.
  return [done("Undone by hand…"), ...(kind === "program" ? [] : [retry]), {
    label: "Leave it standing…", confirm: "Leave the write", consequence: `${call} is not taken back, and is listed as standing. Earlier writes are still undone.`,
    fields: [{ label: "A reason, for the record (optional)", required: false }], send: (reason) => record("deny", { reason }, "left standing"),
  }];
}
