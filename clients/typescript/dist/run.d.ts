/** Opens and ends scopes. */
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
 * @throws {Unavailable} if the gateway can't be started or reached.
 */
export declare function run<Result>(id: string, body: (run: Run) => Result, options?: RunOptions): Promise<Awaited<Result>>;
