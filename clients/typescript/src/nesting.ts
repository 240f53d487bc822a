/**
 * The steps that a wrapped function calls.
 *
 * They count among the start's steps. A replay of the outer function does not call them, so it has to count them
 * itself. A retry calls them again, so it must not count them twice.
 */

import type { Occurrences, Place } from "./identity.js";
import { isObject, stringify } from "./json.js";
import type { Start } from "./scope.js";

export interface Finished extends Place {
  /** A read has none, since the gateway does not miss its replay. */
  claim?: object;
}

const maxMemoBytes = 1 << 20;

/** The steps inside calls that have thrown. The equal call that takes such a call's place is replayed for both. */
const leftBehind = new WeakMap<Occurrences, Map<string, Finished[]>>();

/** The steps that have finished inside one call, at any depth. */
export class InnerSteps {
  finished: Finished[] = [];
  #closed = false;
  #inherited: Finished[] = [];
  readonly #place: string | undefined;

  constructor(
    readonly start: Start,
    place?: Place,
  ) {
    this.#place = place && `${place.identity} ${place.occurrence}`;
    if (!this.#place) return;
    this.#inherited = leftBehind.get(start.occurrences)?.get(this.#place) ?? [];
    leftBehind.get(start.occurrences)?.delete(this.#place);
  }

  /** Leaves the steps of a call that has thrown to the next equal call. */
  bequeath(): void {
    const steps = [...this.#inherited, ...this.finished];
    if (!this.#place || steps.length === 0) return;
    const left = leftBehind.get(this.start.occurrences) ?? new Map<string, Finished[]>();
    leftBehind.set(this.start.occurrences, left.set(this.#place, steps));
  }

  add(start: Start, steps: Finished[]): void {
    if (this.#closed || start.occurrences !== this.start.occurrences) return;
    for (const step of steps) this.finished.push(step);
  }

  /** Takes no more steps, though a timer that the call has set may live on. */
  close(): void {
    this.#closed = true;
  }

  /** Makes the next attempt get the results of the earlier attempts' writes. It reads afresh. */
  rewind(): void {
    for (const step of this.finished) if (step.claim) this.start.occurrences.giveBack(step);
    this.finished = this.finished.filter((step) => !step.claim);
  }

  /** Adds what a replay needs to a memo. The outer call's own record matters more, so this is cut down to fit. */
  addTo(memo: unknown): unknown {
    const all = [...this.#inherited, ...this.finished];
    if (all.length === 0) return memo;
    const places = all.map(({ identity, occurrence }) => ({ identity, occurrence }));
    const steps = [all, places].find((list) => Buffer.byteLength(stringify(list)) <= maxMemoBytes);
    return steps ? { ...(memo as object), inner: { steps } } : memo;
  }

  /** Takes the numbers of the steps in a replayed call's memo, and returns the claims of the writes among them. */
  restore(memo: unknown): object[] {
    const inner = isObject(memo) && memo.inner;
    // A result that is another run's, through onceBy, comes with no memo.
    if (!isObject(inner)) return [];
    this.finished = inner.steps as Finished[];
    for (const step of this.finished) this.start.occurrences.reserve(step);
    return this.finished.flatMap(({ claim }) => claim ?? []);
  }
}
