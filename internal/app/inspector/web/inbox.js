// The inbox: every call and run that waits for a person, and their count in the top bar.

import { href } from "./address.js";
import { get } from "./api.js";
import { decisionEntry } from "./decision.js";
import { byID, fill, h, sync } from "./dom.js";
import { amender } from "./place.js";
import { poll } from "./poll.js";
import { alarm, empty, heading } from "./widgets.js";
import { isLive } from "./words.js";

/** @import { InboxItem, Page } from "./types.js" */

// A run that has ended can still hold a write in doubt.
const statuses = ["paused", "running", "failed", "cancelled", "succeeded"];

/**
 * Reads some pages of each status, and updates the count.
 * @param {number} pages @param {AbortSignal} [signal]
 */
export async function readInbox(pages, signal) {
  /** @type {InboxItem[]} */
  const items = [];
  /** @type {string[]} */
  const unfinished = [];
  for (const status of statuses) {
    let cursor = "";
    for (let n = 0; n === 0 || (cursor && n < pages); n++) {
      /** @type {{pending: InboxItem[], next?: string}} */
      const page = await get("inbox", { status, cursor, limit: "200" }, signal);
      items.push(...page.pending);
      cursor = page.next ?? "";
    }
    if (cursor) unfinished.push(status);
  }
  fill(byID("inbox-count"), items.length > 0 && `${items.length}${unfinished.some((status) => isLive({ status })) ? "+" : ""}`);
  // A run that changed its status meanwhile was seen twice.
  return { items: [...new Map(items.map((item) => [`${item.step} ${item.run_id}`, item])).values()], unfinished };
}

/** @type {Page} */
export function inboxPage(main, { signal, ownAgent, parameters }) {
  const { element, report } = alarm();
  const list = h("div", { class: "decisions" }, h("p", { class: "loading" }, "Loading…"));
  const unread = h("span");
  const amend = amender();
  let pages = Math.max(1, Number(parameters.pages) || 1);
  const further = h("p", { class: "pager", hidden: true }, unread,
    h("button", { type: "button", onclick: () => { amend({ pages: `${++pages}` }); refresh(); } }, "Look further back"));
  fill(main, h("div", { class: "title" }, heading("Inbox"), h("p", {}, "Calls and runs that wait for a person.")), element, list, further);

  const refresh = poll(signal, 3000, async (round) => {
    const { items, unfinished } = await readInbox(pages, round);
    const nothing = () => empty(unfinished.length ? "Nothing waits in the newest runs" : "Nothing waits for a person",
      "Unknown outcomes, approvals, questions, escalations and stalled runs appear here. Runs that only wait for a time or a signal are among the ",
      h("a", { href: href("runs", { status: "paused" }) }, "paused runs"), ", and those that have tries left among the ",
      h("a", { href: href("runs", { status: "failed" }) }, "failed runs"), ".");
    sync(list, items.length ? items.map((item) => decisionEntry(item, ownAgent, refresh)) : [{ key: "none", version: unfinished.length, make: nothing }]);
    further.hidden = unfinished.length === 0;
    fill(unread, `Older ${unfinished.join(" and ")} runs have not been looked at.`);
  }, report);
}
