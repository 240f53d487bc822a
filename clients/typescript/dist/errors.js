/** The errors and warnings of the package. */
/** Thrown by a tool that provably had no effect, and may be tried again. */
export class NotRun extends Error {
    name = "NotRun";
}
/** Thrown by a tool that had no effect, and should not be tried again. The model is told. */
export class Fail extends Error {
    name = "Fail";
}
/** Thrown by a tool that had no effect because its arguments are wrong. The model is asked to fix them. */
export class Correct extends Error {
    name = "Correct";
}
/** Fails the run for good, so that `onFailure: "undo"` undoes it. From a tool it also says that it had no effect. */
export class Stop extends Error {
    name = "Stop";
}
/** A wait for a signal or an answer has reached its timeout. Every later start gets this again. */
export class TimedOut extends Error {
    name = "TimedOut";
}
/** The gateway did not allow the call or the scope, so its function was not run. */
export class Refused extends Error {
    name = "Refused";
}
/** The gateway could not be started or reached, so the function was not run. */
export class Unavailable extends Refused {
    name = "Unavailable";
}
/** The run is being undone, so the call was not made. Let this leave the scope, which then does the undoing. */
export class Undoing extends Refused {
    name = "Undoing";
}
/** The run has been undone, and is over. `undone` lists the calls that were taken back, and `standing` the others. */
export class Undone extends Refused {
    runId;
    reason;
    undone;
    standing;
    name = "Undone";
    constructor(runId, reason, undone, standing, options) {
        super(`run ${JSON.stringify(runId)} is cancelled: ${reason}`, options);
        this.runId = runId;
        this.reason = reason;
        this.undone = undone;
        this.standing = standing;
    }
}
/** The run cannot go on until its pending steps are settled. `step`, `tool` and `kind` are those of the first. */
export class Paused extends Refused {
    runId;
    pending;
    name = "Paused";
    step;
    tool;
    kind;
    /** When to start the run again, because a sleep ends or a wait times out. Undefined if no time will help. */
    until;
    constructor(runId, pending, options) {
        const steps = pending.map((step) => explain(runId, step));
        super([`run ${JSON.stringify(runId)} is paused.`, ...steps].join(" "), options);
        this.runId = runId;
        this.pending = pending;
        this.step = pending[0]?.step;
        this.tool = pending[0]?.tool;
        this.kind = pending[0]?.kind;
        // A Date drops what is less than a millisecond, and whoever came back then would be too early.
        const times = pending.flatMap(({ until }) => (until ? [Date.parse(until) + 1] : []));
        this.until = times.length > 0 ? new Date(Math.min(...times)) : undefined;
    }
}
function explain(runId, { step, tool, kind, reason, attempts, until, signal = "", undoes }) {
    // An id that starts with a dash would be read as a flag.
    const command = (verb, flags = "", operands = quote(step)) => runId.startsWith("-")
        ? `\`belay ${verb}${flags} -- ${quote(runId)} ${operands}\``
        : `\`belay ${verb} ${quote(runId)} ${operands}${flags}\``;
    const what = `Step ${step} (${tool || "the model"}) is pending as ${kind}: ${reason.replace(/\.$/, "")}.`;
    if (kind === "waiting")
        return `${what} Start the run again ${until ? `after ${until}` : "later"}.`;
    if (kind === "approval")
        return `${what} Settle it with ${command("approve")} or ${command("deny")}.`;
    if (kind === "signal")
        return `${what} Send it with ${command("signal", "", `${quote(signal)} JSON`)}.`;
    if (kind === "question")
        return `${what} Answer with ${command("answer", "", `${quote(step)} TEXT`)}.`;
    if (undoes && kind !== "unknown") {
        const done = command("resolve", " --done TEXT");
        return `${what} If you undo it by hand, say so with ${done}, or leave it standing with ${command("deny")}.`;
    }
    const notRun = command("resolve", attempts ? ` --not-run --attempts ${attempts}` : " --not-run");
    return `${what} Find out whether it ran, and settle it with ${command("resolve", " --done RESULT")} or ${notRun}.`;
}
/** Quotes a word for a POSIX shell. */
function quote(word) {
    return /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
export function warn(message) {
    process.emitWarning(message, "BelayWarning");
}
const warned = new Set();
const maxWarned = 1000;
/** Warns once for each kind in the process, so that a worker's log is not flooded. */
export function warnOnce(kind, message) {
    if (warned.has(kind) || warned.size >= maxWarned)
        return;
    warned.add(kind);
    warn(message);
}
