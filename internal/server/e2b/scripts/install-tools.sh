# Installs the tools that E2B's clients expect of every image.
# shellcheck shell=sh
wanted=
for tool in bash sudo curl git; do
  command -v "$tool" >/dev/null || wanted="$wanted $tool"
done
command -v pgrep >/dev/null || wanted="$wanted procps"
sockets=
command -v ss >/dev/null || sockets=iproute2
[ -n "$wanted$sockets" ] || exit 0
# shellcheck disable=SC2086 # lists of words
if command -v apt-get >/dev/null; then
  apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates $wanted $sockets
elif command -v apk >/dev/null; then
  apk add --no-cache ca-certificates $wanted $sockets
elif command -v dnf >/dev/null; then
  dnf install --assumeyes $wanted ${sockets%2}
else
  false
fi || echo "These could not be installed:$wanted $sockets"
[ -x /bin/bash ] || { echo "E2B's clients run every command with /bin/bash, which the image does not have"; exit 1; }
