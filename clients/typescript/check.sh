#!/usr/bin/env bash
# Lints the JavaScript and TypeScript of the repository, checks that dist/ is current, and tests the client.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/clients/toolchain.sh"

find_belay
node_env "$root/clients"
PATH=$root/clients/node_modules/.bin:$PATH
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$root"

eslint --config clients/eslint.config.js --max-warnings 0 clients interop packaging

# dist/ is committed, so that installing from a clone needs no compiler.
tsc --project clients/typescript --outDir "$scratch"
diff -r "$scratch" clients/typescript/dist || {
  echo "clients/typescript/dist is stale: remove it, and run 'npx tsc --project typescript' in clients/" >&2
  exit 1
}

tsc --project clients/typescript/test
node --test --test-reporter spec clients/typescript/test/*.test.js
