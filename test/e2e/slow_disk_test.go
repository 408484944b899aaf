//go:build slow

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

const (
	testReserve = 96 << 20
	// reserveSlack covers the database's growth, and what a writer may take between two measurements of the disk.
	reserveSlack = 8 << 20
)

// smallHost is a server whose home is on a small, dedicated ext4 file system.
type smallHost struct {
	*harness.Server

	// foreign plays the part of another program's file. It is unlinked, so the server cannot find it.
	foreign *os.File
}

func newSmallHost(t *testing.T, rootless bool, env ...string) smallHost {
	t.Helper()
	defaults := []string{
		"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off", fmt.Sprint("PADDOCK_RESERVE=", testReserve),
	}
	s, err := harness.New(append(defaults, env...)...)
	require.NoError(t, err)
	image := filepath.Join(s.Dir, "disk.img")
	pins := filepath.Join(s.Dir, "pins")
	require.NoError(t, os.Mkdir(s.Home, 0o700))
	for _, argv := range [][]string{{"mkfs.ext4", "-qm0", image, "2g"}, {"mount", "-o", "loop", image, s.Home}} {
		result := harness.Run(exec.CommandContext(t.Context(), argv[0], argv[1:]...))
		require.Zero(t, result.Status, "this test needs root: %s", result.Stderr)
	}
	foreign, err := os.OpenFile(s.Home, unix.O_TMPFILE|os.O_WRONLY, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.Log())
		}
		require.NoError(t, foreign.Close())
		shutdown := s.CLI("shutdown", "--force")
		require.NoError(t, unix.Unmount(s.Home, unix.MNT_DETACH))
		require.NoError(t, os.RemoveAll(s.Dir))
		require.Zero(t, shutdown.Status, shutdown.Stderr)
	})
	// The pins stay on the cache's file system, so that they are hard links instead of copies.
	require.NoError(t, os.Mkdir(pins, 0o700))
	require.NoError(t, os.Symlink(pins, filepath.Join(s.Home, "pins")))
	if rootless {
		require.NoError(t, s.DropRoot())
	}
	require.NoError(t, s.Start())
	return smallHost{Server: s, foreign: foreign}
}

func (h smallHost) free(t *testing.T) int64 {
	t.Helper()
	var stat unix.Statfs_t
	require.NoError(t, unix.Statfs(h.Home, &stat))
	return int64(stat.Bavail) * stat.Bsize
}

// fillTo grows the foreign file until the disk has only the given number of bytes free.
func (h smallHost) fillTo(t *testing.T, free int64) {
	t.Helper()
	require.NoError(t, unix.Syncfs(int(h.foreign.Fd())))
	stat, err := h.foreign.Stat()
	require.NoError(t, err)
	if free > 0 {
		require.NoError(t, unix.Fallocate(int(h.foreign.Fd()), 0, stat.Size(), h.free(t)-free))
		return
	}
	// A failed fallocate keeps the blocks that it has already allocated.
	require.ErrorIs(t, unix.Fallocate(int(h.foreign.Fd()), 0, stat.Size(), 4<<30), unix.ENOSPC)
	require.Zero(t, h.free(t))
}

func (h smallHost) truncateForeign(t *testing.T) {
	t.Helper()
	require.NoError(t, h.foreign.Truncate(0))
}

// create creates a sandbox without a cleanup. The test or the final shutdown removes it.
func (h smallHost) create(t *testing.T, req paddock.CreateRequest) *paddock.Sandbox {
	t.Helper()
	box, err := h.Client.Create(t.Context(), req)
	require.NoError(t, err)
	return box
}

func (h smallHost) requireAtReserve(t *testing.T) {
	t.Helper()
	require.InDelta(t, testReserve, h.free(t), reserveSlack)
}

// fillScript writes to a file until a write fails. It prints the error, and whether all acknowledged data is intact.
const fillScript = `python3 -c "
import errno, os, sys, zlib
block, fd, size, written = os.urandom(1 << 18), os.open(sys.argv[1], os.O_RDWR | os.O_CREAT), 0, 0
try:
    while size < 1 << 30:
        n = os.write(fd, block)
        size, written = size + n, zlib.crc32(block[:n], written)
except OSError as e:
    print(errno.errorcode[e.errno])
os.fsync(fd)
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
found = 0
for offset in range(0, size, 1 << 20):
    found = zlib.crc32(os.pread(fd, 1 << 20, offset), found)
print('whole' if found == written and size > 0 else 'lost')" `

