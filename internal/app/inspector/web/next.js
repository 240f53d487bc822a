// A run's next step. The server words it, as it does for belay show.

import { h } from "./dom.js";

/** @import { Next } from "./types.js" */

/** @param {Next} next */
export function nextStep({ automatic, why, text, command }) {
  if (automatic) return h("p", { class: "next dim" }, "Once it can go on, the run is continued by this server.");
  return h("p", { class: "next" }, why && h("strong", {}, `${why} `), text, command && " ", command && h("code", { class: "command" }, command));
}

/** Says what follows a decision on a call. @param {{status: string, next?: Next}} run */
export function sequelOf({ status, next }) {
  if (status === "cancelled") return h("p", { class: "next dim" }, "The run was cancelled and stays so. A decision only puts the record right.");
  if (status === "succeeded") return h("p", { class: "next dim" }, "The run has succeeded. A decision only puts the record right.");
  return next && nextStep(next);
}
