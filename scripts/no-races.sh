#!/bin/sh
# Runs a command, and fails if the race detector reported a race in any process that the command started. The reports go
# to a temporary directory, because the logs of a test's server and runners are deleted with the server's home.
#
# Usage: no-races.sh COMMAND [ARG...]
set -eu
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports" # some tests run as an ordinary user

status=0
GORACE="log_path=$reports/race atexit_sleep_ms=0" "$@" || status=$?
if [ -n "$(ls "$reports")" ]; then
  cat "$reports"/* >&2
  echo "The race detector reported the races above." >&2
  exit 1
fi
exit "$status"
