#!/bin/sh
# Creates LINK as a symlink to a PostgreSQL server for the tests. The server comes from conda-forge if micromamba is
# installed, and from the system's packages otherwise.
#
# Usage: postgres.sh LINK
set -eu

if command -v micromamba >/dev/null; then
  exec scripts/conda.sh postgresql=18 "$1"
fi

# Prints the path of the system's server, or nothing. A server on PATH is preferred to Debian's versioned directories.
find_postgres() {
  found=
  for program in /usr/lib/postgresql/*/bin/postgres "$(command -v postgres || true)"; do
    if [ -x "$program" ]; then
      found=$program
    fi
  done
  echo "$found"
}

if [ -z "$(find_postgres)" ]; then
  scripts/packages.sh postgresql
fi
mkdir -p "${1%/*}"
ln -sf "$(find_postgres)" "$1"
