//go:build slow

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestSlowALargeProcessSurvivesPausesRestartsAndForks(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 200<<20)
	// This load, which computes and writes, runs in both the sandbox and its neighbour.
	const load = `i=0; while :; do i=$((i+1)); echo $i >>ticks; head -c1m /dev/urandom >scratch; done`
	loading := startBackground(t, box, load)
	neighbour := createOn(t, s.Client, paddock.CreateRequest{})
	startBackground(t, neighbour, load)
	cycles := repeatCount(20)
	for cycle := 1; cycle <= cycles; cycle++ {
		pause(t, box)
		require.Equal(t, fmt.Sprint(cycle, fingerprint), addToCounter(t, box, 1))
	}
	require.NoError(t, neighbour.Delete(t.Context()))
	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, s.Start())
	require.Equal(t, fmt.Sprint(cycles, fingerprint), addToCounter(t, box, 0))
	cli(t, s, "", "shutdown")
	require.NoError(t, s.Start())
	require.NoError(t, loading.Kill(t.Context()))
	sh(t, box, "seq $(wc -l <ticks) | cmp - ticks")

	children := fork(t, box, paddock.ForkRequest{Count: 10})
	for round := 1; round <= 2; round++ {
		for i, child := range children {
			require.Equal(t, fmt.Sprint(cycles+round*(i+1), fingerprint), addToCounter(t, child, i+1))
		}
	}
	require.Equal(t, fmt.Sprint(cycles, fingerprint), addToCounter(t, box, 0))
	require.Nil(t, info(t, box).Recovery)
	requireStorageIntact(t, s.Client)
}

func TestSlowAHundredForks(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 1<<20)
	children := fork(t, box, paddock.ForkRequest{Count: 100})
	require.Len(t, children, 100)
	for i, child := range children {
		require.Equal(t, fmt.Sprint(i, fingerprint), addToCounter(t, child, i))
	}
	require.JSONEq(t, `{"stopped":101,"paused":101}`, cli(t, s, "", "shutdown", "--json"))
	require.NoError(t, s.Start())
	require.Equal(t, "99"+fingerprint, addToCounter(t, children[99], 0))
}

func sizeOnDisk(t *testing.T, dir string) (size int64) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return err
	}))
	return size
}

// `make bench` times the same operations on a workspace ten times as large.
func TestSlowSnapshotsAndForksStoreOnlyWhatIsNew(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	store := filepath.Join(s.Home, "store")
	sh(t, box, `python3 -c "
import os
for i in range(50000):
    os.makedirs(f'w/{i // 100}', exist_ok=True); open(f'w/{i // 100}/{i}', 'wb').write(os.urandom(3000))
open('large', 'wb').write(os.urandom(50 << 20))"`)
	roll := func(box *paddock.Sandbox) (added int64) {
		before := sizeOnDisk(t, store)
		changes(t, box, paddock.ChangesRequest{Path: "/nowhere"})
		return sizeOnDisk(t, store) - before
	}
	whole := roll(box)
	require.Greater(t, whole, int64(200e6))
	require.Zero(t, roll(box))
	for _, edit := range []string{
		"head -c1000000 /dev/urandom >w/7/new",
		"for i in $(seq 25); do head -c40000 /dev/urandom >>w/$((i*19))/$((i*1900)); done",
		"(head -c7777777 large; head -c1000000 /dev/urandom; tail -c+7777778 large) >next; mv next large",
	} {
		sh(t, box, edit)
		added := roll(box)
		require.True(t, added > 1e6 && added < 2e6, "%s added %d bytes", edit, added)
	}
	before := sizeOnDisk(t, store)
	forks := repeatCount(20)
	for _, child := range fork(t, box, paddock.ForkRequest{Count: forks}) {
		sh(t, child, "hostname >mine")
		roll(child)
		require.True(t, info(t, child).Durable)
	}
	require.Less(t, (sizeOnDisk(t, store)-before)/int64(forks), whole/2000)
}

func mountTmpfs(t *testing.T, dir, size string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size), "this test needs root")
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
}

