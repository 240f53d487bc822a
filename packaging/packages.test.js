// Installs the built packages with no Go and no belay on PATH, and with a registry that counts requests.
// check.sh puts the packages in $SCRATCH/dist, and a virtual environment that has only agno in $SCRATCH/venv.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { answer } from "../clients/typescript/test/formats.js";
import { serve, world } from "../clients/typescript/test/world.js";

const root = dirname(dirname(fileURLToPath(import.meta.url)));
const scratch = process.env.SCRATCH;
const dist = join(scratch, "dist");
const tarball = join(
  dist,
  readdirSync(dist).find((name) => /^belay-client-\d/.test(name)),
);
const onPath = (name) =>
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);

const PATH = join(scratch, "bin");
mkdirSync(PATH);
symlinkSync(process.execPath, join(PATH, "node"));
for (const name of ["npm", "sh"]) symlinkSync(onPath(name), join(PATH, name));

/** Makes an empty project. Its `run` returns what a command prints there, and the test fails if that asks a registry. */
async function project(t, name) {
  const cwd = join(scratch, name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');
  const asked = [];
  const registry = await serve(t, (request, response) => (asked.push(request.url), response.writeHead(404).end()));
  t.after(() => assert.deepEqual(asked, []));
  const env = {
    PATH,
    HOME: cwd,
    DO_NOT_TRACK: "1",
    AGNO_TELEMETRY: "false",
    PIP_INDEX_URL: registry,
    PIP_DISABLE_PIP_VERSION_CHECK: "1",
    npm_config_registry: registry,
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
  };
  const run = async (command, ...args) =>
    (await promisify(execFile)(command, args, { cwd, env, timeout: 120_000 })).stdout.trim();
  return { cwd, env, run };
}

/** Starts an agent against a model that alternates a fresh charge and a 500, and then twice against a sound one. */
async function chargesOnce(t, start) {
  const w = await world(t);
  w.beforeAnswer = (request, response) => {
    // A second charge ends the alternation, so that a failing test ends too.
    if (w.charges.length > 1 || w.asked.length > 50) response.writeHead(400).end();
    else if (w.asked.length % 2 === 0) response.writeHead(500).end();
    else answer(request.url, {}, response, { id: `fresh_${w.asked.length}` });
  };
  await Promise.allSettled([start(w.url)]);
  assert.equal(w.charges.length, 1);
  assert.ok(w.asked.length > 2 && w.asked.length <= 50);

  w.beforeAnswer = undefined;
  assert.equal(await start(w.url), "Paid: rcpt-1");
  const asked = w.asked.length;
  assert.equal(await start(w.url), "Paid: rcpt-1");
  assert.deepEqual([w.charges.length, w.asked.length], [1, asked]);
}

test("the wheel", async (t) => {
  const { run } = await project(t, "python");
  const script = (name) => join(scratch, "venv/bin", name);
  await run(script("pip"), "install", "--no-index", "--find-links", dist, "belay-client");
  assert.match(await run(script("belay"), "version"), /^belay /);
  await chargesOnce(t, (url) => run(script("python"), join(root, "packaging/agent.py"), url));
});

test("the npm package", async (t) => {
  const { cwd, env, run } = await project(t, "node");
  const belay = join(cwd, "node_modules/.bin/belay");
  await run("npm", "install", tarball);
  await run("npm", "ci");
  const installed = readdirSync(join(cwd, "node_modules")).filter((name) => name.startsWith("belay"));
  assert.deepEqual(installed, ["belay-client", `belay-client-${process.platform}-${process.arch}`]);

  await t.test("its launcher passes on output and the exit status", async () => {
    assert.match(await run(belay, "version"), /^belay /);
    await assert.rejects(run(belay, "no-such-command"), { code: 2 });
  });

  await t.test("its launcher forwards signals", async () => {
    for (const signal of ["SIGTERM", "SIGINT"]) {
      const child = spawn(belay, ["serve", "--json", "--listen", "127.0.0.1:0"], { cwd, env, detached: true });
      await once(child.stdout, "data");
      child.kill(signal);
      // The server exits with 0 only after a signal, and its output ends only when it has exited.
      const [[code]] = await Promise.all([once(child, "exit"), text(child.stderr)]);
      assert.equal(code, 0);
    }
  });

  await t.test("an agent runs, and is replayed", async (t) => {
    symlinkSync(join(root, "clients/node_modules/openai"), join(cwd, "node_modules/openai"));
    copyFileSync(join(root, "packaging/agent.js"), join(cwd, "agent.js"));
    await chargesOnce(t, (url) => run("node", "agent.js", url));
  });

  await t.test("without its binary, the launcher says what to install", async () => {
    rmSync(join(cwd, "node_modules", installed[1]), { recursive: true });
    await assert.rejects(run(belay, "version"), { code: 1, stderr: /is not installed/ });
  });
});

test("the npm package asks no registry for a binary whose tarball is missing", async (t) => {
  const { cwd, run } = await project(t, "alone");
  copyFileSync(tarball, join(cwd, "client.tgz"));
  await run("npm", "install", "./client.tgz");
  await assert.rejects(run(join(cwd, "node_modules/.bin/belay"), "version"), { stderr: /is not installed/ });
});

test("the TypeScript client installs from the clone, and hides no belay command", async (t) => {
  const { cwd, run } = await project(t, "clone");
  await run("npm", "install", "--install-links", join(root, "clients/typescript"));
  const source = 'import { step } from "belay-client"; console.log(await step("add", (n) => n + 1)(1))';
  assert.equal(await run("node", "--input-type=module", "--eval", source), "2");
  assert.ok(!existsSync(join(cwd, "node_modules/.bin/belay")));
});
