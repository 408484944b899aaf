#!/bin/bash
# Builds gVisor's programs, with Paddock's patches, into DIRECTORY, which is relative to the root of the repository.
#
# With --unpatched, it leaves the patches out, for the benchmarks' baselines.
#
# Usage: gvisor.sh DIRECTORY LDFLAGS [--unpatched]
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
out=$root/$1
rm -rf "$out" "$out.src"
mkdir -p "$out/gvisor-bin"

# Two of gVisor's helper programs are written in C.
module=$(go mod download -C tools/gvisor && go list -C tools/gvisor -m -f '{{.Dir}}' gvisor.dev/gvisor)
freestanding=(-O2 -static -nostdlib -ffreestanding -fno-stack-protector)
gcc "${freestanding[@]}" -o "$out/gvisor-bin/gvisor-sentry-prewarmer" "$module/runsc/prewarmer/prewarmer.c"
gcc "${freestanding[@]}" -o "$out/gvisor-bin/gvisor-proc-umounter" "$module/runsc/procumounter/procumounter.c"

# Go's module cache is read-only, so the patches and the generated seccomp filters go into a vendored copy of gVisor.
cp -r tools/gvisor "$out.src"
cd "$out.src"
export GOWORK=off
go mod vendor

# docs/gvisor-patches.md describes these changes.
if [[ ${3-} != --unpatched ]]; then
  cp -r _patches/pkg _patches/runsc vendor/gvisor.dev/gvisor/
  go run -C "$root" ./internal/host/bundle/patch "$PWD/vendor/gvisor.dev/gvisor" "$PWD"/_patches/*.patch
fi
go run ./filters >filters.txt
mv filters.txt vendor/gvisor.dev/gvisor/runsc/boot/filter/filter_precompiled.go

go build -ldflags="$2" -o "$out/runsc" ./runsc
go build -ldflags="$2" -o "$out/gvisor-bin/gvisor_sentry" ./sentry
rm -rf "$out.src"
