#!/bin/sh
# Runs a command with a temporary PADDOCK_HOME, in which the CLI starts a server on first use. Afterwards the server is
# shut down and the home is deleted.
#
# Usage: with-server.sh COMMAND [ARG...]
set -eu
unset PADDOCK_URL PADDOCK_API_KEY
paddock=$(cd "$(dirname "$0")/.." && pwd)/bin/paddock
PADDOCK_HOME=$(mktemp -d "${TMPDIR:-/var/tmp}/paddock-XXXXXX")
export PADDOCK_HOME
trap '"$paddock" shutdown --force; rm -rf "$PADDOCK_HOME"' EXIT
trap 'exit 130' INT TERM
"$@"
