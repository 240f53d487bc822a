#!/usr/bin/env node
/** The `belay` command of the built package. It runs the carried binary as if it were that program itself. */
import { spawn, spawnSync } from "node:child_process";
import { constants } from "node:os";
import { carriedBinary, platformPackage } from "./binary.js";
const onWindows = process.platform === "win32";
const signals = onWindows
    ? ["SIGINT", "SIGBREAK", "SIGHUP"]
    : ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"];
function quit(message) {
    console.error(`belay: ${message}`);
    process.exit(1);
}
/**
 * A terminal sends Ctrl-C to the binary too, which would take a forwarded one for a second and stop at once, in the
 * middle of a write.
 */
function reachedBinary(signal) {
    if (onWindows)
        return true;
    if (signal !== "SIGINT" && signal !== "SIGQUIT")
        return false;
    const { stdout, status } = spawnSync("/bin/ps", ["-o", "pgid=", "-o", "tpgid=", "-p", String(process.pid)]);
    if (status !== 0)
        return process.stdin.isTTY === true;
    const [group, foreground] = String(stdout).trim().split(/\s+/);
    return group === foreground;
}
// PATH is not searched, since it may lead back to this launcher.
const binary = carriedBinary() ??
    quit(`${platformPackage}, which holds the binary, is not installed. Install its tarball, which \`make dist\` builds`);
let child = undefined;
// The listeners come first, so that no signal can end the launcher and leave the binary running.
for (const signal of signals)
    process.on(signal, () => reachedBinary(signal) || child?.kill(signal));
child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => quit(`${binary} can't be run: ${error.message}`));
child.on("exit", (code, signal) => {
    if (!signal)
        process.exit(code ?? 1);
    // The launcher ends by the same signal. Node ignores a few, and for those it exits as a shell would report them.
    process.exitCode = 128 + constants.signals[signal];
    process.removeAllListeners(signal);
    if (signal !== "SIGUSR1")
        process.kill(process.pid, signal);
});
