#!/bin/sh
# Builds a released commit, without its dashboard, and its base template. Usage: release.sh COMMIT FOLDER
set -eu
cd "$(dirname "$0")/.."
if ! git cat-file -e "$1^{commit}" 2>/dev/null && ! git fetch --quiet --unshallow; then
  echo "The clone does not have the released commit $1. Use a clone with its whole history." >&2
  exit 1
fi
rm -rf "$2"
mkdir -p "$2"
git archive "$1" | tar -x -C "$2"
# Not with this make's own flags, which may say that bin/paddock is not to be built.
MAKEFLAGS='' make -C "$2" base HAS_NODE=
