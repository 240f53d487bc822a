// Buttons that change something. Each opens a form that says what will happen, and only that form sends.

import { APIError } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";

/**
 * @typedef {{label: string, required: boolean, value?: string, oneLine?: boolean}} Field
 * @typedef {object} Action
 * @property {string} label
 * @property {string} consequence what confirming does
 * @property {string} confirm the label of the button that does it
 * @property {boolean} [risky]
 * @property {boolean} [repeatable] the form closes once it is sent, since the action is still on offer
 * @property {Field[]} [fields] texts to ask for
 * @property {() => Promise<HTMLElement>} [preview] what must have been shown before the action can be confirmed
 * @property {(...texts: string[]) => Promise<void>} send
 */

/** @param {Action[]} actions */
export function actionBar(actions) {
  const bar = h("div", { class: "actions" });
  const buttons = actions.map((action, i) => h("button", { type: "button", onclick: () => open(i) }, action.label));
  /** @param {number} i @returns {void} */
  function open(i) {
    const { form, first } = confirmation(actions[i], () => {
      fill(bar, ...buttons);
      buttons[i].focus();
    });
    fill(bar, form);
    first.focus();
  }
  fill(bar, ...buttons);
  return bar;
}

let forms = 0;

/** @param {Field} field @param {string} describedBy */
function inputFor({ required, value = "", oneLine }, describedBy) {
  const attributes = { required, spellcheck: "false", autocapitalize: "off", "aria-describedby": describedBy };
  const input = oneLine ? h("input", attributes) : h("textarea", { ...attributes, rows: Math.min(12, Math.max(2, value.split("\n").length)) });
  input.value = value;
  return input;
}

/** @param {Action} action @param {() => void} close */
function confirmation({ label, consequence, confirm, risky, repeatable, fields = [], preview, send }, close) {
  const id = `consequence-${++forms}`;
  const inputs = fields.map((field) => inputFor(field, id));
  const shown = preview && h("div", { "aria-live": "polite" }, h("p", { class: "dim" }, "Loading…"));
  const back = h("button", { type: "button", onclick: close, "aria-describedby": id }, "Back");
  const submit = h("button", { type: "submit", class: risky ? "danger" : "primary", disabled: Boolean(preview) }, confirm);
  const problem = h("p", { class: "problem", role: "alert" });
  // Back comes first and takes the focus, so that a second click or Enter decides nothing.
  const form = h("form", { class: risky ? "confirm risky" : "confirm", "aria-label": label },
    h("p", { id }, consequence), shown, ...fields.map((field, i) => h("label", {}, field.label, inputs[i])), problem, h("div", { class: "buttons" }, back, submit));
  if (shown) {
    preview().then((element) => {
      fill(shown, element);
      submit.disabled = false;
    }, (error) => {
      shown.remove();
      fill(problem, sentence(error.message));
    });
  }

  form.addEventListener("keydown", (event) => event.key === "Escape" && close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    try {
      await send(...inputs.map((input) => input.value));
      if (repeatable) close();
    } catch (error) {
      const unanswered = error instanceof APIError && error.status === 0;
      const advice = unanswered ? " The action may have been recorded all the same: look at the run before you repeat it." : "";
      fill(problem, sentence(/** @type {Error} */ (error).message), advice);
      submit.ariaDisabled = null;
    }
  });
  return { form, first: preview ? back : inputs[0] ?? back };
}
