#!/bin/sh
# Writes the root of a microVM's pod: Debian with QEMU, mke2fs and, as /kernel.deb, the kernel that guests boot. Usage: microvm-root.sh OUT.tar
set -eu

# shellcheck disable=SC2016 # the hooks' own shells expand them
mmdebstrap --variant=apt --include=qemu-system-x86,e2fsprogs --format=tar \
  --aptopt="Acquire::Retries \"3\"; $(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)" \
  --customize-hook='chroot "$1" sh -c "apt-cache depends linux-image-cloud-amd64 | grep -o \"linux-image-[0-9].*\" | xargs apt-get download"' \
  --customize-hook='mv "$1"/linux-image-*.deb "$1"/kernel.deb && rm "$1"/etc/apt/apt.conf.d/99mmdebstrap' \
  trixie "$1.new"
mv "$1.new" "$1"
