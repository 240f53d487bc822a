/** Opens and ends scopes. */
import { randomUUID } from "node:crypto";
import { types } from "node:util";
import { Paused, Unavailable, warn, warnOnce } from "./errors.js";
import { isInterruption, messageOf } from "./failure.js";
import { defaultPatience, fromEnvironment, hold, post } from "./gateway.js";
import { Occurrences, runViews } from "./identity.js";
import { interceptFetch } from "./intercept.js";
import { checkOptions, duration, flag } from "./options.js";
import { privateGateway } from "./private.js";
import { openScopes, scopes } from "./scope.js";
const maxIdBytes = 200;
/**
 * Runs `body` as one start of the run `id`, and returns its value. The model requests, tools and steps inside it belong
 * to that run. What an earlier start has finished is replayed.
 *
 * @throws {Paused} if the run is paused, before `body` or after it.
 * @throws {Unavailable} if the gateway can't be started or reached.
 */
export async function run(id, body, options = {}) {
    checkId(id);
    if (typeof body !== "function")
        throw new TypeError("use belay.run(id, function)");
    if (types.isGeneratorFunction(body)) {
        throw new TypeError("a generator's code would run after its scope has ended; iterate over it inside belay.run");
    }
    checkOptions("belay.run", options, { intercept: flag, patience: duration(0) });
    const { intercept = true, patience = defaultPatience } = options;
    const outer = scopes.getStore();
    for (let joined = outer; joined; joined = joined.outer) {
        if (joined.open && joined.id === id)
            return await scopes.run(joined, body, view(joined));
    }
    const gateway = fromEnvironment()?.gateway ?? (await privateGateway());
    const scope = {
        gateway,
        id,
        url: `${gateway.root}/runs/${encodeURIComponent(id)}`,
        start: randomUUID(),
        patience,
        occurrences: new Occurrences(),
        intercept,
        open: true,
        lostGateway: false,
        // A chain of scopes that each start the next must not keep all of them alive.
        outer: outer?.open ? outer : undefined,
    };
    if (intercept)
        interceptFetch();
    const release = await hold(scope, patience);
    openScopes.count++;
    try {
        let value;
        try {
            value = await scopes.run(scope, body, view(scope));
        }
        catch (cause) {
            await end(scope, { cause });
            throw cause;
        }
        if (types.isGeneratorObject(value)) {
            const fix = "Iterate over it inside belay.run";
            warnOnce("generator", `run ${JSON.stringify(id)} returned a generator, whose code is outside the scope. ${fix}`);
        }
        await end(scope);
        return value;
    }
    finally {
        openScopes.count--;
        release();
    }
}
function checkId(id) {
    if (typeof id !== "string")
        throw new TypeError(`a run's id must be a string, not ${typeof id}`);
    const bytes = Buffer.byteLength(id);
    if (bytes < 1 || bytes > maxIdBytes)
        throw new TypeError(`a run's id must have 1 to ${maxIdBytes} bytes, not ${bytes}`);
    if (id === "." || id === "..")
        throw new TypeError(`a run's id can't be "${id}"`);
    if (/\p{Surrogate}/u.test(id))
        throw new TypeError("a run's id must be well-formed Unicode");
}
function view(scope) {
    const run = {
        id: scope.id,
        url: scope.url,
        mcpUrl: `${scope.url}/mcp`,
        get status() {
            return scope.status;
        },
    };
    runViews.add(run);
    return run;
}
/** Tells the gateway how the body went. It throws only what must take the place of the body's own outcome. */
async function end(scope, thrown) {
    const ending = sendEnd(scope, thrown);
    scope.open = false;
    // Under `belay exec`, the command's own run is still running.
    const hasSucceeded = () => scope.status === "succeeded" || scope.status === "running";
    scope.succeeded = thrown ? Promise.resolve(false) : ending.then(hasSucceeded, () => false);
    await ending;
}
async function sendEnd(scope, thrown) {
    const name = `run ${JSON.stringify(scope.id)}`;
    const interrupted = thrown && isInterruption(thrown.cause);
    let ending;
    try {
        const outcome = { error: thrown && messageOf(thrown.cause), interrupted };
        ending = await post(scope, "end", outcome, scope.patience);
    }
    catch (error) {
        if (thrown?.cause instanceof Unavailable)
            return;
        if (error instanceof Unavailable && scope.lostGateway && !interrupted) {
            throw thrown ? new Unavailable(error.message, thrown) : error;
        }
        return warn(`the end of ${name} is not recorded: ${String(error)}`);
    }
    const { status, reason, pending } = ending.result;
    scope.status = status;
    // Notes of one kind differ only in the names and numbers that they hold.
    for (const note of ending.notes ?? [])
        warnOnce(note.replace(/"(\\.|[^"\\])*"|\d+/g, ""), note);
    if (interrupted)
        return;
    if (status === "paused" && !ending.awaiting) {
        if (thrown?.cause instanceof Paused && thrown.cause.runId === scope.id)
            return;
        throw new Paused(scope.id, pending ?? [], thrown);
    }
    if (status === "failed" && !thrown)
        warn(`${name} has failed, though its code threw nothing: ${reason}`);
}
