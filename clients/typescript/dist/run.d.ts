/** Opens and ends scopes. */
import { Undone } from "./errors.js";
/** The run that a scope belongs to. */
export interface Run {
    readonly id: string;
    /** The run's address on the gateway. */
    readonly url: string;
    /** Where the run's configured tools are served over MCP. */
    readonly mcpUrl: string;
    /** The run's status once the scope has ended, such as "succeeded". It stays undefined if the gateway was not reached. */
    readonly status: string | undefined;
}
/** The settings of {@link run}. */
export interface RunOptions {
    /** Whose run it is, such as a tenant's. `onceBy` values are kept apart by it. */
    scope?: string;
    /** Text to attach to a new run, which `belay.currentRun()` gives back in every start. */
    metadata?: Record<string, string>;
    /** With "undo", a final failure such as `belay.Stop` has the run's writes taken back. */
    onFailure?: "keep" | "undo";
    /** The wrapped functions whose undos belong to this run. Needed only if a name is wrapped anew for each job. */
    functions?: ((...args: never[]) => unknown)[];
    /** With false, nothing is patched, and only requests made with `belay.fetch` go to the gateway. */
    intercept?: boolean;
    /** For how many milliseconds to keep trying a gateway that can't be reached. The default is 30,000. */
    patience?: number;
}
/**
 * Runs `body` as one start of the run `id`, and returns its value. The model requests, tools and steps inside it belong
 * to that run. What an earlier start has finished is replayed.
 *
 * @throws {Paused} if the run is paused, before `body` or after it.
 * @throws {Undone} once the run has been undone, before `body` or after it.
 * @throws {Unavailable} if the gateway can't be started or reached.
 */
export declare function run<Result>(id: string, body: (run: Run) => Result, options?: RunOptions): Promise<Awaited<Result>>;
/**
 * Takes back a run's writes, also after a success, and returns what has become of them.
 *
 * @throws {Paused} if a person has to decide about a write first.
 * @throws {Undoing} inside a scope of that run, so that the code leaves it. The scope then throws {@link Undone}.
 */
export declare function undo(id: string, options?: Pick<RunOptions, "scope" | "functions">): Promise<Undone>;
/** Sends a request to a run from outside it. */
export declare function sendTo(id: string, verb: string, body: object, scope?: string): Promise<void>;
