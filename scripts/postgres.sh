#!/bin/sh
# Links a PostgreSQL server for the tests: conda-forge's if there is micromamba, and else the system's. Usage: postgres.sh LINK
set -eu

if command -v micromamba >/dev/null; then
  exec scripts/conda.sh postgresql=18 "$1"
fi
installed() { printf '%s\n' /usr/lib/postgresql/*/bin/postgres "$(command -v postgres)" | while read -r program; do [ ! -x "$program" ] || echo "$program"; done | tail -n 1; }
[ -n "$(installed)" ] || scripts/packages.sh postgresql
mkdir -p "${1%/*}"
ln -sf "$(installed)" "$1"
