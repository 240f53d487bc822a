#!/usr/bin/env bash
# Lints the converter and checks its types.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/clients/toolchain.sh"
cd "$root/realmodel/convert"

python_env convert --constraint "$root/clients/requirements.txt" --requirement requirements.txt ruff mypy
PATH=$cache/convert/bin:$PATH
ruff check --no-cache .
ruff format --no-cache --check .
mypy --cache-dir "$cache/mypy-convert" .
