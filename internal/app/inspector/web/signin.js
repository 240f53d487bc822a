// The form for a server that has a token.

import { fill, h } from "./dom.js";
import { heading } from "./widgets.js";

/** @param {HTMLElement} main @param {string} problem with the last token @param {(token: string) => void} use */
export function signInPage(main, problem, use) {
  // The field has no name, so that no submission of the form could put it in a URL.
  const input = h("input", {
    id: "token", type: "password", required: true, autocomplete: "current-password", pattern: "\\s*[!-~]{1,1024}\\s*",
    title: "A token is ASCII, without spaces.",
  });
  fill(main, h("form", { class: "panel sign-in", onsubmit: (event) => { event.preventDefault(); use(input.value.trim()); } },
    heading("Sign in"),
    h("p", { class: "dim" }, "Give your own token, or the one that this server has from ", h("code", {}, "BELAY_TOKEN"), " or ", h("code", {}, "--token-file"),
      ". It is kept until you close this tab."),
    h("label", {}, "Token", input),
    h("p", { class: "problem", role: "alert" }, problem),
    h("button", { type: "submit", class: "primary" }, "Sign in")));
  input.focus();
}
