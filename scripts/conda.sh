#!/bin/sh
# Installs a package from conda-forge under .build, and links one of its programs: conda.sh PACKAGE LINK.
set -eu

command -v micromamba >/dev/null || { echo "These tests need $1, which is installed with micromamba. Put that on your PATH." >&2; exit 1; }
prefix=$(pwd)/.build/conda/${2##*/}
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$1" >/dev/null
mkdir -p "${2%/*}"
ln -sf "$prefix/bin/${2##*/}" "$2"
