package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func packsOf(s *harness.Server) []string {
	packs, _ := filepath.Glob(filepath.Join(s.Home, "store", "packs", "*", "*"))
	return packs
}

// largestNewPack returns the largest pack in the store that is not listed in before.
func largestNewPack(t *testing.T, s *harness.Server, before []string) (name, content string) {
	t.Helper()
	for _, pack := range packsOf(s) {
		found := readLocal(t, pack)
		if !slices.Contains(before, pack) && len(found) > len(content) {
			name = pack
			content = found
		}
	}
	return name, content
}

func packCorruptions(t *testing.T, pack, content string) map[string]func() {
	t.Helper()
	flipped := []byte(content)
	flipped[len(flipped)/2] ^= 1
	return map[string]func(){
		"a flipped bit": func() { writeLocal(t, pack, string(flipped)) },
		"cut short":     func() { writeLocal(t, pack, content[:len(content)/3]) },
		"missing":       func() { require.NoError(t, os.Remove(pack)) },
	}
}

func TestADamagedCheckpointIsNeverHalfRestored(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 20<<20)
	sh(t, box, "echo whole >f")
	snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	before := packsOf(s)
	pause(t, box)
	cli(t, s, "", "storage", "gc") // This empties the checkpoint cache, which would hide the damage from a resume.
	pack, content := largestNewPack(t, s, before)
	for how, damage := range packCorruptions(t, pack, content) {
		damage()
		requireCode(t, "snapshot_damaged", errOf(box.Run(t.Context(), paddock.CommandRequest{Script: "true"})))
		require.Equal(t, "paused", info(t, box).State)
		require.Empty(t, s.Runners())
		check := s.CLI("storage", "check")
		require.Equal(t, 1, check.Status, how)
		require.Contains(t, check.Stdout, filepath.Base(pack))
		require.Contains(t, check.Stdout, info(t, box).Head+": its checkpoint lacks")
		writeLocal(t, pack, content)
	}
	head := info(t, box).Head
	require.NoError(t, os.Remove(pack))
	files := createOn(t, s.Client, paddock.CreateRequest{From: head, FilesOnly: true})
	require.Equal(t, "whole", sh(t, files, "cat f"))
	writeLocal(t, pack, content)
	requireStorageIntact(t, s.Client)
	require.Equal(t, "0"+fingerprint, addToCounter(t, box, 0), "a pack that is put back heals it")
}

func TestDamagedFilesAreNeverHalfRestored(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	sum := sh(t, box, "head -c20m /dev/urandom >f; sha256sum f")
	snap := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	sleeper := startBackground(t, box, "exec sleep 600")
	pack, content := largestNewPack(t, s, nil)
	for _, damage := range packCorruptions(t, pack, content) {
		writeLocal(t, pack, content)
		damage()
		requireCode(t, "snapshot_damaged", errOf(s.Client.Create(t.Context(), paddock.CreateRequest{From: snap.ID})))
		requireCode(t, "snapshot_damaged", errOf(box.Rewind(t.Context(), paddock.RewindRequest{Snapshot: snap.ID})))
		require.Error(t, errOf(s.Client.SnapshotFiles(snap.ID).Read(t.Context(), "f")))
		require.Equal(t, []string{box.ID}, idsOf(t, s.Client, paddock.ListFilter{}))
		require.Len(t, s.Runners(), 1)
		require.Equal(t, []any{int64(1), sum}, []any{info(t, box).Epoch, sh(t, box, "sha256sum f")}, "it runs on as it was")
	}
	require.NoError(t, sleeper.Kill(t.Context()))

	// After a check has found the damage, the next snapshot stores the chunks of that pack again.
	require.Equal(t, 1, s.CLI("storage", "check").Status)
	next := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	require.Equal(t, sum, sh(t, createOn(t, s.Client, paddock.CreateRequest{From: next.ID}), "sha256sum f"))
	cli(t, s, "", "snapshot", "rm", snap.ID, snap.Parent) // The parent is the snapshot of the command that wrote f.
	cli(t, s, "", "storage", "gc")
	requireStorageIntact(t, s.Client)
}

// requireFailedPause checks that every way to save a sandbox fails with the given code, and leaves the sandbox running.
func requireFailedPause(t *testing.T, s *harness.Server, box *paddock.Sandbox, fingerprint, code string) {
	t.Helper()
	epoch := info(t, box).Epoch
	requireCode(t, code, errOf(box.Pause(t.Context())))
	requireCode(t, code, errOf(box.Snapshot(t.Context(), paddock.SnapshotRequest{})))
	require.Contains(t, s.CLI("shutdown").Stderr, "it runs on")
	require.Equal(t, []any{"running", epoch}, []any{info(t, box).State, info(t, box).Epoch})
	require.Equal(t, "0"+fingerprint, addToCounter(t, box, 0))
	await(t, "no capture to be left", func() bool {
		captures, _ := os.ReadDir(filepath.Join(s.Home, "captures"))
		return len(captures) == 0
	})
}

func TestAnUnavailableStoreLosesNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=1s:1h", "PADDOCK_CHECKPOINT_EVERY=0")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 1<<20)
	store := filepath.Join(s.Home, "store")
	require.NoError(t, os.Rename(store, store+".away"))
	require.NoError(t, os.MkdirAll(store, 0o700)) // This looks like a disk that is not mounted.
	requireFailedPause(t, s, box, fingerprint, "storage_unavailable")
	sh(t, box, "echo later >f")
	await(t, "the failure to show", func() bool { return info(t, box).Unsaved != "" })

	// A fork works without the store. Its data is uploaded when the store comes back, even after a restart.
	child := fork(t, box, paddock.ForkRequest{})[0]
	require.Equal(t, []any{"1" + fingerprint, false}, []any{addToCounter(t, child, 1), info(t, child).Durable})
	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, os.RemoveAll(store))
	require.NoError(t, os.Rename(store+".away", store))
	require.NoError(t, s.Start())
	await(t, "all to be stored", func() bool { return info(t, child).Durable && info(t, box).Unsaved == "" })
	content, err := s.Client.SnapshotFiles(child.Origin).Read(t.Context(), "f")
	require.NoError(t, err)
	require.Equal(t, "later\n", string(content))
	requireStorageIntact(t, s.Client)
}

func TestTheServerRefusesTheWrongStore(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	createOn(t, s.Client, paddock.CreateRequest{})
	cli(t, s, "", "shutdown")
	const newerLabel = "paddock-store 0002 0123456789abcdef0123456789abcdef\n"
	newerStore := filepath.Dir(writeLocal(t, filepath.Join(t.TempDir(), "paddock-store"), newerLabel))
	for location, complaint := range map[string]string{
		t.TempDir():                         "it is empty",
		filepath.Join(shared.Home, "store"): "another database",
		"ftp://host/x":                      "is not supported; use a directory",
		"s3://key:secret@bucket":            "password",
		newerStore:                          "version 2",
	} {
		result := s.CLI("serve", "--storage", location)
		require.Equal(t, 1, result.Status)
		require.Contains(t, result.Stderr, complaint)
	}
	moved := filepath.Join(s.Dir, "moved")
	require.NoError(t, os.Rename(filepath.Join(s.Home, "store"), moved))
	s.Env = append(s.Env, "PADDOCK_STORAGE="+moved)
	require.NoError(t, s.Start())
	requireStorageIntact(t, s.Client)
}

func TestASnapshotSurvivesLosingTheCache(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, s.OwnCache())
	require.NoError(t, s.Start())
	box := createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 1<<20)
	sh(t, box, "echo kept >f")
	cli(t, s, "", "shutdown")
	require.NoError(t, os.RemoveAll(s.Cache))
	require.NoError(t, s.Start())
	require.Equal(t, "0"+fingerprint, addToCounter(t, box, 0))

	// If the runtime that wrote a checkpoint is gone, the sandbox starts from the checkpoint's files and reports that.
	pause(t, box)
	pins, _ := filepath.Glob(filepath.Join(s.Home, "pins", "guest-*"))
	require.Len(t, pins, 1)
	cli(t, s, "", "shutdown")
	require.NoError(t, os.RemoveAll(pins[0]))
	s.Program = buildNextRelease(t)
	require.NoError(t, os.RemoveAll(filepath.Join(s.Cache, "runtimes", filepath.Base(pins[0]))))
	require.NoError(t, s.Start())
	result := run(t, box, paddock.CommandRequest{Script: "! pgrep python3 && cat f"})
	require.Equal(t, "kept\n", result.Stdout)
	require.Contains(t, result.Notice, "none of its processes")
	require.Equal(t, "fallback", info(t, box).Recovery.Reason)
}

func TestCheckpointsAndTurnsSurviveAnUpgrade(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, s.OwnCache())
	require.NoError(t, s.Start())
	paused := createOn(t, s.Client, paddock.CreateRequest{})
	running := createOn(t, s.Client, paddock.CreateRequest{})
	first := startCounter(t, paused, 1<<20)
	second := startCounter(t, running, 1<<20)
	pause(t, paused)
	agent := newAgent(t, s.Client, paddock.CreateRequest{})
	turn := agent.startBlockedTurn(paddock.PromptRequest{})
	require.NoError(t, s.Signal(syscall.SIGTERM))
	s.Program = buildNextRelease(t)
	require.NoError(t, s.Start())
	sh(t, agent.Sandbox, "touch go")
	require.Equal(t, "\nbegun\ndone\n", agent.awaitEnd(turn, "completed").Reply)
	require.Equal(t, "0"+first, addToCounter(t, paused, 0))
	require.Equal(t, "0"+second, addToCounter(t, fork(t, running, paddock.ForkRequest{})[0], 0))
	agents, _ := filepath.Glob(filepath.Join(s.Cache, "runtimes", "guest-*"))
	require.Len(t, agents, 2, "it is another release")
}
