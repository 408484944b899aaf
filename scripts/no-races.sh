#!/bin/sh
# Runs a command, and fails if the race detector of any process that it starts has reported a race.
# A server's or a runner's own output is removed with its home, so the reports go to a folder instead.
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
