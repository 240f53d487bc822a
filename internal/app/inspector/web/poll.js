// Keeping a page up to date, for as long as someone can see it.

import { APIError } from "./api.js";

/**
 * Repeats work until the signal aborts or the work returns "done". In a hidden tab the work is aborted and waits,
 * since a browser has only six connections to a server for all its tabs.
 * @param {AbortSignal} signal
 * @param {number} interval in milliseconds
 * @param {(signal: AbortSignal) => Promise<"done" | void>} work
 * @param {(error?: Error) => void} report is told how each round ended
 * @returns {() => void} starts the next round now
 */
export function poll(signal, interval, work, report) {
  let round = new AbortController();
  const again = () => round.abort();
  document.addEventListener("visibilitychange", again, { signal });
  signal.addEventListener("abort", again);

  (async () => {
    while (!signal.aborted) {
      round = new AbortController();
      try {
        if (!document.hidden) {
          const outcome = await work(round.signal);
          report();
          if (outcome === "done") return again();
        }
      } catch (error) {
        if (round.signal.aborted) continue;
        report(/** @type {Error} */ (error));
        if (error instanceof APIError && error.status === 400) return;
      }
      await sleep(interval, round.signal);
    }
  })();
  return again;
}

/** @param {number} ms @param {AbortSignal} signal ends the sleep early */
function sleep(ms, signal) {
  return new Promise((wake) => {
    setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", wake);
  });
}