func TestSlowAFullDiskLosesNothing(t *testing.T) {
	for _, full := range []string{"store", "captures"} {
		t.Run(full, func(t *testing.T) {
			s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
			mountTmpfs(t, filepath.Join(s.Home, full), "100m")
			require.NoError(t, s.Start())
			box := createOn(t, s.Client, paddock.CreateRequest{})
			paused := createOn(t, s.Client, paddock.CreateRequest{})
			fingerprint := startCounter(t, box, 30<<20)
			pausedFingerprint := startCounter(t, paused, 30<<20)
			pause(t, paused)
			room := 100<<20 - sizeOnDisk(t, filepath.Join(s.Home, full))
			ballast := writeLocal(t, filepath.Join(s.Home, full, ".ballast"), strings.Repeat("x", int(room-15<<20)))
			// The file stays open but is unlinked, so that the server cannot find it.
			held, err := os.Open(ballast)
			require.NoError(t, err)
			require.NoError(t, os.Remove(ballast))
			requireFailedPause(t, s, box, fingerprint, "storage_full")
			if full == "captures" {
				requireCode(t, "storage_full", errOf(box.Fork(t.Context(), paddock.ForkRequest{})))
				requireCode(t, "storage_full", errOf(paused.Resume(t.Context(), paddock.ResumeRequest{})))
				require.Len(t, s.Runners(), 1)
			}
			require.NoError(t, held.Close())
			cli(t, s, "", "storage", "gc")
			pause(t, box)
			require.Equal(t, []string{"0" + fingerprint, "0" + pausedFingerprint},
				[]string{addToCounter(t, box, 0), addToCounter(t, paused, 0)})
			requireStorageIntact(t, s.Client)
		})
	}
}

// A checkpoint is written from within the sandbox's own cgroup.
func TestSlowASandboxThatUsesAllItsMemoryPauses(t *testing.T) {
	box := createOn(t, shared.Client, paddock.CreateRequest{Memory: 512 * paddock.MiB})
	fingerprint := startCounter(t, box, 450<<20)
	sum := sh(t, box, "head -c900m /dev/urandom >f; sha1sum f")
	pause(t, box)
	require.Equal(t, []string{"0" + fingerprint, sum}, []string{addToCounter(t, box, 0), sh(t, box, "sha1sum f")})
	require.Nil(t, info(t, box).Recovery)
}

func TestSlowSnapshotsOnS3(t *testing.T) {
	s3 := harness.S3(t)
	refused := harness.Home(t, append(s3.Env, "AWS_SECRET_ACCESS_KEY=wrong")...).CLI("serve", "--storage", s3.URL)
	require.Contains(t, refused.Stderr, "cannot use the storage")
	s := newServer(t, append(s3.Env, "PADDOCK_STORAGE="+s3.URL, "PADDOCK_POOL_SIZE=0")...)
	box := createOn(t, s.Client, paddock.CreateRequest{})
	paused := createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 30<<20)
	pausedFingerprint := startCounter(t, paused, 1<<20)
	sum := sh(t, box, "head -c30m /dev/urandom >f; head -c9m /dev/urandom >g; sha1sum g")
	first := snapshot(t, box, paddock.SnapshotRequest{})
	sh(t, box, "rm f")
	files := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	cli(t, s, "", "shutdown")
	require.NoDirExists(t, filepath.Join(s.Home, "store"))
	require.NoError(t, s.Start())
	require.Equal(t, "0"+fingerprint, addToCounter(t, box, 0))

	s3.Stop()
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, s.Start(), "sandboxes that run still need their server")
	requireCode(t, "storage_unavailable", errOf(paused.Resume(t.Context(), paddock.ResumeRequest{})))
	requireFailedPause(t, s, box, fingerprint, "storage_unavailable")
	s3.Start()
	await(t, "the store to come back", func() bool { return errOf(s.Client.CheckStorage(t.Context(), false)) == nil })
	require.Equal(t, "0"+pausedFingerprint, addToCounter(t, paused, 0))

	cli(t, s, "", "snapshot", "rm", first.ID)
	cli(t, s, "", "rm", box.ID, paused.ID)
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() { assert.NoError(t, errOf(s.Client.CollectStorage(t.Context()))) })
	}
	both.Wait()
	require.Less(t, teamStorage(t, s.Client).Bytes, 13*paddock.MiB)
	require.Equal(t, sum, sh(t, createOn(t, s.Client, paddock.CreateRequest{From: files.ID}), "sha1sum g"))
	requireStorageIntact(t, s.Client)
}

func TestSlowATeamsKeyInVault(t *testing.T) {
	vault, api := harness.Vault(t)
	s := newWorldServer(t, append(vault.Env, "PADDOCK_KEY_CHECK_EVERY=200ms")...)
	require.Contains(t, s.CLI("team", "set", "--key", "hashivault://").Stderr, "cannot be used")
	oldest := func(version int) {
		require.True(t,
			vault.Call("POST "+api+"/transit/keys/tenant/config", fmt.Sprintf(`{"min_decryption_version":%d}`, version)))
	}
	requireRevocation(t, s, vault.URL, func() {
		require.True(t, vault.Call("POST "+api+"/transit/keys/tenant/rotate", "{}"))
		oldest(2)
	}, func() { oldest(1) })

	// After Paddock has rotated the team's key, Vault can retire the old key version.
	cli(t, s, "", "team", "set", "tenant", "--rotate-key")
	oldest(2)
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, s.Start())
	requireStorageIntact(t, s.Client)
}
