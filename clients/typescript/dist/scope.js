/** Which run the running code belongs to. */
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { warnOnce } from "./errors.js";
import { defaultPatience, fromEnvironment } from "./gateway.js";
import { Occurrences } from "./identity.js";
export const scopes = new AsyncLocalStorage();
/** Random text that tells this process from the others of a start. */
export const processId = randomUUID();
const occurrencesByRun = new Map();
/** Returns the scope that work belongs to. Work that has outlived its scope belongs to none, which deserves a warning. */
export function currentScope(work) {
    const scope = scopes.getStore();
    if (!scope || scope.open)
        return scope;
    const fix = "Await all of the work, streams included, inside belay.run";
    warnOnce("outlived", `${work} came after the scope of run ${JSON.stringify(scope.id)}, and is no part of it. ${fix}`);
    return undefined;
}
/** Returns the start that a call belongs to: that of its scope, or else that of the run in BELAY_URL. */
export function currentStart(name, isStep) {
    const scope = currentScope(`a call of ${name}`);
    if (scope)
        return scope;
    const run = fromEnvironment()?.run;
    if (!run)
        return undefined;
    const occurrences = occurrencesByRun.get(run.url) ?? new Occurrences();
    if (isStep)
        occurrencesByRun.set(run.url, occurrences);
    // Under `belay exec` the gateway knows the start.
    const start = isStep && !process.env.BELAY_RUN_ID ? processId : undefined;
    return { ...run, start, patience: defaultPatience, occurrences };
}
