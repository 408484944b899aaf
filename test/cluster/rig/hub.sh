#!/bin/sh
# The hub's first process. It makes the network, runs its arguments, and meanwhile reaps orphans.
set -eu
PATH=$PATH:/usr/sbin:/sbin

mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 tmpfs /run

ip link set lo up
ip link add hub address 02:00:00:77:00:01 type bridge
ip address add 10.77.0.1/24 dev hub
ip link set hub up
ip route add 10.88.1.0/24 via 10.77.0.11
ip route add 10.88.2.0/24 via 10.77.0.12
# As a router with no way out, it refuses the internet at once.
echo 1 >/proc/sys/net/ipv4/ip_forward

"$@" || exit
