// Small parts that several pages use.

import { APIError } from "./api.js";
import { byID, fill, h, visible } from "./dom.js";
import { indent, number, sentence } from "./format.js";
import { toneOf } from "./words.js";

/** @import { Child } from "./dom.js" */

/** A page's heading, which also names the tab. @param {string} text @param {string} [style] */
export function heading(text, style) {
  document.title = `${visible(text)} · Belay`;
  return h("h1", { tabindex: -1, class: style }, text);
}

/** @param {string} term @param {import("./types.js").Tone} [tone] */
export const badge = (term, tone = toneOf(term)) => h("span", { class: `badge ${tone}` }, term);

/** @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...advice));

/** A list of names and values, without the empty ones. @param {string} style @param {Record<string, Child>} values */
export function facts(style, values) {
  const pairs = Object.entries(values).filter(([, value]) => value);
  return h("dl", { class: style }, ...pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/** Text from a model or a tool, with a button for what is past the limit. @param {string} raw */
export function block(raw, limit = 4000) {
  const text = indent(raw);
  const pre = h("pre", {}, text.slice(0, limit));
  if (text.length <= limit) return pre;
  const more = h("button", { type: "button", class: "quiet" }, `Show all ${number(text.length)} characters`);
  more.addEventListener("click", () => {
    fill(pre, text);
    pre.tabIndex = -1;
    pre.focus({ preventScroll: true });
    more.remove();
  });
  return h("div", {}, pre, more);
}

/**
 * Why a run has stopped. A failure has a part for each route that was tried, and each part says what happened
 * before it quotes the service.
 * @param {string} reason
 */
export function reasonOf(reason) {
  const parts = reason.split(";\n").map((part) => {
    const [, lead = part, rest] = /^(.{1,200}?): (.+)$/s.exec(part) ?? [];
    return h("li", {}, h("strong", {}, sentence(lead)), rest && block(rest, 400));
  });
  return h("ul", { class: "reason" }, ...parts);
}

/** @param {string} label @param {Record<string, string>} columns names, with their classes @param {HTMLElement} body */
export function table(label, columns, body) {
  const names = Object.entries(columns).map(([name, style]) => h("th", { scope: "col", class: style }, name));
  return h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, ...names)), body);
}

/** A place for the reason why a page is not up to date. */
export function alarm() {
  const element = h("div", { class: "alarm", role: "alert" });
  /** @param {Error} [error] */
  const report = (error) => {
    const final = error instanceof APIError && error.status === 400;
    const text = error ? `${sentence(error.message).replace(/\.?$/, ".")}${final ? "" : " This page keeps trying."}` : "";
    if (element.textContent !== visible(text)) fill(element, text && h("p", {}, text));
  };
  return { element, report };
}

let newsTimer = 0;

/** Says for a while what an action has done. @param {...Child} text */
export function announce(...text) {
  clearTimeout(newsTimer);
  fill(byID("news"), h("p", {}, ...text));
  newsTimer = setTimeout(() => fill(byID("news")), 12_000);
}
