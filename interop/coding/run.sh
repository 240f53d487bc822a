#!/usr/bin/env bash
# Runs the real Codex and Claude Code against a scripted model, and prints the table of interop/README.md. See --help.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/clients/toolchain.sh"

find_belay
node_env "$root/interop/coding"
PYTHONPATH=$root/interop exec python3 -m coding "$@"
