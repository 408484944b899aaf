#!/bin/sh
# Packs bin/paddock into dist/: a tarball, a .deb, the image, the chart, the SDKs' packages and their checksums. Usage: dist.sh VERSION
set -eu
cd "$(dirname "$0")/.."
version=$1
arch=$(go env GOARCH)
stage=.build/dist
umask 022
rm -rf dist "$stage"
mkdir -p dist

name=paddock-$version-linux-$arch
install -D -m 755 -t "$stage/$name" bin/paddock
install -m 644 -t "$stage/$name" README.md LICENSE NOTICE .build/NOTICES deploy/systemd/paddock.service
install -D -m 644 -t "$stage/$name/docs" docs/*.md docs/*.png
tar --create --gzip --file="dist/$name.tar.gz" --directory="$stage" --sort=name --owner=0 --group=0 --numeric-owner "$name"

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
  echo "There is no dpkg-deb here, so there is no .deb." >&2
fi

go run ./deploy/image --version "$version" --out "dist/paddock-$version-$arch.oci.tar"

# As `helm package` would, so that a release needs no Helm.
cp -R deploy/helm/paddock "$stage/paddock"
sed -i -E "s/^(version|appVersion): .*/\1: \"$version\"/" "$stage/paddock/Chart.yaml"
tar --create --gzip --file="dist/paddock-chart-$version.tgz" --directory="$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 paddock

find .build/sdk -maxdepth 1 -type f -exec cp -t dist {} +

cd dist
sha256sum paddock* | tee SHA256SUMS
