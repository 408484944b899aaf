#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu

missing=
for package; do
  case $package in
    debian-archive-keyring) [ -e /usr/share/keyrings/debian-archive-keyring.gpg ] ;;
    e2fsprogs) PATH=$PATH:/usr/sbin command -v mkfs.ext4 >/dev/null ;;
    xfsprogs) PATH=$PATH:/usr/sbin command -v mkfs.xfs >/dev/null ;;
    qemu-system-x86) command -v qemu-system-x86_64 >/dev/null ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) PATH=$PATH:/usr/sbin command -v "$package" >/dev/null ;;
  esac || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

# Not an error: the base template can come from an image, and a missing tool fails by itself.
give_up() {
  echo "Missing system packages:$missing. $1" >&2
  exit 0
}
command -v apt-get >/dev/null || give_up "Install them with your package manager."
sudo=
if [ "$(id -u)" != 0 ]; then
  sudo=sudo
  { sudo -n true || { [ -t 0 ] && sudo -v; }; } 2>/dev/null || give_up "Ask an administrator to install them."
fi

echo "Installing$missing" >&2
$sudo apt-get -qq update
# shellcheck disable=SC2086 # a list of words
$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends $missing >/dev/null
