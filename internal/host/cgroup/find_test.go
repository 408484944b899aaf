package cgroup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheCurrentCgroupUnderV2(t *testing.T) {
	const mountinfo = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	groupAt := func(dir string) Group {
		return Group{V2: true, Dirs: map[string]string{CPU: dir, Memory: dir, Pids: dir}}
	}

	require.Equal(t, groupAt("/sys/fs/cgroup/user.slice/a:b.scope"), parseCurrent("0::/user.slice/a:b.scope", mountinfo))
	require.Equal(t, groupAt("/sys/fs/cgroup"), parseCurrent("0::/", mountinfo))
	require.Empty(t, parseCurrent("0::/", "").Dirs, "no cgroup file system is mounted")
}

func TestAHybridHostUsesTheVisibleV1Controllers(t *testing.T) {
	const cgroups = "4:memory:/docker/abc/job\n3:cpu,cpuacct:/\n2:cpuset:/x\n1:pids:/elsewhere\n0::/"
	const mountinfo = `1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
2 0 0:2 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
3 0 0:3 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
4 0 0:4 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
5 0 0:5 /docker/abc /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids
`
	want := Group{Dirs: map[string]string{Memory: "/sys/fs/cgroup/memory/job", CPU: "/sys/fs/cgroup/cpu,cpuacct"}}
	require.Equal(t, want, parseCurrent(cgroups, mountinfo))
}
