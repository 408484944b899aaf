#!/bin/sh
# Writes the root file system of a microVM's pod as a tar. It is Debian with QEMU and mke2fs, and has the kernel that
# guests boot at /kernel.deb.
#
# Usage: microvm-root.sh OUT.tar
set -eu

# linux-image-cloud-amd64 is a metapackage, and the kernel is in the versioned package that it depends on.
download_kernel='apt-cache depends linux-image-cloud-amd64 | grep -o "linux-image-[0-9].*" | xargs apt-get download'

# shellcheck disable=SC2016 # $1 is expanded by the hook's own shell, where it is the new root
mmdebstrap --variant=apt --include=qemu-system-x86,e2fsprogs --format=tar \
  --aptopt="Acquire::Retries \"3\"; $(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)" \
  --customize-hook="chroot \"\$1\" sh -c '$download_kernel'" \
  --customize-hook='mv "$1"/linux-image-*.deb "$1"/kernel.deb && rm "$1"/etc/apt/apt.conf.d/99mmdebstrap' \
  trixie "$1.new"
mv "$1.new" "$1"
