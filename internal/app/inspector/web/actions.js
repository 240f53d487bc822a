// Buttons that change something. Each opens a form that says what will happen, and only that form sends.

import { APIError } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} consequence what confirming does
 * @property {string} confirm the label of the button that does it
 * @property {boolean} [risky]
 * @property {{label: string, required: boolean}} [field] text to ask for
 * @property {(text: string) => Promise<void>} send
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

/** @param {Action} action @param {() => void} close */
function confirmation({ label, consequence, confirm, risky, field, send }, close) {
  const id = `consequence-${++forms}`;
  const input = h("textarea", { rows: 2, required: field?.required, spellcheck: "false", "aria-describedby": id });
  const back = h("button", { type: "button", onclick: close, "aria-describedby": id }, "Back");
  const submit = h("button", { type: "submit", class: risky ? "danger" : "primary" }, confirm);
  const problem = h("p", { class: "problem", role: "alert" });
  // Back comes first and takes the focus, so that a second click or Enter decides nothing.
  const form = h("form", { class: risky ? "confirm risky" : "confirm", "aria-label": label },
    h("p", { id }, consequence), field && h("label", {}, field.label, input), problem, h("div", { class: "buttons" }, back, submit));

  form.addEventListener("keydown", (event) => event.key === "Escape" && close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    try {
      await send(input.value);
    } catch (error) {
      const unanswered = error instanceof APIError && error.status === 0;
      const advice = unanswered ? " The action may have been recorded all the same: look at the run before you repeat it." : "";
      fill(problem, sentence(/** @type {Error} */ (error).message), advice);
      submit.ariaDisabled = null;
    }
  });
  return { form, first: field ? input : back };
}
