#!/usr/bin/env bash
# Runs the official MCP conformance suite against the gateway, behind which is the Go SDK's reference
# server. Arguments go to the suite, such as --scenario NAME.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
source "$root/clients/toolchain.sh"

node -e 'process.exit(process.versions.node.split(".")[0] < 22 ? 1 : 0)' || { echo "the suite needs Node.js 22 or later" >&2; exit 2; }
find_belay
node_env "$here"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export REFERENCE_SERVER=$work/reference
go build -C "$root" -o "$REFERENCE_SERVER" github.com/modelcontextprotocol/go-sdk/conformance/everything-server

cd "$work"
"$BELAY" serve -f "$here/belay.yaml" --store "$work/belay.db" --listen 127.0.0.1:0 >log 2>&1 &
gateway=$!
trap 'kill "$gateway" 2>/dev/null; wait; rm -rf "$work"' EXIT
until url=$(grep -m1 -oE 'http://127\.0\.0\.1:[0-9]+' log); do
  kill -0 "$gateway" 2>/dev/null || { cat log >&2; exit 1; }
  sleep 0.1
done
"$here/node_modules/.bin/conformance" server --url "${url%%$'\n'*}/mcp" --expected-failures "$here/expected-failures.yaml" "$@"
