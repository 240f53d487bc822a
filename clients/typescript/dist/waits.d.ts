/** Durable waits, which pause the run and are replayed by its next start, and the sending of signals. */
/** The settings of a wait for a signal or an answer. */
export interface WaitOptions {
    /** After this many milliseconds from its first call, the wait throws {@link TimedOut}. */
    timeout?: number;
}
/**
 * Sleeps for a number of milliseconds, or until a date. The time to wake is recorded at the first call, so it may be
 * worked out from the clock. Sleeps are known by their order, unless they have a `name`.
 *
 * @throws {Paused} until the time has come. Its `until` says when to start the run again.
 */
export declare function sleep(time: number | Date, options?: {
    name?: string;
}): Promise<void>;
/**
 * Returns the value of the run's next signal with this name, which may have come already.
 *
 * @throws {Paused} until the signal has come.
 */
export declare function waitForSignal<Value = unknown>(name: string, options?: WaitOptions): Promise<Value>;
/**
 * Returns a person's answer, which `belay answer` gives. The question must be the same in every start.
 *
 * @throws {Paused} until the answer has come.
 * @throws {Refused} if a person has declined to answer.
 */
export declare function ask(question: string, options?: WaitOptions): Promise<string>;
/**
 * Stores a signal for a run that exists. Starting the run again then goes on with it.
 *
 * @param options The run stores one signal for each `id`, however often it is sent. With a `scope`, a run of another
 * scope, such as another tenant's, is refused.
 */
export declare function sendSignal(runId: string, name: string, value?: unknown, options?: {
    id?: string;
    scope?: string;
}): Promise<void>;
