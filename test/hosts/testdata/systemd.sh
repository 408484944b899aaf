#!/bin/bash
# shellcheck disable=SC2218 # paddock and restart are defined once for each way to run the server
# Runs as root on a new Debian 13, and prints its last line only if every step works.
set -euxo pipefail
exec 2>&1
trap 'journalctl --no-pager --lines=30 --unit=paddock; tail /home/someone/.local/state/paddock/server.log' ERR

# limits_hold checks a sandbox of the server that `paddock` reaches.
limits_hold() {
  paddock create --name box --memory 256m --cpus 1.5
  [[ $(paddock show box --json | jq -r '.enforcement | "\(.cpu) \(.memory) \(.processes)"') == "cgroup_v2 cgroup_v2 cgroup_v2" ]]
  group=$(find /sys/fs/cgroup -name 'paddock-rn*')
  [[ $(cat "$group"/{cpu.max,memory.max} | xargs) == "150000 100000 $(((256 + 512) << 20))" && $(cat "$group/pids.max") != max ]]
  # The runner, gVisor's kernel and the processes that run the guest's code.
  [[ $(wc -l < "$group/cgroup.procs") -gt 3 ]]

  # The kernel's own kill is reported as such.
  echo 1M > "$group/memory.max"
  until [[ $(paddock ls --json | jq -r '.[0].state') == failed ]]; do sleep 1; done
  [[ $(paddock show box --json | jq -r .failure.reason) == out_of_memory ]]
  paddock rm box

  paddock create --name box --memory 256m --cpus 1.5
  paddock exec box --background -- sleep 600
  restart
  paddock exec box -- pgrep -x sleep
  paddock pause box
  [[ -z $(find /sys/fs/cgroup -name 'paddock-rn*') ]]
  paddock exec box -- pgrep -x sleep
  paddock rm box
  [[ -z $(find /sys/fs/cgroup -name 'paddock-rn*') ]]
}

dpkg --install /root/paddock_*.deb
mkdir -m 700 /var/lib/paddock
echo 'pool-size: 0' > /var/lib/paddock/config.yaml

: as a service
paddock() { PADDOCK_HOME=/var/lib/paddock command paddock "$@"; }
restart() {
  systemctl restart paddock
  until journalctl --quiet "_SYSTEMD_INVOCATION_ID=$(systemctl show --value --property=InvocationID paddock)" | grep serving; do sleep 1; done
}
restart
limits_hold
paddock shutdown

: as a service of an ordinary user
useradd --create-home someone
mkdir /etc/systemd/system/paddock.service.d
printf '[Service]\nUser=someone\nDelegate=yes\nDelegateSubgroup=paddock-server\n' > /etc/systemd/system/paddock.service.d/user.conf
systemctl daemon-reload
restart
limits_hold
paddock shutdown

: as an ordinary user whose first command starts the server
systemctl start "user@$(id -u someone)"
paddock() {
  setpriv --reuid=someone --regid=someone --clear-groups --reset-env \
    env "XDG_RUNTIME_DIR=/run/user/$(id -u someone)" PADDOCK_CACHE=/var/cache/paddock PADDOCK_POOL_SIZE=0 paddock "$@"
}
restart() { kill -9 "$(jq .pid /home/someone/.local/state/paddock/server.json)"; sleep 1; }
# Into the user's own tree, as from a terminal on a desktop.
login=/sys/fs/cgroup/user.slice/user-$(id -u someone).slice/user@$(id -u someone).service/login
mkdir "$login"
echo $$ > "$login/cgroup.procs"
limits_hold
paddock doctor
paddock shutdown

set +x
echo "every check passed"
