/** Opens and ends scopes. */
import { randomUUID } from "node:crypto";
import { types } from "node:util";
import { Paused, Refused, Unavailable, Undoing, Undone, warn, warnOnce } from "./errors.js";
import { isInterruption, isStop, messageOf } from "./failure.js";
import { defaultPatience, fromEnvironment, hold, post } from "./gateway.js";
import { Occurrences, runViews } from "./identity.js";
import { interceptFetch } from "./intercept.js";
import { isPlain } from "./json.js";
import { checkOptions, duration, flag, oneOf, text } from "./options.js";
import { privateGateway } from "./private.js";
import { openScopes, scopes } from "./scope.js";
import { takePart, undoables } from "./undo.js";
const maxIdBytes = 200;
const rules = {
    scope: text,
    metadata: ["an object whose values are strings", (value) => isPlain(value) && Object.values(value).every(text[1])],
    onFailure: oneOf("keep", "undo"),
    functions: [
        "a list of what belay.tool or belay.step has returned",
        (value) => Array.isArray(value) && value.every((item) => typeof item === "function"),
    ],
    intercept: flag,
    patience: duration(0),
};
/**
 * Runs `body` as one start of the run `id`, and returns its value. The model requests, tools and steps inside it belong
 * to that run. What an earlier start has finished is replayed.
 *
 * @throws {Paused} if the run is paused, before `body` or after it.
 * @throws {Undone} once the run has been undone, before `body` or after it.
 * @throws {Unavailable} if the gateway can't be started or reached.
 */
export async function run(id, body, options = {}) {
    checkId(id);
    if (typeof body !== "function")
        throw new TypeError("use belay.run(id, function)");
    if (types.isGeneratorFunction(body)) {
        throw new TypeError("a generator's code would run after its scope has ended; iterate over it inside belay.run");
    }
    checkOptions("belay.run", options, rules);
    const { intercept = true, patience = defaultPatience } = options;
    const outer = scopes.getStore();
    const joined = enclosing(id);
    if (joined && options.scope && options.scope !== joined.opening.scope) {
        throw new Refused(`run ${JSON.stringify(id)} belongs to another scope; use another run id`);
    }
    const given = (options.functions ?? []).flatMap((wrapped) => undoables.get(wrapped) ?? []);
    if (joined) {
        for (const undoable of given)
            joined.functions.set(undoable.name, undoable);
        return await scopes.run(joined, body, view(joined));
    }
    const scope = {
        ...(await addressOf(id)),
        start: randomUUID(),
        functions: new Map(given.map((undoable) => [undoable.name, undoable])),
        opening: {},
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
    const { opening, release } = await hold({ ...scope, tenancy: options }, { on_failure: options.onFailure }, patience);
    scope.opening = opening;
    openScopes.count++;
    try {
        if (opening.undo)
            await takePart(scope);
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
/**
 * Takes back a run's writes, also after a success, and returns what has become of them.
 *
 * @throws {Paused} if a person has to decide about a write first.
 * @throws {Undoing} inside a scope of that run, so that the code leaves it. The scope then throws {@link Undone}.
 */
export async function undo(id, options = {}) {
    checkOptions("belay.undo", options, { scope: rules.scope, functions: rules.functions });
    const inside = enclosing(id);
    await sendTo(id, "ask-undo", {}, options.scope ?? inside?.opening.scope);
    if (inside)
        throw new Undoing(`run ${JSON.stringify(id)} has asked to be undone`);
    const unexpected = () => Promise.reject(new Refused("BELAY_URL does not lead to a Belay gateway that can undo"));
    return await run(id, unexpected, { ...options, intercept: false }).catch((error) => {
        if (error instanceof Undone)
            return error;
        throw error;
    });
}
/** Sends a request to a run from outside it. */
export async function sendTo(id, verb, body, scope) {
    checkId(id);
    await post({ ...(await addressOf(id)), tenancy: { scope } }, verb, body, defaultPatience);
}
async function addressOf(id) {
    const gateway = fromEnvironment()?.gateway ?? (await privateGateway());
    return { gateway, id, url: `${gateway.root}/runs/${encodeURIComponent(id)}` };
}
function enclosing(id) {
    let scope = scopes.getStore();
    while (scope && !(scope.open && scope.id === id))
        scope = scope.outer;
    return scope;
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
        const outcome = { error: thrown && messageOf(thrown.cause), interrupted, stop: thrown && isStop(thrown.cause) };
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
    if (ending.result.undoing)
        await takePart(scope, thrown);
    if (status === "paused" && !ending.awaiting) {
        if (thrown?.cause instanceof Paused && thrown.cause.runId === scope.id)
            return;
        throw new Paused(scope.id, pending ?? [], thrown);
    }
    if (status === "failed" && !thrown)
        warn(`${name} has failed, though its code threw nothing: ${reason}`);
}
