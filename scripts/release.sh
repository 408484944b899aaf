#!/bin/sh
# Builds an earlier release and its base template in DIRECTORY, for the upgrade tests. The dashboard is left out.
#
# Usage: release.sh COMMIT DIRECTORY
set -eu
cd "$(dirname "$0")/.."
if ! git cat-file -e "$1^{commit}" 2>/dev/null && ! git fetch --quiet --unshallow; then
  echo "The clone does not have the released commit $1. Use a clone with its whole history." >&2
  exit 1
fi
rm -rf "$2"
mkdir -p "$2"
git archive "$1" | tar -x -C "$2"
# The calling make's flags are dropped, because they may say not to build bin/paddock.
MAKEFLAGS='' make -C "$2" base HAS_NODE=
