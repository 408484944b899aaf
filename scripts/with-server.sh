#!/bin/sh
# Runs a command with a home of its own, which is shut down and removed afterwards.
set -eu
unset PADDOCK_URL PADDOCK_API_KEY
paddock=$(cd "$(dirname "$0")/.." && pwd)/bin/paddock
PADDOCK_HOME=$(mktemp -d "${TMPDIR:-/var/tmp}/paddock-XXXXXX")
export PADDOCK_HOME
trap '"$paddock" shutdown --force; rm -rf "$PADDOCK_HOME"' EXIT
trap 'exit 130' INT TERM
"$@"
