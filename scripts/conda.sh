#!/bin/sh
# Installs a package from conda-forge under .build/conda, and creates LINK as a symlink to the package's program of the
# same name.
#
# Usage: conda.sh PACKAGE LINK
set -eu

package=$1
link=$2
program=${link##*/}
prefix=$(pwd)/.build/conda/$program

if ! command -v micromamba >/dev/null; then
  echo "These tests need $package, which is installed with micromamba. Put micromamba on your PATH." >&2
  exit 1
fi

rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" >/dev/null
mkdir -p "${link%/*}"
ln -sf "$prefix/bin/$program" "$link"