func requireDiskFillerIsContained(t *testing.T, h smallHost) {
	t.Helper()
	filler := h.create(t, paddock.CreateRequest{})
	neighbour := h.create(t, paddock.CreateRequest{})
	kept := sh(t, neighbour, "head -c2M /dev/urandom >kept; sync; sha1sum kept")
	h.fillTo(t, testReserve+64<<20)

	require.Equal(t, "ENOSPC\nwhole", sh(t, filler, fillScript+"big"))
	h.requireAtReserve(t)
	// The file grows until a write is refused. A microVM may still have a little room, for two reasons. The filler is
	// refused early, because its dirty pages count against it. And the neighbour can reuse what it deletes until its limit
	// is next updated.
	await(t, "the neighbour's writes to be refused", func() bool {
		const grow = "dd if=/dev/zero of=more bs=1M count=1 oflag=append conv=notrunc,fsync; sleep 0.2"
		more := run(t, neighbour, paddock.CommandRequest{Script: grow})
		return strings.Contains(more.Stderr, "No space left on device")
	})
	requireCode(t, "disk_full", errOf(neighbour.Files.Write(t.Context(), "kept", make([]byte, 2<<20))))
	require.Equal(t, kept, sh(t, neighbour, "sha1sum kept"))

	// Command output is not lost, and does not use the reserve.
	require.Equal(t, "100000", sh(t, neighbour, "seq 100000")[588888:])
	require.True(t, run(t, filler, paddock.CommandRequest{Script: "head -c30M /dev/zero; sync"}).OK())
	h.requireAtReserve(t)

	requireCode(t, "storage_full", errOf(filler.Pause(t.Context())))
	require.Equal(t, "running", info(t, filler).State)
	h.requireAtReserve(t)

	cli(t, h.Server, "", "rm", filler.ID)
	require.Greater(t, h.free(t), int64(testReserve+48<<20))
	await(t, "the neighbour to write again", func() bool {
		return run(t, neighbour, paddock.CommandRequest{Script: "head -c20M /dev/urandom >more && sync more"}).OK()
	})
	require.Equal(t, kept, sh(t, neighbour, "sha1sum kept"))
	require.EqualValues(t, 1, info(t, neighbour).Epoch)
}

func TestSlowASandboxThatFillsTheDiskIsContained(t *testing.T) {
	for name, rootless := range map[string]bool{"root": false, "ordinary user": true} {
		t.Run(name, func(t *testing.T) { requireDiskFillerIsContained(t, newSmallHost(t, rootless)) })
	}
}

func TestMicroVMThatFillsTheDiskIsContained(t *testing.T) {
	for name, rootless := range map[string]bool{"root": false, "ordinary user": true} {
		t.Run(name, func(t *testing.T) {
			if rootless {
				newBox(t) // This puts the kernel in the cache.
			}
			requireDiskFillerIsContained(t, newSmallHost(t, rootless))
		})
	}
}

