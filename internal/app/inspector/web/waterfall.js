// The waterfall: a tree of rows that the keyboard can walk. Only the rows in view are in the document.

import { now } from "./api.js";
import { detailOf } from "./detail.js";
import { fill, h, sync } from "./dom.js";
import { duration, number, plural } from "./format.js";
import { drawBars, place, rowElement } from "./row.js";
import { beginningOf, interleave, rowsOf } from "./rows.js";
import { scaleOf, ticksOf } from "./scale.js";
import { empty } from "./widgets.js";

/** @import { History, MarkRow, Row, StepRow } from "./rows.js" */

// Past this many steps, a run starts out folded, and zoomed to the rows in view.
const longRun = 100;
const spareRows = 8;
// The room for the label of a tick, in ems.
const tickEms = 5.5;

/**
 * @param {AbortSignal} signal
 * @param {import("./address.js").Query} place the step to select, and the filters
 * @param {(place: import("./address.js").Query) => void} onMove is told when the reader has settled on another
 * @param {(step: import("./types.js").Step) => HTMLElement} actionsAt makes the buttons for a step, if the run can be rewound
 */
export function waterfall(signal, { step: chosen, find, trouble }, onMove, actionsAt) {
  const search = h("input", { id: "find", type: "search", value: find, placeholder: "Find in steps", "aria-label": "Find in steps", oninput: refilter });
  const troubleOnly = h("input", { id: "trouble", type: "checkbox", checked: Boolean(trouble), onchange: refilter });
  const zoom = h("input", { id: "zoom", type: "checkbox", onchange: paint });
  const [count, axis, guides] = [h("span", { class: "dim" }), h("span", { class: "track" }), h("span", { class: "track" })];
  const [canvas, detail, nothing] = [h("div", { class: "rows" }), h("aside", { class: "panel detail", "aria-label": "The selected row" }), h("div")];
  const tree = h("div", { class: "tree", role: "tree", tabindex: 0, "aria-label": "Steps", onscroll: paint }, canvas);
  const element = h("section", { class: "waterfall" },
    h("div", { class: "panel chart" },
      h("div", { class: "toolbar" }, search, h("label", {}, troubleOnly, "Trouble only"), h("label", {}, zoom, "Zoom to rows in view"), count),
      h("div", { class: "row axis", "aria-hidden": "true" }, h("span", { class: "label" }, "Step"), h("span", { class: "outcome" }, "Outcome"), axis, h("span", { class: "took" }, "Took")),
      h("div", { class: "plot" }, h("div", { class: "row guides", "aria-hidden": "true" }, guides), tree), nothing, legend()),
    detail);

  /** @type {History | undefined} */
  let history;
  /** @type {{steps: StepRow[], marks: MarkRow[]}} */
  let all = { steps: [], marks: [] };
  /** @type {Row[]} */
  let rows = [];
  /** @type {Map<string, boolean>} the steps that the reader has folded or unfolded */
  const folds = new Map();
  // Until the reader has picked a row, the selection follows the latest trouble.
  let [long, picked, choosing] = [false, false, 0];
  let [lastHeight, lastTop] = [0, 0];

  /** @param {StepRow} row */
  const unfolded = (row) => row.attempts.length > 0 && (folds.get(row.key) ?? (row.troubled && (!long || troubleOnly.checked)));
  const rowHeight = () => parseFloat(getComputedStyle(tree).getPropertyValue("--row"));

  /** @param {History} next */
  function show(next) {
    const first = !history;
    history = { ...next, created: beginningOf(next) };
    all = rowsOf(next);
    if (first) zoom.checked = long = all.steps.length > longRun;
    const following = !first && tree.scrollTop > 0 && tree.scrollTop + tree.clientHeight >= tree.scrollHeight - 2;
    if (first) picked = all.steps.some((row) => row.key === chosen);
    if (!picked) chosen = (all.steps.findLast((row) => row.troubled) ?? all.steps[0])?.key;
    list();
    if (first) reveal(rows.findIndex((row) => row.key === chosen), tree.clientHeight / 3);
    else if (following) tree.scrollTop = tree.scrollHeight;
  }

  function refilter() {
    tree.scrollTop = 0;
    list();
    noteMove();
  }

  function noteMove() {
    clearTimeout(choosing);
    choosing = setTimeout(() => {
      const row = picked ? rows.find(({ key }) => key === chosen) : undefined;
      if (!signal.aborted) onMove({ find: search.value, trouble: troubleOnly.checked ? "only" : "", ...(row && row.kind !== "mark" && { step: row.step.step }) });
    }, 300);
  }

  /** Lists the rows that the filters and folds leave. */
  function list() {
    const wanted = search.value.toLowerCase();
    /** @param {(string | undefined)[]} texts */
    const found = (texts) => texts.some((text) => text?.toLowerCase().includes(wanted));
    const steps = all.steps.filter(({ step, troubled }) => (troubled || !troubleOnly.checked) && (!wanted
      || found([step.step, step.tool, step.status, step.key, step.arguments, step.text, ...step.attempts.flatMap((a) => [a.class, a.rule, a.message, a.route])])));
    rows = interleave(steps, all.marks.filter(({ name, text, mark }) => found([name, text, mark.source])), unfolded);
    canvas.style.setProperty("--rows", `${rows.length}`);
    fill(count, steps.length < all.steps.length && `${number(steps.length)} of `, plural(all.steps.length, "step"));
    fill(nothing, rows.length === 0 && (all.steps.length ? empty("No steps match") : empty("No steps yet", "A step appears once its first attempt is in the journal.")));
    paint();
  }

  function paint() {
    if (!history || !element.isConnected) return;
    const [height, time] = [rowHeight(), now()];
    if (height !== lastHeight) tree.scrollTop = lastTop * height; // The window's width has changed the rows.
    [lastHeight, lastTop] = [height, tree.scrollTop / height];
    const [top, bottom] = [Math.floor(tree.scrollTop / height), Math.ceil((tree.scrollTop + tree.clientHeight) / height)];
    const spans = (zoom.checked ? rows.slice(top, bottom) : [...all.steps, ...all.marks]).flatMap((row) => row.spans);
    if (!zoom.checked) spans.push({ from: history.created, to: history.live ? Infinity : history.created, kind: "idle" });
    const scale = scaleOf(spans, time);

    const selected = rows.findIndex((row) => row.key === chosen);
    const drawn = rows.flatMap((_, i) => (i === selected || (i >= top - spareRows && i < bottom + spareRows) ? [i] : []));
    /** @param {Row} row */
    const source = (row) => (row.kind === "mark" ? row.mark : row.step);
    sync(canvas, drawn.map((i) => ({ key: rows[i].key, version: source(rows[i]), make: () => rowElement(rows[i]) }))).forEach((child, n) => {
      const row = rows[drawn[n]];
      child.style.setProperty("--index", `${drawn[n]}`);
      child.ariaSelected = `${drawn[n] === selected}`;
      child.ariaExpanded = row.kind === "step" && row.attempts.length > 0 ? `${unfolded(row)}` : null;
      drawBars(child, row, scale, time);
    });
    tree.setAttribute("aria-activedescendant", selected < 0 ? "" : `row-${chosen}`);
    drawAxis(scale, history.created);
    const [row, { rewindable }] = [rows[selected], history];
    const describe = () => detailOf(row, all.marks, rewindable && row.kind === "step" && actionsAt(row.step));
    sync(detail, [row ? { key: `${row.key} ${rewindable}`, version: source(row), make: describe } : { key: "", make: () => h("p", { class: "dim" }, "Select a row to see its details.") }]);
  }

  /** @param {import("./scale.js").Scale} scale @param {number} began */
  function drawAxis(scale, began) {
    element.style.setProperty("--scrollbar", `${tree.offsetWidth - tree.clientWidth}px`);
    const tickPixels = tickEms * parseFloat(getComputedStyle(axis).fontSize);
    const ticks = ticksOf(scale, began, tickPixels / Math.max(axis.clientWidth, tickPixels));
    const gaps = scale.pieces.filter((piece) => piece.squeezed && piece.right - piece.left > 0.005);
    fill(axis, ...ticks.map(({ at, text }) => place(h("span", { class: "tick" }, text), at)),
      ...gaps.map((gap) => place(h("span", { class: "gap", title: `${duration(gap.to - gap.from)}, squeezed` }, duration(gap.to - gap.from)), gap.left, gap.right)));
    fill(guides, ...ticks.map(({ at }) => place(h("span", { class: "tick" }), at)), ...gaps.map((gap) => place(h("span", { class: "gap" }), gap.left, gap.right)));
  }

  /** Scrolls no further than it takes to show a row. @param {number} index @param {number} margin in pixels */
  function reveal(index, margin = 0) {
    const top = index * rowHeight();
    tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + rowHeight() + margin - tree.clientHeight));
    paint();
  }

  /** @param {number} index */
  function select(index) {
    index = Math.max(0, Math.min(index, rows.length - 1));
    const row = rows[index];
    if (!row) return;
    [chosen, picked] = [row.key, true];
    reveal(index);
    noteMove();
  }

  /** @param {Row | undefined} row @param {boolean} [open] */
  function fold(row, open) {
    if (row?.kind !== "step") return;
    folds.set(row.key, open ?? !unfolded(row));
    list();
  }

  tree.addEventListener("click", (event) => {
    const target = /** @type {Element} */ (event.target);
    const index = rows.findIndex((row) => row.key === target.closest(".row")?.getAttribute("data-key"));
    if (index < 0) return;
    const folding = rows[index].key === chosen || target.matches(".twisty");
    select(index);
    if (folding) fold(rows[index]);
    else if (detail.offsetTop > tree.offsetHeight + element.offsetTop) detail.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  tree.addEventListener("keydown", (event) => {
    const at = rows.findIndex((row) => row.key === chosen);
    const [row, page] = [rows[at], Math.floor(tree.clientHeight / rowHeight())];
    /** @type {Record<string, (() => void) | undefined>} */
    const keys = {
      ArrowDown: () => select(at + 1), ArrowUp: () => select(at - 1), PageDown: () => select(at + page), PageUp: () => select(at - page),
      Home: () => select(0), End: () => select(rows.length), Enter: () => fold(row), " ": () => fold(row), ArrowRight: () => fold(row, true),
      ArrowLeft: () => (row?.kind === "attempt" ? select(rows.findIndex((other) => other.key === row.step.step)) : fold(row, false)),
    };
    const act = keys[event.key];
    if (!act || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    act();
    document.getElementById(`row-${chosen}`)?.scrollIntoView({ block: "nearest" });
  });
  addEventListener("resize", paint, { signal });
  // The axis also changes its width without the window, as with the size of the text.
  const widths = new ResizeObserver(() => paint());
  widths.observe(axis);
  signal.addEventListener("abort", () => widths.disconnect());
  const ticking = setInterval(() => history?.live && !document.hidden && paint(), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));
  return { element, show };
}

function legend() {
  const keys = { "work good": "work", "work bad": "failed", "unsure bad": "end not seen", wait: "backoff, sleep or signal", queue: "queued for its route", person: "waits for a person", gap: "squeezed time" };
  return h("p", { class: "legend" }, ...Object.entries(keys).map(([style, name]) => h("span", {}, h("i", { class: style }), name)));
}
