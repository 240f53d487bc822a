#!/usr/bin/env bash
# Runs real agent frameworks against Belay, and prints the tables of interop/README.md. See --help.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/clients/toolchain.sh"
unset PYTHONDONTWRITEBYTECODE # Each framework is imported by more than one process.

packages=(--requirement "$root/interop/requirements.txt")
[[ " $* " != *" --ci "* ]] || packages=(--constraint "$root/interop/requirements.txt" 'agno[mcp,openai]' anthropic)

find_belay
python_env interop "${packages[@]}"
node_env "$root/interop"
"$cache/interop/bin/python" "$root/interop/run.py" "$@"

# The other options choose from the first table only.
[[ $# -gt 0 && $* != --ci ]] || exec "$root/interop/programs/run.sh" "$@"
