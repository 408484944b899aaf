#!/bin/sh
# Upgrades the release in the cluster that `make cluster` keeps, to bin/paddock and the chart as they are now.
# The arguments are Helm's, as in --set settings.pool-size=0.
set -eu
cd "$(dirname "$0")/../../.."

if [ -z "${RIG_DIR:-}" ]; then
  [ -x .build/enter ] || { echo "There is no cluster. Run make cluster." >&2; exit 1; }
  exec .build/enter test/cluster/up/reload.sh "$@"
fi

tag=$(sha256sum bin/paddock | cut -c1-12)
go run ./deploy/image --version "$tag" --out "$RIG_DIR/reload.tar"
printf '%s\n' "$RIG_DIR"/node*/containerd.sock |
  xargs -P2 -I{} ctr --address {} --namespace k8s.io images import "$RIG_DIR/reload.tar" >/dev/null
for file in "$RIG_DIR"/values-*.yaml; do
  set -- "$@" --values "$file"
done
helm upgrade paddock deploy/helm/paddock --namespace paddock --set-string image.tag="$tag" "$@" >/dev/null
echo "The pods are moving to localhost/paddock:$tag."
