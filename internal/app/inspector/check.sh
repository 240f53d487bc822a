#!/usr/bin/env bash
# Lints the inspector's scripts and checks their types, with the tools that clients/ pins.
set -euo pipefail

root=$(cd "$(dirname "$0")/../../.." && pwd)
source "$root/clients/toolchain.sh"

node_env "$root/clients"
PATH=$root/clients/node_modules/.bin:$PATH
cd "$root/internal/app/inspector"

eslint --max-warnings 0 .
tsc --project .
