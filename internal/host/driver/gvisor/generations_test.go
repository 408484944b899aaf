//go:build !unit

package gvisor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/driver/drivertest"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// fillTree is a script that makes 6,000 files, half of which have a second name, and a process with 60 MiB of memory.
const fillTree = `python3 -c '
import os
for d in range(60):
    os.makedirs(f"/tree/{d}/sub"), os.makedirs(f"/links/{d}")
    for f in range(100):
        open(f"/tree/{d}/sub/{f}", "w").write(f"{d} {f}")
        if f % 2: os.link(f"/tree/{d}/sub/{f}", f"/links/{d}/{f}")
    os.symlink("sub/0", f"/tree/{d}/link"), os.setxattr(f"/tree/{d}", "user.number", b"%d" % d)
'
rm /etc/debian_version
python3 -c 'import os, time; ballast = os.urandom(60 << 20); open("/ready", "w"); time.sleep(1e6)' &
until [ -e /ready ]; do sleep 0.02; done`

// describeTree is a script that prints a hash of all that a program can see of the tree, in the order of readdir.
const describeTree = `(find /tree /links -printf '%p %i %n %m %s %b %T@ %C@ %l\n' -type f -exec cat {} +
ls /etc; df --output=used,iused /; python3 -c 'import os; print(os.getxattr("/tree/7", "user.number"))') | sha256sum`

// checkpoint saves a guest, and returns the size of each file that is not among those of an earlier checkpoint.
func checkpoint(t *testing.T, g *drivertest.Guest, earlier string) (dir string, added int64, generations int) {
	t.Helper()
	dir = t.TempDir()
	require.NoError(t, g.Checkpoint(t.Context(), dir))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		if driver.IsGeneration(entry.Name()) {
			generations++
			if _, err := os.Stat(filepath.Join(earlier, entry.Name())); err == nil {
				continue
			}
		}
		size, err := diskspace.Used(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		added += size
	}
	return dir, added, generations
}

func TestACheckpointCostsWhatChanged(t *testing.T) {
	d, spec := setUp(t)
	suite := drivertest.Suite{Driver: d, Image: spec.Image}
	parent := suite.Start(t, "")
	parent.Sh(fillTree)
	want := parent.Sh(describeTree)
	first, added, _ := checkpoint(t, parent, "")
	require.Greater(t, added, int64(80<<20))
	state, err := os.Stat(filepath.Join(first, "checkpoint.img"))
	require.NoError(t, err)
	require.Less(t, state.Size(), int64(400<<10), "idle files must not be objects in the saved state")

	child := suite.Start(t, first)
	memory, err := child.Memory()
	require.NoError(t, err)
	require.Greater(t, memory.Guest, int64(60<<20), "shared memory counts in full")
	require.Equal(t, want, child.Sh(describeTree))
	child.Sh("echo more >>/links/3/1")
	second, added, _ := checkpoint(t, child, first)
	require.Less(t, added, int64(12<<20))

	require.Equal(t, "3 1more", suite.Start(t, second).Sh("cat /tree/3/sub/1"))
	require.Equal(t, want, parent.Sh(describeTree))
}

func TestASentryCannotOpenASharedFileForWriting(t *testing.T) {
	d, spec := setUp(t)
	dir, _, generations := checkpoint(t, drivertest.Suite{Driver: d, Image: spec.Image}.Start(t, ""), "")
	spec.Resources = drivertest.Resources
	guest, err := d.Restore(t.Context(), spec, dir)
	require.NoError(t, err)
	defer guest.Stop()

	descriptors, err := filepath.Glob(fmt.Sprint("/proc/", sentries(spec)[0], "/fd/*"))
	require.NoError(t, err)
	var shared []string
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		file, _ := os.Stat(descriptor)
		image, _ := os.Stat(spec.Image)
		if driver.IsGeneration(filepath.Base(target)) || os.SameFile(file, image) {
			shared = append(shared, descriptor)
			_, err := os.OpenFile(descriptor, os.O_WRONLY, 0)
			require.ErrorIs(t, err, syscall.EROFS)
		}
	}
	require.Len(t, shared, generations+1)
}

func TestGenerationsAreMergedAndFreed(t *testing.T) {
	d, spec := setUp(t)
	suite := drivertest.Suite{Driver: d, Image: spec.Image}
	g := suite.Start(t, "")
	g.Sh(fillTree)

	var dir string
	var generations int
	for round := range 20 {
		g.Sh(fmt.Sprintf("echo %d >>/links/%[1]d/1; echo new >/tree/%[1]d/new", round))
		dir, _, generations = checkpoint(t, g, "")
		require.LessOrEqual(t, generations, 3*9)
	}
	require.Greater(t, generations, 3)
	require.Equal(t, g.Sh(describeTree), suite.Start(t, dir).Sh(describeTree))

	g.Sh("rm -r /links /tree/[1-9]*; pkill python3; while pgrep python3; do sleep 0.02; done")
	dir, size, _ := checkpoint(t, g, "")
	require.Less(t, size, int64(25<<20), "the pages of deleted files and of ended processes must be given up")
	require.Equal(t, "0 10", suite.Start(t, dir).Sh("cat /tree/0/sub/1"))
}
