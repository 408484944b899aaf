#!/bin/sh
# A node's first process, in namespaces of its own and with an eth0. Usage: node.sh NUMBER FOLDER
set -eu
number=$1 dir=$2
name=node$number address=10.77.0.1$number other=$((3 - number))

mount --make-rprivate /
mount -t proc proc /proc
echo "$name" >/proc/sys/kernel/hostname

ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default via 10.77.0.1
ip route add "10.88.$other.0/24" via "10.77.0.1$other"
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 0 | tee /proc/sys/net/ipv4/conf/*/send_redirects >/dev/null

# Mounted afresh, the cgroups show the kubelet only its own.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mount -t sysfs sysfs /sys
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  echo +cpu +cpuset +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
else
  mount -t sysfs sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    case $controllers in
      '') continue ;;
      name=*) options=none,$controllers ;;
      *) options=$controllers ;;
    esac
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
fi

# The machine's files can be read, as by a hostPath. Only the node's own can be written.
mkdir -p "$dir/$name/lib" "$dir/$name/log"
mount --bind "$dir" "$dir"
mount --bind "$dir/$name/lib" /var/lib
mount --bind "$dir/$name/log" /var/log
mount -t tmpfs -o mode=755 tmpfs /run
mount -o remount,bind,ro /

# The kubelet insists on these settings of the whole machine, so it is shown files that have them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
# A user namespace may mount a proc only where there is one with nothing covered.
mkdir /run/proc /run/cni
mount -t proc proc /run/proc
mount --make-rshared /
export TMPDIR=/run

cat >/run/cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.88.$number.0/24", "dataDir": "/run/addresses"}}]}
END
cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.internal.v1.tracing", "io.containerd.tracing.processor.v1.otlp",
  "io.containerd.nri.v1.nri", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs"]
[grpc]
address = "$dir/$name/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$BUSYBOX"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$CNI_PLUGINS"
conf_dir = "/run/cni"
END
cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/$name/containerd.sock
authentication: {x509: {clientCAFile: $dir/cert.pem}}
tlsCertFile: $dir/cert.pem
tlsPrivateKeyFile: $dir/key.pem
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: $(cat /proc/self/oom_score_adj)
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
maxPods: 250
nodeLeaseDurationSeconds: 12
nodeStatusUpdateFrequency: 3s
END

containerd --config /run/containerd.toml --log-level warn >>"$dir/logs/$name-containerd" 2>&1 &
# Started any sooner, these would back off for seconds.
until [ -e "$dir/ready" ] && ctr --address "$dir/$name/containerd.sock" version >/dev/null 2>&1; do sleep 0.1; done
# Told the pods' range, it hides the hub's address, so that another node's reply comes back this way.
kube-proxy --kubeconfig "$dir/kubeconfig" --proxy-mode nftables --cluster-cidr 10.88.0.0/16 \
  --oom-score-adj "$(cat /proc/self/oom_score_adj)" --conntrack-max-per-core 0 \
  --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >>"$dir/logs/$name-proxy" 2>&1 &
while :; do
  kubelet --config /run/kubelet.yaml --kubeconfig "$dir/kubeconfig" --node-ip "$address" >>"$dir/logs/$name-kubelet" 2>&1 || sleep 1
done
