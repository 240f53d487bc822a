/** The errors and warnings of the package. */

/** Thrown by a tool that provably had no effect, and may be tried again. */
export class NotRun extends Error {
  override name = "NotRun";
}

/** Thrown by a tool that had no effect, and should not be tried again. The model is told. */
export class Fail extends Error {
  override name = "Fail";
}

/** Thrown by a tool that had no effect because its arguments are wrong. The model is asked to fix them. */
export class Correct extends Error {
  override name = "Correct";
}

/** The gateway did not allow the call or the scope, so its function was not run. */
export class Refused extends Error {
  override name = "Refused";
}

/** The gateway could not be started or reached, so the function was not run. */
export class Unavailable extends Refused {
  override name = "Unavailable";
}

/** A step that a run is paused for, as `belay show --json` prints it. */
export interface Pending {
  step: string;
  /** Empty for a model request. */
  tool: string;
  kind: "approval" | "unknown" | "escalated" | "waiting";
  reason: string;
  /** The call's arguments, as JSON. */
  arguments?: string;
  key?: string;
  attempts: number;
  until?: string;
}

/** The run cannot go on until its pending steps are settled. `step`, `tool` and `kind` are those of the first. */
export class Paused extends Refused {
  override name = "Paused";
  readonly step: string | undefined;
  readonly tool: string | undefined;
  readonly kind: Pending["kind"] | undefined;

  constructor(
    readonly runId: string,
    readonly pending: Pending[],
    options?: ErrorOptions,
  ) {
    const steps = pending.map((step) => explain(runId, step));
    super([`run ${JSON.stringify(runId)} is paused.`, ...steps].join(" "), options);
    this.step = pending[0]?.step;
    this.tool = pending[0]?.tool;
    this.kind = pending[0]?.kind;
  }
}

function explain(runId: string, { step, tool, kind, reason, attempts, until }: Pending): string {
  // An id that starts with a dash would be read as a flag.
  const command = (verb: string, flags = "") =>
    runId.startsWith("-")
      ? `\`belay ${verb}${flags} -- ${quote(runId)} ${quote(step)}\``
      : `\`belay ${verb} ${quote(runId)} ${quote(step)}${flags}\``;
  const what = `Step ${step} (${tool || "the model"}) is pending as ${kind}: ${reason.replace(/\.$/, "")}.`;
  if (kind === "waiting") return `${what} Start the run again ${until ? `after ${until}` : "later"}.`;
  if (kind === "approval") return `${what} Settle it with ${command("approve")} or ${command("deny")}.`;
  const notRun = command("resolve", attempts ? ` --not-run --attempts ${attempts}` : " --not-run");
  return `${what} Find out whether it ran, and settle it with ${command("resolve", " --done RESULT")} or ${notRun}.`;
}

/** Quotes a word for a POSIX shell. */
function quote(word: string): string {
  return /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function warn(message: string): void {
  process.emitWarning(message, "BelayWarning");
}

const warned = new Set<string>();
const maxWarned = 1000;

/** Warns once for each kind in the process, so that a worker's log is not flooded. */
export function warnOnce(kind: string, message: string): void {
  if (warned.has(kind) || warned.size >= maxWarned) return;
  warned.add(kind);
  warn(message);
}
