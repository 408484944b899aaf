#!/bin/bash
# Turns a seed of Debian into the base template. It runs as root in a sandbox,
# which may only download. "step:FROM:TO:TEXT" moves the progress bar, and
# "registry PRESET URL" puts that URL's host in a preset.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

read -ra packages <<< "$PACKAGES"

echo "step:0:10:Installing Debian"
chmod 1777 /tmp /var/tmp
rm -f /etc/dpkg/dpkg.cfg.d/{99mmdebstrap,docker*}
echo "$DPKG_CONFIG_LINES" > /etc/dpkg/dpkg.cfg.d/paddock
printf '#!/bin/sh\n# A sandbox has no init system to start services with.\nexit 101\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
if [[ ! -s /var/lib/dpkg/status ]]; then
  # The packages were only extracted. Others need users and awk before their turn.
  ln -sf mawk /usr/bin/awk
  dpkg --force-depends --install /var/cache/apt/archives/base-passwd_*.deb
  dpkg --force-depends --install /var/cache/apt/archives/*.deb
fi

rm -f /etc/apt/apt.conf.d/{99mmdebstrap,docker-*}
cat > /etc/apt/apt.conf.d/50paddock <<EOF
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
$APT_CONFIG_LINES
EOF
if [[ -n $DEBIAN_MIRROR ]]; then
  rm -f /etc/apt/sources.list.d/*
  echo "deb $DEBIAN_MIRROR $DEBIAN_SUITE main" > /etc/apt/sources.list
fi
# In memory, since the image may serve servers that have other roots.
echo "$GATEWAY_ROOT" > /dev/shm/gateway.pem
apt=(apt-get --yes -o Acquire::https::CAInfo=/dev/shm/gateway.pem -o Dpkg::Use-Pty=0)

echo "step:10:12:Reading the package lists"
"${apt[@]}" update --error-on=any
if [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u) != installed ]]; then
  echo "step:12:90:Installing packages"
  "${apt[@]}" -o APT::Status-Fd=3 install "${packages[@]}" 3>&1
fi

echo "step:90:97:Asking the package tools for their registries"
# shellcheck disable=SC2016 # apt's own variable
apt-get indextargets --format 'registry apt $(REPO_URI)' | sort -u
echo "registry npm $(npm config get registry --logs-max=0 --cache=/tmp/npm)"
python3 -B -c '
from pip._internal.models.index import PyPI
print("registry pypi", PyPI.simple_url)
print("registry pypi", "https://" + PyPI.file_storage_domain)'
# The template has no Go, so this reads the configuration of the one that apt would install.
(cd /tmp && "${apt[@]}" download "$(apt-cache depends golang-go | grep -om1 'golang-[0-9.]*-go')")
dpkg-deb --fsys-tarfile /tmp/golang-*.deb | tar --extract --to-stdout --wildcards '*/go.env' |
  sed -nE 's|^GOPROXY=([^,]+).*|registry go \1|p; s|^GOSUMDB=([^ +]+).*|registry go https://\1|p'

echo "step:97:100:Adding the user"
useradd --create-home --shell /bin/bash --uid 1000 user
cat > /etc/sudoers.d/user <<'EOF'
user ALL=(ALL:ALL) NOPASSWD: ALL
# Under sudo too, tools trust the gateway and use the operator's mirrors.
Defaults env_keep += "*_CA_* *_CAINFO *_CERT SSL_CERT_FILE GRPC_DEFAULT_* PIP_INDEX_URL UV_DEFAULT_INDEX NPM_CONFIG_REGISTRY GOPROXY"
EOF
chmod 440 /etc/sudoers.d/user

# `pip install` and `npm install -g` work as they are typed, with no sudo.
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
cat > /etc/pip.conf <<'EOF'
[global]
break-system-packages = true
root-user-action = ignore
disable-pip-version-check = true
EOF
mkdir -p /usr/local/lib/node_modules
chown -R user: /usr/local
# A commit needs an author, until the user names their own.
git config --system user.name "Paddock sandbox"
git config --system user.email user@sandbox.invalid

apt-get clean
rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/debconf/*-old /var/lib/dpkg/*-old /tmp/*
find /var/log -type f -delete
: > /etc/machine-id
