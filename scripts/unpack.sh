#!/bin/sh
# Downloads Debian packages and unpacks them into DIRECTORY. They are not installed, so none of their services start.
#
# Usage: unpack.sh DIRECTORY PACKAGE...
set -eu

directory=$1
shift
if ! command -v apt-get >/dev/null; then
  echo "These tests need the Debian packages $*. Run them on Debian or Ubuntu." >&2
  exit 1
fi

rm -rf "$directory" "$directory.new"
mkdir -p "$directory.new"
(
  cd "$directory.new"
  download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"; }
  download "$@" 2>/dev/null || { apt-get -qq update && download "$@"; }
  for package in *.deb; do
    dpkg-deb --extract "$package" . && rm "$package"
  done
)
mv "$directory.new" "$directory"
