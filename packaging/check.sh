#!/usr/bin/env bash
# Builds this machine's packages around $BELAY, and uses them as a newcomer would: see packages.test.js.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/clients/toolchain.sh"

find_belay
node_env "$root/clients"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

mkdir "$scratch/dist"
platform=$("$BELAY" version)
platform=${platform##* }
ln -s "$BELAY" "$scratch/dist/belay-${platform/\//-}"
# An installer must pass over the packages of another platform, whatever they hold.
echo "not a program" >"$scratch/dist/belay-windows-amd64.exe"
"$root/packaging/build.sh" "$scratch/dist"

python3 -m venv "$scratch/venv"
"$cache/uv-$uv_version/bin/uv" pip install --quiet --python "$scratch/venv" \
  --constraint "$root/interop/requirements.txt" agno openai

SCRATCH=$scratch node --test --test-reporter spec "$root/packaging/packages.test.js"
