package cgroup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseOwn(t *testing.T) {
	all := func(dir string) map[string]string { return map[string]string{CPU: dir, Memory: dir, Pids: dir} }
	const unified = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	require.Equal(t, Group{V2: true, Dirs: all("/sys/fs/cgroup/user.slice/a:b.scope")}, parseOwn("0::/user.slice/a:b.scope", unified))
	require.Equal(t, Group{V2: true, Dirs: all("/sys/fs/cgroup")}, parseOwn("0::/", unified))
	require.Empty(t, parseOwn("0::/", "").Dirs)

	hybrid := parseOwn("4:memory:/docker/abc/job\n3:cpu,cpuacct:/\n2:cpuset:/x\n1:pids:/elsewhere\n0::/", ""+
		"1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"+
		"2 0 0:2 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"+
		"3 0 0:3 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"+
		"4 0 0:4 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"+
		"5 0 0:5 /docker/abc /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n")
	require.Equal(t, Group{Dirs: map[string]string{Memory: "/sys/fs/cgroup/memory/job", CPU: "/sys/fs/cgroup/cpu,cpuacct"}}, hybrid)
}
