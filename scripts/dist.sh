#!/bin/sh
# Writes the files of a release into dist/: a tarball, a .deb, the container image, the Helm chart, the SDKs' packages
# and their checksums. `make dist` first builds bin/paddock and the SDKs.
#
# Usage: dist.sh VERSION
set -eu
cd "$(dirname "$0")/.."
version=$1
arch=$(go env GOARCH)
stage=.build/dist
umask 022
rm -rf dist "$stage"
mkdir -p dist

# Usage: pack_tarball OUT DIRECTORY [TAR_OPTION...], where DIRECTORY is within $stage.
pack_tarball() {
  out=$1
  directory=$2
  shift 2
  tar --create --gzip --file="$out" --directory="$stage" \
    --sort=name --owner=0 --group=0 --numeric-owner "$@" "$directory"
}

name=paddock-$version-linux-$arch
install -D -m 755 -t "$stage/$name" bin/paddock
install -m 644 -t "$stage/$name" README.md LICENSE NOTICE .build/NOTICES deploy/systemd/paddock.service
install -D -m 644 -t "$stage/$name/docs" docs/*.md docs/*.png
pack_tarball "dist/$name.tar.gz" "$name"

if command -v dpkg-deb >/dev/null; then
  deb=$stage/deb
  scripts/install.sh "$deb/usr"
  install -D -m 644 -t "$deb/usr/lib/systemd/system" deploy/systemd/paddock.service
  mkdir "$deb/DEBIAN"
  cat > "$deb/DEBIAN/control" <<EOF
Package: paddock
Version: $version
Architecture: $arch
Maintainer: The Paddock Authors
Installed-Size: $(du -sk "$deb/usr" | cut -f1)
Recommends: ca-certificates, debian-archive-keyring, mmdebstrap, uidmap
Suggests: e2fsprogs, qemu-system-x86
Section: admin
Priority: optional
Homepage: https://github.com/paddock-run/paddock
Description: disposable Linux computers for AI agents
 Paddock runs untrusted code in gVisor sandboxes or microVMs, behind an HTTP API and a CLI.
EOF
  dpkg-deb --root-owner-group -Zgzip --build "$deb" "dist/paddock_${version}_$arch.deb" >/dev/null
else
  echo "Skipping the .deb, because dpkg-deb is not installed." >&2
fi

go run ./deploy/image --version "$version" --out "dist/paddock-$version-$arch.oci.tar"

# This does the work of `helm package`, so that building a release does not need Helm.
cp -R deploy/helm/paddock "$stage/paddock"
sed -i -E "s/^(version|appVersion): .*/\1: \"$version\"/" "$stage/paddock/Chart.yaml"
pack_tarball "dist/paddock-chart-$version.tgz" paddock --mtime=@0

find .build/sdk -maxdepth 1 -type f -exec cp -t dist {} +

cd dist
sha256sum paddock* | tee SHA256SUMS
