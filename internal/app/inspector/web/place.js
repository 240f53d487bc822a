// Keeps the reader's place, so that going back or reloading returns to it. The browser cannot do that itself,
// since a page is short until its data has come.

import { current, href } from "./address.js";

let restoring = new AbortController();
restoring.abort();
let saving = 0;

function save() {
  clearTimeout(saving);
  if (restoring.signal.aborted) history.replaceState({ top: scrollY }, "");
}

/** Scrolls to where this page was left, as soon as it is long enough, unless the reader has moved first. */
export function restore() {
  restoring.abort();
  clearTimeout(saving);
  const [top, attempt] = [history.state?.top ?? 0, (restoring = new AbortController())];
  const growth = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY >= top - 1) attempt.abort();
  });
  attempt.signal.addEventListener("abort", () => growth.disconnect());
  for (const kind of ["wheel", "keydown", "pointerdown"]) addEventListener(kind, () => attempt.abort(), { signal: attempt.signal });
  scrollTo(0, top);
  growth.observe(document.body);
}

/**
 * Returns a function that writes parameters into the address of the page that is shown now, without showing it anew.
 * @returns {(changes: import("./address.js").Query) => void}
 */
export function amender() {
  const shown = current();
  return (changes) => {
    // The address moves on a moment before a page is told to leave.
    const { page, parameters } = current();
    if (page === shown.page && parameters.id === shown.parameters.id) history.replaceState(history.state, "", href(page, { ...parameters, ...changes }));
  };
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(saving);
  saving = setTimeout(save, 200);
});
addEventListener("click", save, { capture: true });
addEventListener("beforeunload", save);
