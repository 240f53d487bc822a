// Gives the test process, and the programs that it starts, the real binary and a store in a folder of their own.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

export const binary = process.env.BELAY;
assert.ok(binary, "set BELAY to the path of the belay binary, or run clients/typescript/check.sh");
for (const name of Object.keys(process.env)) {
  if (/^(BELAY_|OTEL_|LANGSMITH_|LANGCHAIN_|GOOGLE_|NODE_TEST_)/.test(name)) delete process.env[name];
}
process.env.BELAY_BINARY = binary;

const home = mkdtempSync(join(tmpdir(), "belay-test-"));
process.chdir(home);
process.on("exit", () => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));

export const folder = () => mkdtempSync(join(home, "test-"));
export const never = () => assert.fail("it ran");

/** Runs a belay command on the store of the test process, and returns what it prints as JSON. */
export async function cli(...args) {
  return JSON.parse((await promisify(execFile)(binary, ["--json", ...args])).stdout);
}

/** Starts `belay serve` on a store of its own, and sets BELAY_URL to it. */
export async function sharedGateway(t, env) {
  const options = { cwd: folder(), env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "ignore"] };
  const child = spawn(binary, ["serve", "--json", "--listen", "127.0.0.1:0"], options);
  const exited = once(child, "exit");
  const kill = () => (child.kill("SIGKILL"), exited);
  t.after(() => (delete process.env.BELAY_URL, kill()));
  let printed = "";
  for await (const line of createInterface(child.stdout)) {
    if ((printed += line).endsWith("}")) break;
  }
  process.env.BELAY_URL = JSON.parse(printed).url;
  return { kill };
}

/**
 * Starts a module that has `belay` and `pay` in scope, with `under` as the command before node. The child's `done`
 * gives its exit code and output.
 */
export function program(source, { under = [], env, ...options } = {}) {
  const imports = `
    import * as belay from ${JSON.stringify(import.meta.resolve("belay-client"))};
    import { pay } from ${JSON.stringify(import.meta.resolve("./world.js"))};`;
  const [command, ...args] = [...under, process.execPath, "--input-type=module", "--eval", imports + source];
  const child = spawn(command, args, { ...options, env: { ...process.env, ...env } });
  child.done = Promise.all([once(child, "exit"), text(child.stdout), text(child.stderr)]).then(
    ([[code], stdout, stderr]) => ({ code, stdout: stdout.trim(), stderr }),
  );
  return child;
}

/** Runs a program to its end, and returns what it printed. */
export async function output(source, options) {
  const { code, stdout, stderr } = await program(source, options).done;
  assert.equal(code, 0, stderr);
  return stdout;
}

/** Collects the warnings of a test. */
export function warnings(t) {
  const seen = [];
  t.mock.method(process, "emitWarning", (message) => seen.push(message));
  return seen;
}

/** Returns a promise with its own `resolve`. */
export function gate() {
  let resolve;
  return Object.assign(new Promise((settle) => (resolve = settle)), { resolve });
}
