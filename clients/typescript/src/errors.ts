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

/** Fails the run for good, so that `onFailure: "undo"` undoes it. From a tool it also says that it had no effect. */
export class Stop extends Error {
  override name = "Stop";
}

/** A wait for a signal or an answer has reached its timeout. Every later start gets this again. */
export class TimedOut extends Error {
  override name = "TimedOut";
}

/** The gateway did not allow the call or the scope, so its function was not run. */
export class Refused extends Error {
  override name = "Refused";
}

/** The gateway could not be started or reached, so the function was not run. */
export class Unavailable extends Refused {
  override name = "Unavailable";
}

/** The run is being undone, so the call was not made. Let this leave the scope, which then does the undoing. */
export class Undoing extends Refused {
  override name = "Undoing";
}

/** A call that undoing has dealt with. The message is its undo's result, or says why it still stands. */
export interface Problem {
  step: string;
  tool: string;
  message: string;
}

/** The run has been undone, and is over. `undone` lists the calls that were taken back, and `standing` the others. */
export class Undone extends Refused {
  override name = "Undone";

  constructor(
    readonly runId: string,
    readonly reason: string,
    readonly undone: Problem[],
    readonly standing: Problem[],
    options?: ErrorOptions,
  ) {
    super(`run ${JSON.stringify(runId)} is cancelled: ${reason}`, options);
  }
}

/** A step that a run is paused for, as `belay show --json` prints it. */
export interface Pending {
  step: string;
  /** Empty for a model request. */
  tool: string;
  kind: "approval" | "unknown" | "escalated" | "waiting" | "signal" | "question" | "program";
  reason: string;
  /** The call's arguments, as JSON. */
  arguments?: string;
  key?: string;
  attempts: number;
  until?: string;
  /** The name of the signal that it waits for. */
  signal?: string;
  /** Set on an undo, to the step that it takes back. */
  undoes?: string;
}

/** The run cannot go on until its pending steps are settled. `step`, `tool` and `kind` are those of the first. */
export class Paused extends Refused {
  override name = "Paused";
  readonly step: string | undefined;
  readonly tool: string | undefined;
  readonly kind: Pending["kind"] | undefined;
  /** When to start the run again, because a sleep ends or a wait times out. Undefined if no time will help. */
  readonly until: Date | undefined;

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
    // A Date drops what is less than a millisecond, and whoever came back then would be too early.
    const times = pending.flatMap(({ until }) => (until ? [Date.parse(until) + 1] : []));
    this.until = times.length > 0 ? new Date(Math.min(...times)) : undefined;
  }
}

function explain(runId: string, { step, tool, kind, reason, attempts, until, signal = "", undoes }: Pending): string {
  // An id that starts with a dash would be read as a flag.
  const command = (verb: string, flags = "", operands = quote(step)) =>
    runId.startsWith("-")
      ? `\`belay ${verb}${flags} -- ${quote(runId)} ${operands}\``
      : `\`belay ${verb} ${quote(runId)} ${operands}${flags}\``;
  const what = `Step ${step} (${tool || "the model"}) is pending as ${kind}: ${reason.replace(/\.$/, "")}.`;
  if (kind === "waiting") return `${what} Start the run again ${until ? `after ${until}` : "later"}.`;
  if (kind === "approval") return `${what} Settle it with ${command("approve")} or ${command("deny")}.`;
  if (kind === "signal") return `${what} Send it with ${command("signal", "", `${quote(signal)} JSON`)}.`;
  if (kind === "question") return `${what} Answer with ${command("answer", "", `${quote(step)} TEXT`)}.`;
  if (undoes && kind !== "unknown") {
    const done = command("resolve", " --done TEXT");
    return `${what} If you undo it by hand, say so with ${done}, or leave it standing with ${command("deny")}.`;
  }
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
