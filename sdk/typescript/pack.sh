#!/bin/sh
# Compiles the SDK, as ES modules and as CommonJS, and packs it into a directory. Usage: pack.sh DIRECTORY
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(cd "$1" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

tsc --project "$here/tsconfig.build.json" --outDir "$stage/dist"
tsc --project "$here/tsconfig.build.json" --outDir "$stage/dist/cjs" --module commonjs --moduleResolution node10 --noCheck
echo '{ "type": "commonjs" }' >"$stage/dist/cjs/package.json"
cp "$here/package.json" "$here/README.md" "$here/../../LICENSE" "$stage"
rm -f "$out"/paddock-run-sdk-*.tgz
cd "$stage" && npm pack --loglevel=warn --offline --pack-destination "$out"
