#!/usr/bin/env bash
# Lints the repository's Python, checks the clients' types, and tests the clients as installed from this clone.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/clients/toolchain.sh"

find_belay
python_env check --requirement "$root/clients/requirements.txt" --reinstall-package belay-client "$root/clients/python"
PATH=$cache/check/bin:$PATH
cd "$root"

ruff check --no-cache clients examples interop packaging test/tutorials
ruff format --no-cache --check clients examples interop packaging test/tutorials
mypy --strict --python-version 3.10 --cache-dir "$cache/mypy" clients/python/src
mypy --strict --ignore-missing-imports --cache-dir "$cache/mypy-example" examples/memory/remember.py
mypy --strict --cache-dir "$cache/mypy-example" examples/order-python

clients/typescript/check.sh

# The tests start many programs, which would otherwise compile the frameworks anew each time.
export PYTHONDONTWRITEBYTECODE='' PYTHONPYCACHEPREFIX=$cache/bytecode
pytest --quiet --tb short -p no:cacheprovider clients/python/tests test/tutorials
