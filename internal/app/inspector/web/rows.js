// Turns a run's steps and marks into the waterfall's rows. It touches no document.

import { instant } from "./format.js";
import { describeMark, hasFailed, isLeftOver, toneOf, toneOfAttempt } from "./words.js";

/** @import { Attempt, Mark, Step, Tone } from "./types.js" */

/**
 * A stretch of time. One that is still going on ends at Infinity. Work is "unsure" if nobody knows when it ended.
 * @typedef {{from: number, to: number, kind: "work" | "unsure" | "wait" | "queue" | "person" | "idle" | "point", tone?: Tone}} Span
 * @typedef {{key: string, spans: Span[]}} Placed
 * @typedef {Placed & {kind: "attempt", step: Step, attempt: Attempt, number: number}} AttemptRow
 * @typedef {Placed & {kind: "step", step: Step, attempts: AttemptRow[], troubled: boolean}} StepRow
 * @typedef {Placed & {kind: "mark", mark: Mark, name: string, text: string}} MarkRow
 * @typedef {StepRow | AttemptRow | MarkRow} Row
 * @typedef {{created: number, live: boolean, rewindable: boolean, steps: Step[], marks: Mark[]}} History
 */

const decisions = ["resolved", "approved", "denied", "answered"];
const held = ["unknown", "approval", "escalated", "question"];
const waiting = ["waiting", "signal"];
// A step that has queued for so many milliseconds counts as troubled.
const longQueue = 1000;

/** The steps that a rewind has copied are older than their run. @param {History} history */
export function beginningOf({ created, steps }) {
  return steps.reduce((first, { copied, attempts }) => (copied && attempts.length ? Math.min(first, instant(attempts[0].started)) : first), created);
}

/** @param {History} history */
export function rowsOf(history) {
  const { created, live, steps, marks } = history;
  const decided = Map.groupBy(marks.filter((mark) => decisions.includes(mark.kind)), (mark) => mark.step);
  const end = live ? Infinity : instant(marks.at(-1)?.at ?? "") || created;
  /** @type {Map<string, number>} */
  const ended = new Map();
  const undoAsked = instant(marks.find((mark) => mark.kind === "undoing")?.at ?? "");
  let latest = beginningOf(history);
  return {
    steps: byPosition(steps).map((step) => {
      // A call is asked for when its turn's answer has come, and an undo when the one before it has ended.
      const after = step.kind === "undo" ? Math.max(undoAsked, latest) : ended.get(step.step.replace(/\.[^/]*$/, "")) ?? latest;
      const asked = step.copied ? after : Math.max(after, created);
      const row = stepRow(step, asked, (decided.get(step.step) ?? []).map((mark) => instant(mark.at)), end);
      const last = row.spans[row.spans.length - 1];
      ended.set(step.step, (latest = last.to === Infinity ? last.from : last.to));
      return row;
    }),
    marks: marks.map((mark, i) => /** @type {MarkRow} */ ({
      kind: "mark", key: `mark-${i}`, mark, ...describeMark(mark, marks[i - 1]), spans: [point(instant(mark.at), toneOf(mark.kind))],
    })),
  };
}

/**
 * Orders "2" before "2.0", "2.0/1", "2.reflection" and "10". What has come from a rewound run is first,
 * and the undos are last, in reverse.
 * @param {Step[]} steps
 */
function byPosition(steps) {
  const [copied, leftOver, own, undo] = [0, 1, 2, 3];
  /** @param {Step} step */
  const partOf = (step) => (step.kind === "undo" ? undo : isLeftOver(step) ? leftOver : step.copied ? copied : own);
  return steps
    .map((step) => ({ step, part: partOf(step), order: step.step.replace(/\d+/g, (digits) => digits.padStart(9, "0")).replaceAll("/", ".") }))
    .sort((a, b) => a.part - b.part || (a.order < b.order ? -1 : 1) * (a.part === undo ? -1 : 1))
    .map(({ step }) => step);
}

/** @param {number} at @param {Tone} tone @returns {Span} */
const point = (at, tone) => ({ from: at, to: at, kind: "point", tone });

/** @param {Step} step @param {number} asked @param {number[]} decided when people decided on it @param {number} end of the run @returns {StepRow} */
function stepRow(step, asked, decided, end) {
  // An attempt begins when it joins the queue for its route.
  const starts = step.attempts.map((attempt) => instant(attempt.started) - (attempt.queued_ms ?? 0));
  const unfinished = step.status === "open" || waiting.includes(step.status) || held.includes(step.status);
  /** The waits from one time until the nth attempt. @param {number} from @param {number} n @returns {Span[]} */
  function waits(from, n) {
    const to = starts[n] ?? (unfinished ? end : Math.max(from, ...decided));
    const awaited = n === starts.length && held.includes(step.status) ? to : decided.findLast((at) => from <= at && at <= to);
    const planned = n === starts.length && waiting.includes(step.status) ? to : Math.min(to, from + (step.attempts[n - 1]?.wait_ms ?? 0));
    const until = awaited ?? planned;
    if (n === 0 && until === from) return [];
    return /** @type {Span[]} */ ([{ from, to: until, kind: awaited ? "person" : "wait" }, { from: until, to, kind: "idle" }])
      .filter((span) => span.to > span.from);
  }
  const attempts = step.attempts.map((attempt, i) => {
    const from = instant(attempt.started);
    const to = attempt.ended ? instant(attempt.ended) : Math.max(from, end);
    const queue = attempt.queued_ms ? [{ from: starts[i], to: from, kind: "queue" }] : [];
    const work = { from, to, kind: !attempt.ended || attempt.rule === "crash" ? "unsure" : "work", tone: toneOfAttempt(attempt) };
    return /** @type {AttemptRow} */ ({ kind: "attempt", key: `${step.step}-${i + 1}`, step, attempt, number: i + 1, spans: [...queue, work, ...waits(to, i + 1)] });
  });
  const spans = [...waits(asked, 0), ...attempts.flatMap((row) => row.spans)];
  const troubled = !["succeeded", "open"].includes(step.status) || decided.length > 0 || step.attempts.some((attempt) => hasFailed(attempt) || (attempt.queued_ms ?? 0) >= longQueue);
  return { kind: "step", key: step.step, step, attempts, troubled, spans: spans.length ? spans : [point(asked, toneOf(step.status))] };
}

/**
 * Lists the steps, the attempts of those that are unfolded, and each mark before the first row that began after it.
 * @param {StepRow[]} steps @param {MarkRow[]} marks @param {(row: StepRow) => boolean} unfolded
 */
export function interleave(steps, marks, unfolded) {
  /** @type {Row[]} */
  const rows = [];
  let next = 0;
  for (const row of steps.flatMap((step) => (unfolded(step) ? [step, ...step.attempts] : [step]))) {
    while (next < marks.length && marks[next].spans[0].from <= row.spans[0].from) rows.push(marks[next++]);
    rows.push(row);
  }
  return rows.concat(marks.slice(next));
}
