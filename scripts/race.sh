#!/bin/sh
# Builds DIRECTORY/paddock, whose server and runner have the race detector. The guest agent is built as usual, because
# the detector needs a C library and the guest agent must be static.
#
# Usage: race.sh DIRECTORY
set -eu
cd "$(dirname "$0")/.."
out=$PWD/$1
payload=$PWD/internal/host/bundle/payload
mkdir -p "$out/runner"

CGO_ENABLED=1 go build -race -o "$out/runner/paddock-runner" ./cmd/paddock-runner
go run ./internal/host/bundle/pack runner "$out/runner" "$out"

# The overlay embeds this runner without replacing the usual runner in the source tree.
printf '{"Replace": {"%s": "%s", "%s": "%s"}}\n' \
  "$payload/runner.tar.zst" "$out/runner.tar.zst" "$payload/runner.sha256" "$out/runner.sha256" >"$out/overlay.json"
CGO_ENABLED=1 go build -race -overlay "$out/overlay.json" -o "$out/paddock" ./cmd/paddock
