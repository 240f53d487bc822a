// The waterfall's time axis. A long stretch without work is squeezed, so that an hour's pause leaves room for the rest.

import { duration } from "./format.js";

/** @import { Span } from "./rows.js" */
/** @typedef {{from: number, to: number, left: number, right: number, squeezed: boolean}} Piece left and right go from 0 to 1 */
/** @typedef {ReturnType<typeof scaleOf>} Scale */

const shortestSqueezed = 1000;
const [shareOfOne, shareOfAll] = [0.16, 0.4];

/** @param {Span[]} spans @param {number} now where those that are still going on end */
export function scaleOf(spans, now) {
  const stretches = stretchesOf(spans, now);
  const length = (/** @type {{from: number, to: number}[]} */ some) => some.reduce((sum, s) => sum + s.to - s.from, 0);
  const limit = Math.max(shortestSqueezed, length(stretches.filter((s) => s.busy)) / 2);

  /** @type {Piece[]} */
  const pieces = [];
  for (const { from, to, busy } of stretches) {
    const [squeezed, last] = [!busy && to - from > limit, pieces.at(-1)];
    if (last && !last.squeezed && !squeezed) last.to = to;
    else pieces.push({ from, to, left: 0, right: 0, squeezed });
  }
  const gaps = pieces.filter((piece) => piece.squeezed).length;
  const linear = length(pieces.filter((piece) => !piece.squeezed));
  const gapShare = linear ? Math.min(shareOfOne, shareOfAll / gaps) : 1 / gaps;
  const perMS = linear ? (1 - gaps * gapShare) / linear : 0;
  pieces.forEach((piece, i) => {
    piece.left = pieces[i - 1]?.right ?? 0;
    piece.right = piece.left + (piece.squeezed ? gapShare : (piece.to - piece.from) * perMS);
  });

  /** Where a time falls, from 0 to 1. @param {number} time */
  function x(time) {
    let [low, high] = [0, pieces.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (pieces[middle].to < time) low = middle + 1;
      else high = middle;
    }
    const piece = pieces[low];
    if (!piece) return pieces.length ? 1 : 0;
    return piece.left + ((piece.right - piece.left) * Math.max(0, time - piece.from)) / (piece.to - piece.from);
  }
  return { pieces, perMS, x };
}

/** Cuts the time of the spans at each of their ends, and says in which stretches work went on. @param {Span[]} spans @param {number} now */
function stretchesOf(spans, now) {
  const edges = spans.flatMap(({ from, to, kind }) => {
    const change = kind === "work" ? 1 : 0;
    return [{ at: Math.min(from, to === Infinity ? now : to), change }, { at: to === Infinity ? now : to, change: -change }];
  }).filter((edge) => edge.at !== Infinity).sort((a, b) => a.at - b.at);
  let working = 0;
  return edges.flatMap(({ at, change }, i) => {
    working += change;
    return edges[i + 1]?.at > at ? [{ from: at, to: edges[i + 1].at, busy: working > 0 }] : [];
  });
}

const roundSteps = [1, 1000, 60_000].flatMap((unit) => (unit === 1 ? [1, 2, 5, 10, 20, 50, 100, 200, 500] : [1, 2, 5, 10, 15, 30]).map((n) => n * unit));

/**
 * Labels for round times since the run began. After a squeezed stretch, or where the scale starts late, they count from there.
 * @param {Scale} scale @param {number} began @param {number} room the least distance between two, from 0 to 1
 */
export function ticksOf({ pieces, perMS, x }, began, room) {
  const step = roundSteps.find((ms) => ms * perMS >= room) ?? 3_600_000 * Math.ceil(room / perMS / 3_600_000);
  const ticks = [];
  for (const piece of pieces.filter((p) => !p.squeezed)) {
    for (let after = piece.left ? step : 0; x(piece.from + after) <= piece.right - room * 0.7; after += step) {
      const text = after ? `${piece.from > began ? "+" : ""}${duration(after)}` : piece.from > began ? `at ${duration(piece.from - began)}` : "0";
      ticks.push({ at: x(piece.from + after), text });
    }
  }
  return ticks;
}
