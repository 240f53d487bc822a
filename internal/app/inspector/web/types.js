// The shapes of the run API's JSON. Only the type checker reads this file.

/**
 * @typedef {"good" | "bad" | "warn" | "busy" | "plain"} Tone
 *
 * @typedef {object} PageContext
 * @property {AbortSignal} signal aborts when the page is left
 * @property {Record<string, string | undefined>} parameters those of its address
 * @property {string} ownAgent the agent whose runs the server continues, if there is one
 * @property {() => void} recount updates the inbox's count
 *
 * @typedef {(main: HTMLElement, context: PageContext) => void} Page
 */

/**
 * @typedef {{name?: string, role: string, scope?: string}} User
 * @typedef {{
 *   run_id: string, agent: string, status: string, created: string, updated: string, wake?: string,
 *   prompt?: string, scope?: string, session?: string, unreadable?: string,
 * }} RunSummary
 * @typedef {{input_tokens: number, output_tokens: number, cached_tokens?: number, cache_write_tokens?: number, reasoning_tokens?: number}} Usage
 * @typedef {{spent: number | null, recovery: number | null, saved: number | null, partial: boolean, at_most?: number}} Cost
 * @typedef {{step: string, tool: string, message: string}} Problem
 * @typedef {{
 *   step: string, tool: string, kind: string, reason: string, arguments?: string, key?: string, attempts: number, has_run?: boolean,
 *   until?: string, signal?: string, schema?: string, editable?: boolean, undoes?: string, cause?: string, decisions?: number,
 * }} Pending
 * @typedef {{action: string, why?: string, text: string, command?: string, settle?: Pending[], stalled?: boolean, automatic?: boolean}} Next
 * @typedef {{step: string, tool: string, arguments: string, action: string, reason: string}} PlannedUndo
 * @typedef {Pending & {
 *   run_id: string, agent: string, door: string, status: string, scope?: string, undoing?: boolean, try?: number,
 *   prompt?: string, updated?: string, next?: Next,
 * }} InboxItem On its run's page it has no prompt and no time.
 * @typedef {{
 *   run_id: string, agent: string, session?: string, door: string, status: string, output: string, reason: string,
 *   degraded: Problem[], unrecovered: Problem[], pending: Pending[], warnings: string[], usage: Usage, try: number, corrections: number,
 *   scope?: string, metadata?: Record<string, string>, undoing?: boolean, undone: Problem[], standing?: Problem[], rewound_from?: string, rewound_to?: string,
 *   out_of_tries?: boolean, stopped?: boolean, cost?: Cost,
 * }} Result
 */

/**
 * @typedef {{prompt: string, created: string}} Start
 * @typedef {{
 *   route: string, check?: boolean, started: string, ended?: string, class: string,
 *   rule?: string, delivery?: string, message?: string, decision?: string, wait_ms?: number, queued_ms?: number, usage?: Usage, cost?: Cost,
 * }} Attempt
 * @typedef {{
 *   step: string, kind: string, tool?: string, arguments?: string, key?: string, status: string,
 *   text?: string, diagnosis?: string, usage?: Usage, cost?: Cost, attempts: Attempt[], edited?: boolean, copied?: boolean, undone?: boolean,
 * }} Step The page itself sets undone.
 * @typedef {{index: number, at: string, kind: string, step?: string, reason?: string, source?: string, takeover?: boolean}} Mark
 * @typedef {{kind: "start", data: Start} | {kind: "step", data: Step} | {kind: "mark", data: Mark}
 *   | {kind: "run" | "end", data: Result} | {kind: "error", data: {error: {message: string}}}} RunEvent
 */

/**
 * @typedef {{route: string, open: boolean, since?: string, failures: number, wait_until?: string}} RouteHealth
 * @typedef {{start: string, attempts: number, failures: number}} Bucket
 * @typedef {{
 *   name: string, calls: number, attempts: number, failures: number, classes: Record<string, number>, corrections: number,
 *   recovered: number, unrecovered: number, recovery_rate: number | null, recovery_median_ms: number, repeats_prevented: number,
 *   repaired: number, undone: number, history: Bucket[], routes: {route: string, attempts: number, failures: number}[], cost?: Cost,
 * }} StatsRow
 * @typedef {{
 *   bucket_ms: number, runs: number, truncated: boolean, unreadable: string[], crashes: number,
 *   tools: StatsRow[], models: StatsRow[], total: StatsRow,
 * }} Stats
 */

export {};
