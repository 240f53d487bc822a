#!/usr/bin/env bash
# Runs real agent frameworks against Belay, and prints the table of docs/interop.md. See --help.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/clients/toolchain.sh"
unset PYTHONDONTWRITEBYTECODE # Each framework is imported by more than one process.

packages=(--requirement "$root/interop/requirements.txt")
[[ " $* " != *" --ci "* ]] || packages=(--constraint "$root/interop/requirements.txt" 'agno[mcp,openai]' anthropic)

find_belay
python_env interop "${packages[@]}"
node_env "$root/interop"
exec "$cache/interop/bin/python" "$root/interop/run.py" "$@"
