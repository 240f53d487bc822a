/** The gateway that a process starts for itself when BELAY_URL names none. */
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { carriedBinary } from "./binary.js";
import { Unavailable } from "./errors.js";
import { isObject, parse } from "./json.js";
const startTimeout = 60_000;
const keptOutput = 4096;
let current;
/** Where the first gateway found its store. One that took another after a chdir would repeat the runs' writes. */
let folder;
/** Returns the process's gateway, and starts one if none is alive. */
export function privateGateway() {
    return (current ??= start(() => (current = undefined)));
}
/** Calls `forget` once, when the gateway has failed to start or has exited. */
function start(forget) {
    const binary = process.env.BELAY_BINARY || carriedBinary() || "belay";
    const cwd = folder && existsSync(folder) ? folder : process.cwd();
    // In a session of its own, the gateway outlives a Ctrl-C and can record it. It exits when its standard input closes.
    const child = spawn(binary, ["serve", "--private"], { cwd, detached: true, windowsHide: true });
    let gateway;
    let stdout = "";
    let stderr = "";
    let over = false;
    return new Promise((resolve, reject) => {
        const timer = setTimeout(() => fail(`it was not ready after ${startTimeout / 1000} seconds`), startTimeout);
        function fail(why) {
            if (over)
                return;
            over = true;
            clearTimeout(timer);
            forget();
            if (gateway) {
                gateway.death = `the private Belay gateway has died: ${why}. Enter the scope again to continue the run`;
            }
            else {
                child.kill("SIGKILL");
                reject(new Unavailable(`the Belay gateway could not be started with ${binary}: ${why}`));
            }
        }
        const exited = (code, signal) => fail(signal ? `it was ended by ${signal}` : stderr.trim() || `it exited with code ${code}`);
        child.on("error", (error) => {
            const fix = "Install the package that `make dist` builds, put belay on PATH, or set BELAY_BINARY to its path";
            fail(`${error.code === "ENOENT" ? "there is no such program" : error.message}. ${fix}`);
        });
        // A failure to start waits for the last of its message. A death must be known at once.
        child.on("close", exited).on("exit", (code, signal) => gateway && exited(code, signal));
        // The streams are missing if the process has run out of file descriptors.
        child.stderr?.setEncoding("utf8").on("data", (chunk) => (stderr = (stderr + chunk).slice(-keptOutput)));
        child.stdout?.setEncoding("utf8").on("data", (chunk) => {
            if (gateway || !(stdout += chunk).includes("\n"))
                return;
            const ready = parse(stdout.slice(0, stdout.indexOf("\n")));
            if (!isObject(ready) || typeof ready.url !== "string" || typeof ready.program_key !== "string") {
                return fail("it is not the belay program, or is too old. Set BELAY_BINARY to the right one");
            }
            clearTimeout(timer);
            folder = cwd;
            child.unref();
            for (const pipe of [child.stdin, child.stdout, child.stderr])
                pipe.unref();
            resolve((gateway = { root: ready.url.replace(/\/+$/, ""), programKey: ready.program_key }));
        });
    });
}
