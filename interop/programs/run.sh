#!/usr/bin/env bash
# Runs whole programs in a run scope, and prints their table of interop/README.md. See --help.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/clients/toolchain.sh"
unset PYTHONDONTWRITEBYTECODE # Each framework is imported by more than one process.

find_belay
python_env programs --requirement "$root/interop/programs/requirements.txt"
python_env crewai --requirement "$root/interop/programs/crewai.txt"
cd "$root/interop"
CREWAI_PYTHON=$cache/crewai/bin/python exec "$cache/programs/bin/python" -m programs "$@"
