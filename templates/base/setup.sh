#!/bin/bash
# Turns a seed of Debian into the base template. It runs as root in a sandbox,
# whose only network is APT_PROXY. "step:FROM:TO:TEXT" moves the progress bar.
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
  # There are no certificates yet, so the proxy adds the TLS.
  echo "deb ${DEBIAN_MIRROR/#https:/http:} $DEBIAN_SUITE main" > /etc/apt/sources.list
fi
apt=(apt-get --yes -o "Acquire::http::Proxy=$APT_PROXY" -o Dpkg::Use-Pty=0)

if [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u) != installed ]]; then
  echo "step:10:12:Reading the package lists"
  "${apt[@]}" update --error-on=any
  echo "step:12:95:Installing packages"
  "${apt[@]}" -o APT::Status-Fd=3 install "${packages[@]}" 3>&1
fi

echo "step:95:100:Adding the user"
if [[ -n $DEBIAN_MIRROR ]]; then
  echo "deb $DEBIAN_MIRROR $DEBIAN_SUITE main" > /etc/apt/sources.list
fi
useradd --create-home --shell /bin/bash --uid 1000 user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/user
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

apt-get clean
rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/debconf/*-old /var/lib/dpkg/*-old /tmp/*
find /var/log -type f -delete
: > /etc/machine-id
