#!/usr/bin/env bash
# Lints clients/ and interop/, checks the clients' types, and tests the clients as installed from this clone.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/clients/toolchain.sh"

find_belay
python_env check --requirement "$root/clients/requirements.txt" --reinstall-package belay-client "$root/clients/python"
node_env "$root/clients"
PATH=$cache/check/bin:$root/clients/node_modules/.bin:$PATH
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$root"

ruff check --no-cache clients interop
ruff format --no-cache --check clients interop
mypy --strict --python-version 3.10 --cache-dir "$cache/mypy" clients/python/src
eslint --config clients/eslint.config.js --max-warnings 0 clients interop

# dist/ is committed, so that installing from a clone needs no compiler.
tsc --project clients/typescript --outDir "$scratch/dist"
diff -r "$scratch/dist" clients/typescript/dist || {
  echo "clients/typescript/dist is stale: run 'npx tsc --project typescript' in clients/" >&2
  exit 1
}

echo '{"type": "module"}' >"$scratch/package.json"
cp clients/typescript/test/*.js "$scratch"
(cd "$scratch" && npm install --offline --install-links "$root/clients/typescript" && node --test --test-reporter spec ./*.js)
# The tests start many programs, which would otherwise compile the frameworks anew each time.
export PYTHONDONTWRITEBYTECODE='' PYTHONPYCACHEPREFIX=$cache/bytecode
pytest --quiet --tb short -p no:cacheprovider clients/python/tests
