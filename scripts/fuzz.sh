#!/bin/bash
# Runs each fuzz target for a while. Usage: fuzz.sh DURATION
set -euo pipefail
cd "$(dirname "$0")/.."

git grep --only-matching '^func Fuzz\w*' -- '*_test.go' | while IFS=: read -r file target; do
  echo "=== ${target#func } in $(dirname "$file")"
  go test -run='^$' -fuzz="^${target#func }$" -fuzztime="$1" "./$(dirname "$file")" </dev/null
done
