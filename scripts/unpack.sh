#!/bin/sh
# Unpacks Debian packages into a folder without installing them, so that no service starts: unpack.sh FOLDER PACKAGE...
set -eu

command -v apt-get >/dev/null || { echo "These tests take $* from Debian's packages. Run them on Debian or Ubuntu." >&2; exit 1; }
folder=$1
shift
rm -rf "$folder" "$folder.new"
mkdir -p "$folder.new"
(
  cd "$folder.new"
  download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"; }
  download "$@" 2>/dev/null || { apt-get -qq update && download "$@"; }
  for package in *.deb; do
    dpkg-deb --extract "$package" . && rm "$package"
  done
)
mv "$folder.new" "$folder"
