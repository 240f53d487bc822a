// Buttons that change something. Each opens a form that says what will happen, and only that form sends.
// The form is a dialog outside the live page, so that nothing which happens to a run can move it or take it away.

import { APIError, mayDecide } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { announce } from "./widgets.js";

/**
 * @typedef {{label: string, required: boolean, value?: string, oneLine?: boolean}} Field
 * @typedef {object} Action
 * @property {string} label
 * @property {string} consequence what confirming does
 * @property {string} confirm the label of the button that does it
 * @property {boolean} [risky]
 * @property {Field[]} [fields] texts to ask for
 * @property {() => Promise<HTMLElement>} [preview] what must have been shown before the action can be confirmed
 * @property {(...texts: string[]) => Promise<void>} send
 */

/** @type {WeakMap<Action, string[]>} what was typed into forms that were closed unsent */
const drafts = new WeakMap();

/** @param {Action[]} actions @param {() => HTMLElement} subject makes the head of a form, which says what it is about */
export function actionBar(actions, subject) {
  const buttons = actions.map((action) => {
    const button = h("button", { type: "button", "aria-haspopup": "dialog" }, action.label);
    button.addEventListener("click", async () => {
      if (button.ariaDisabled) return;
      button.ariaDisabled = "true";
      // The form waits for its preview, which would otherwise push its buttons down.
      const preview = await action.preview?.().catch((/** @type {Error} */ error) => error);
      button.ariaDisabled = null;
      if (!document.querySelector("dialog[open]")) confirmation(action, subject(), preview);
    });
    return button;
  });
  return h("div", { class: "actions" }, ...(mayDecide() ? buttons : []));
}

/** Closes the form that is open, if one is. */
export const closeForm = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/** @param {Field} field @param {string} [draft] */
function inputFor({ required, value = "", oneLine }, draft = value) {
  const attributes = { required, spellcheck: "false", autocapitalize: "off", "aria-describedby": "consequence" };
  const input = oneLine ? h("input", attributes) : h("textarea", { ...attributes, rows: Math.min(12, Math.max(2, draft.split("\n").length)) });
  input.value = draft;
  return input;
}

/** Says what has become of an action that has failed. Only a refusal proves that it was not carried out. @param {Error} error */
function explain(error) {
  const unsure = error instanceof APIError && (error.status === 0 || error.status >= 500);
  return [
    h("strong", {}, unsure ? "No answer. " : "Not done. "), sentence(error.message).replace(/\.?$/, "."),
    unsure && " The action may have been recorded all the same: look at the run before you repeat it.",
  ];
}

/** @param {Action} action @param {HTMLElement} subject @param {HTMLElement | Error} [preview] */
function confirmation(action, subject, preview) {
  const { label, consequence, confirm, risky, fields = [], send } = action;
  const inputs = fields.map((field, i) => inputFor(field, drafts.get(action)?.[i]));
  const dialog = h("dialog", { "aria-label": label });
  const unplanned = preview instanceof Error;
  const back = h("button", { type: "button", onclick: () => dialog.close(), "aria-describedby": "consequence" }, "Back");
  const submit = h("button", { type: "submit", class: risky ? "danger" : "primary", disabled: unplanned }, confirm);
  const problem = h("p", { class: "problem", role: "alert" }, unplanned && sentence(preview.message));
  // Back comes first and takes the focus, so that a second Enter decides nothing. A problem comes last, and so moves nothing.
  const form = h("form", { class: risky ? "confirm risky" : "confirm" },
    h("p", { id: "consequence" }, consequence), !unplanned && preview, ...fields.map((field, i) => h("label", {}, field.label, inputs[i])),
    h("div", { class: "buttons" }, back, submit), problem);
  fill(dialog, subject, form);

  // The second click of a double click may land on the form that the first has opened.
  submit.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener("input", () => drafts.set(action, inputs.map((input) => input.value)));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    try {
      const blank = inputs.find((input) => input.required && !input.value.trim());
      blank?.focus();
      if (blank) throw new Error("White space alone says nothing. Fill in the field");
      await send(...inputs.map((input) => input.value));
      drafts.delete(action);
      dialog.close();
    } catch (error) {
      submit.ariaDisabled = null;
      fill(problem, ...explain(/** @type {Error} */ (error)));
      problem.scrollIntoView({ block: "nearest" });
      if (!dialog.open) announce(...explain(/** @type {Error} */ (error)));
    }
  });
  dialog.addEventListener("close", () => {
    dialog.remove();
    if (document.activeElement === document.body) document.querySelector("h1")?.focus({ preventScroll: true }); // Its button is gone.
  });
  document.body.append(dialog);
  dialog.showModal();
  (preview ? back : inputs[0] ?? back).focus();
}