func timeLimit(t *testing.T, limit time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// Root in the guest can lift the limit that produces ENOSPC, and another program on the host can use up the reserve.
func TestMicroVMIsSuspendedAndLosesNoWrite(t *testing.T) {
	h := newSmallHost(t, false)
	box := h.create(t, paddock.CreateRequest{})
	const write = `sudo mount --bind /dev/null /sys/fs/ext4/vdb/reserved_clusters; echo ready
		python3 -c "
import os, time
while not os.path.exists('/dev/shm/go'): time.sleep(0.05)
block, fd = os.urandom(1 << 20), os.open('big', os.O_RDWR | os.O_CREAT | os.O_TRUNC)
for _ in range(%d):
    os.write(fd, block); os.fsync(fd); time.sleep(0.02)
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
print('whole' if all(os.pread(fd, 1 << 20, i << 20) == block for i in range(%[1]d)) else 'lost')"; rm big /dev/shm/go`
	for _, trial := range []struct{ free, mebibytes, atLeast int64 }{{testReserve + 8<<20, 120, 1}, {0, 4, 0}} {
		writing := start(t, box, paddock.CommandRequest{Script: fmt.Sprintf(write, trial.mebibytes), Background: true})
		awaitOutput(t, writing, "ready")
		h.fillTo(t, trial.free)
		// The guest may be suspended before it answers.
		_, _ = box.Files.Write(timeLimit(t, 5*time.Second), "/dev/shm/go", nil)
		await(t, "the guest to be suspended", func() bool {
			return errOf(box.Files.Stat(timeLimit(t, 3*time.Second), "/")) != nil
		})
		require.GreaterOrEqual(t, h.free(t), trial.atLeast<<20)
		h.truncateForeign(t)
		awaitOutput(t, writing, "whole")
		require.NoError(t, errOf(writing.Wait(t.Context())))
	}
	require.EqualValues(t, 1, info(t, box).Epoch)
}

// Pages of a mapping are written without a system call, and a checkpoint omits zero pages. Both can bypass a check that
// is made only on writes.
func TestSlowMappedAndRestoredPagesRespectTheReserve(t *testing.T) {
	h := newSmallHost(t, false)
	box := h.create(t, paddock.CreateRequest{})
	sh(t, box, "head -c30M /dev/zero >zeros")
	snapshot(t, box, paddock.SnapshotRequest{})
	child := fork(t, box, paddock.ForkRequest{})[0]
	h.fillTo(t, testReserve+16<<20)

	mapping := run(t, box, paddock.CommandRequest{Script: `truncate -s 200M sparse; python3 -c "
import mmap
f = open('sparse', 'r+b'); m = mmap.mmap(f.fileno(), 0)
for i in range(0, len(m), 4096): m[i]
for i in range(0, len(m), 4096): m[i] = 1"`})
	require.EqualValues(t, 128+syscall.SIGBUS, *mapping.ExitCode)
	// The pages that the two share must be copied before a write, and there is no room for the copy.
	for _, holder := range []*paddock.Sandbox{box, child} {
		overwrite := run(t, holder, paddock.CommandRequest{Script: "dd if=/dev/urandom of=zeros bs=4M count=1 conv=notrunc"})
		require.Contains(t, overwrite.Stderr, "No space left")
		sh(t, holder, "head -c30M /dev/zero | cmp - zeros")
	}
	h.requireAtReserve(t)
	sh(t, box, "rm sparse; head -c10M /dev/urandom >after; dd if=/dev/urandom of=zeros bs=1M count=1 conv=notrunc")
}

func TestSlowAVolumeStopsAtTheReserve(t *testing.T) {
	h := newSmallHost(t, false)
	volume := newVolume(t, h.Client, 1<<30)
	other := newVolume(t, h.Client, 1<<30)
	box := h.create(t, mountRequest(volume, false))
	h.fillTo(t, testReserve+24<<20)

	require.Equal(t, "ENOSPC\nwhole", sh(t, box, fillScript+"/data/big"))
	await(t, "the volume to say that it is not stored", func() bool {
		v, err := h.Client.Volume(t.Context(), volume)
		require.NoError(t, err)
		return strings.Contains(v.Unsaved, "reserve")
	})
	requireCode(t, "storage_full", errOf(h.Client.VolumeFiles(other).Write(t.Context(), "f", make([]byte, 8<<20))))
	h.requireAtReserve(t)

	sh(t, box, "rm /data/big")
	await(t, "the volume to take writes again", func() bool {
		return run(t, box, paddock.CommandRequest{Script: "head -c8M /dev/urandom >/data/next"}).OK()
	})
}

func TestSlowAutomaticSnapshotsStopAtTheReserve(t *testing.T) {
	h := newSmallHost(t, false, "PADDOCK_SNAPSHOT_SCHEDULE=1s:1h")
	box := h.create(t, paddock.CreateRequest{})
	const rewrite = "head -c20M /dev/urandom >f"
	sh(t, box, rewrite)
	h.fillTo(t, testReserve+120<<20)

	lowest := h.free(t)
	// Each round ends with a new snapshot, or with the reason that the snapshot failed.
	for round := 0; info(t, box).Unsaved == "" && round < 20; round++ {
		head := info(t, box).Head
		sh(t, box, rewrite)
		await(t, "an automatic snapshot or its failure", func() bool {
			lowest = min(lowest, h.free(t))
			now := info(t, box)
			return now.Head != head || now.Unsaved != ""
		})
	}
	require.GreaterOrEqual(t, lowest, int64(testReserve))
	require.Contains(t, info(t, box).Unsaved, "automatic snapshots have stopped at the disk's reserve")
	require.NotEmpty(t, events(t, h.Client, box.ID, "snapshot.fail"))
	sh(t, box, rewrite)

	h.truncateForeign(t)
	sh(t, box, "echo again >f")
	awaitSaved(t, h.Client, box, "again")
	await(t, "the warning to go", func() bool { return info(t, box).Unsaved == "" })
	requireStorageIntact(t, h.Client)
}

func TestSlowDeletionsWorkOnADiskThatAnotherProgramFilled(t *testing.T) {
	h := newSmallHost(t, false)
	doomed := h.create(t, paddock.CreateRequest{})
	neighbour := h.create(t, paddock.CreateRequest{})
	sh(t, doomed, "head -c20M /dev/urandom >f")
	// Both snapshots need the small files, which are interleaved with the large files in every pack.
	kept := sh(t, neighbour, `for i in $(seq 12); do
			head -c1500K /dev/urandom >$i.large; head -c500K /dev/urandom >$i.small
		done; sha1sum *.small`)
	first := snapshot(t, neighbour, paddock.SnapshotRequest{FilesOnly: true})
	sh(t, neighbour, "rm *.large")
	second := snapshot(t, neighbour, paddock.SnapshotRequest{FilesOnly: true})

	// Ordinary calls keep working for a while, but cannot use up the space that deletions need.
	h.fillTo(t, 0)
	require.Equal(t, kept, sh(t, neighbour, "sha1sum *.small"))
	await(t, "the database to be full", func() bool {
		body := fmt.Sprintf(`{"name": "S%s", "value": %q, "scope": ["mock.test"]}`, rand.Text(), letters(16<<10))
		return callOn(t, h.Client.Endpoint(), "POST /v1/secrets", body).StatusCode >= 500
	})
	require.NoError(t, h.Signal(syscall.SIGKILL))

	h.fillTo(t, 0)
	cli(t, h.Server, "", "snapshot", "rm", first.ID, first.Parent) // The parent is of the command that wrote the files.
	h.fillTo(t, 0)
	cli(t, h.Server, "", "storage", "gc")
	require.Greater(t, h.free(t), int64(12<<20))
	h.fillTo(t, 0)
	cli(t, h.Server, "", "rm", doomed.ID)
	require.Greater(t, h.free(t), int64(16<<20))
	require.Len(t, h.Runners(), 1)

	h.truncateForeign(t)
	require.Equal(t, kept, sh(t, neighbour, "sha1sum *.small"))
	require.Equal(t, kept, sh(t, h.create(t, paddock.CreateRequest{From: second.ID}), "sha1sum *.small"))
	requireStorageIntact(t, h.Client)
}

func TestSlowTemplatesStopWithinTheReserve(t *testing.T) {
	h := newSmallHost(t, false)
	h.fillTo(t, testReserve+32<<20)
	lowest := h.free(t)
	_, err := h.Client.Upload(t.Context(), func(w io.Writer) error {
		for range 200 {
			if _, err := w.Write(make([]byte, 1<<20)); err != nil {
				return err
			}
			lowest = min(lowest, h.free(t))
		}
		return nil
	})
	require.Error(t, err)
	require.Greater(t, lowest, int64(testReserve/2-reserveSlack))

	// The image includes the whole base template, which is larger than the free space.
	build := paddock.BuildRequest{Name: "large", Dockerfile: "FROM base\nRUN touch f\n"}
	_, err = h.Client.BuildTemplate(t.Context(), build, io.Discard)
	require.ErrorContains(t, err, "keeps a reserve")
	require.Greater(t, h.free(t), int64(testReserve))
}
