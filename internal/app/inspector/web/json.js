// A run as belay show --json prints it.

import { href } from "./address.js";
import { request } from "./api.js";
import { fill, h } from "./dom.js";
import { poll } from "./poll.js";
import { alarm, block, heading } from "./widgets.js";

/** @type {import("./types.js").Page} */
export function jsonPage(main, { signal, parameters: { id = "" } }) {
  const { element, report } = alarm();
  const body = h("div", { class: "json" }, h("p", { class: "loading" }, "Loading…"));
  const links = h("div", { class: "buttons" }, h("a", { class: "button", href: href("runs", { id }) }, "Waterfall"));
  fill(main, h("div", { class: "title" }, heading(id, "id"), links), element, body);

  poll(signal, 3000, async (round) => {
    const file = await (await request("run", { run_id: id }, { signal: round })).blob();
    fill(body, block(await file.text(), 200_000));
    const url = URL.createObjectURL(file);
    signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    links.append(h("a", { class: "button", href: url, download: `${id.replace(/[^\w-]/g, "_")}.json` }, "Download"));
    return "done";
  }, report);
}
