#!/bin/bash
# Runs each fuzz target in the repository for DURATION, such as 30s.
#
# Usage: fuzz.sh DURATION
set -euo pipefail
cd "$(dirname "$0")/.."

git grep --only-matching '^func Fuzz\w*' -- '*_test.go' | while IFS=: read -r file declaration; do
  target=${declaration#func }
  package=$(dirname "$file")
  echo "=== $target in $package"
  go test -run='^$' -fuzz="^$target$" -fuzztime="$1" "./$package" </dev/null
done
