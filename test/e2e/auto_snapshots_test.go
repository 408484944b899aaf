package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// killRunners kills all of a server's runners, as a crash would. The server must have no warm pool.
func killRunners(t *testing.T, s *harness.Server) {
	t.Helper()
	found := harness.Processes("paddock-runner\x00" + s.Home)
	require.NotEmpty(t, found)
	for _, pid := range found {
		if harness.Status(pid, "Name") == "paddock-runner" {
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
}

// awaitSaved waits until the file f has the given text in the sandbox's newest snapshot. It does not call the guest.
func awaitSaved(t *testing.T, client *paddock.Client, box *paddock.Sandbox, text string) {
	t.Helper()
	await(t, "an automatic snapshot", func() bool {
		content, _ := client.SnapshotFiles(info(t, box).Head).Read(t.Context(), "f")
		return strings.TrimSpace(string(content)) == text
	})
}

func awaitEpoch(t *testing.T, box *paddock.Sandbox, epoch int64) *paddock.SandboxInfo {
	t.Helper()
	await(t, "the sandbox to recover", func() bool {
		now := info(t, box)
		return now.Epoch >= epoch && now.State == "running"
	})
	return info(t, box)
}

func TestAutomaticSnapshotsAreTakenOnlyAfterAChange(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=1s:1h", "PADDOCK_CHECKPOINT_EVERY=0")
	untouched := createOn(t, s.Client, paddock.CreateRequest{})
	ephemeral := createOn(t, s.Client, paddock.CreateRequest{Ephemeral: true})
	box := createOn(t, s.Client, paddock.CreateRequest{})
	clock := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, ephemeral, "echo one >f")
	sh(t, box, "echo one >f")
	awaitSaved(t, s.Client, box, "one")
	sh(t, box, "setsid sh -c 'sleep 2; echo two >f; exec sleep 600' >/dev/null 2>&1 &")
	awaitSaved(t, s.Client, box, "two")

	// The snapshots of the clock sandbox prove that several snapshot intervals have passed.
	before := snapshotsOf(t, s.Client, box, "")
	for i := range 3 {
		sh(t, box, "cat f .bashrc; ls -R /etc/apt")
		sh(t, clock, fmt.Sprint("echo ", i, " >f"))
		awaitSaved(t, s.Client, clock, fmt.Sprint(i))
	}
	require.Equal(t, before, snapshotsOf(t, s.Client, box, ""))
	require.Empty(t, snapshotsOf(t, s.Client, untouched, ""))
	require.Empty(t, snapshotsOf(t, s.Client, ephemeral, ""))
	require.Contains(t, cli(t, s, "", "storage", "show"), "every 1s for 1h")
}

func TestAFileThatIsBeingRewrittenIsSavedConsistently(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	startBackground(t, box, `exec python3 -c "
import itertools, os, shutil
fd = os.open('f', os.O_WRONLY | os.O_CREAT); os.write(fd, b'x' * 8000000)
for i in itertools.count():
    for offset in (0, 7999990): os.pwrite(fd, b'%010d' % i, offset)
    os.makedirs('d/e'); open('d/e/g', 'w').close(); os.rename('d', 'x'); shutil.rmtree('x')"`)
	sh(t, box, "until tail -c1 f | grep -q '[0-9]'; do sleep 0.05; done")
	for range 15 {
		changes(t, box, paddock.ChangesRequest{})
		snap, err := shared.Client.Snapshot(t.Context(), info(t, box).Head)
		require.NoError(t, err)
		content, err := shared.Client.SnapshotFiles(snap.ID).Read(t.Context(), "f")
		require.NoError(t, err)
		first, _ := strconv.Atoi(string(content[:10]))
		last, _ := strconv.Atoi(string(content[7999990:]))
		require.Zero(t, snap.Unsettled)
		require.True(t, first == last || first == last+1, "it begins with %d and ends with %d", first, last)
	}
}

func TestACrashedSandboxRecoversAndReportsWhatItLost(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off", "PADDOCK_STEP_SNAPSHOTS=false")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, box, "echo unsaved >f")
	killRunners(t, s)
	require.Contains(t, awaitEpoch(t, box, 2).Recovery.Lost, "before its first snapshot")
	first := run(t, box, paddock.CommandRequest{Script: "ls"})
	require.Equal(t, []string{"", info(t, box).Recovery.Lost}, []string{first.Stdout, first.Notice})
	require.Empty(t, run(t, box, paddock.CommandRequest{Script: "echo saved >f"}).Notice, "it is said once")

	fingerprint := startCounter(t, box, 1<<20)
	snap := snapshot(t, box, paddock.SnapshotRequest{})
	addToCounter(t, box, 5)
	// The guest crashes while a call is waiting, but its runner survives.
	result := s.CLI("exec", box.ID, "--user", "root", "--", "sh", "-c", "echo lost >/home/user/f; kill -SEGV 1; sleep 600")
	require.Equal(t, 125, result.Status)
	require.Contains(t, result.Stderr, "goes on from the checkpoint "+snap.ID)
	require.Equal(t, []string{"0" + fingerprint, "saved"}, []string{addToCounter(t, box, 0), sh(t, box, "cat f")})

	// This looks like a reboot of the host.
	files := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	require.NoError(t, s.Signal(syscall.SIGKILL))
	killRunners(t, s)
	require.NoError(t, s.Start())
	r := awaitEpoch(t, box, 4).Recovery
	require.Equal(t, []any{"crashed", files.ID, false}, []any{r.Reason, r.Snapshot, r.Memory})
	require.Contains(t, cli(t, s, "", "show", box.ID), r.Lost)
	require.Len(t, events(t, s.Client, box.ID, "sandbox.recover"), 3)

	require.Zero(t, s.CLI("shutdown", "--force").Status)
	require.NoError(t, s.Start())
	require.Contains(t, s.CLI("resume", box.ID).Stderr, "stopped (shut_down)")
	require.Equal(t, "saved", sh(t, box, "cat f"))
}

func TestASandboxThatKeepsCrashingIsMarkedFailed(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, box, "echo saved >f")
	snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	for epoch := int64(1); info(t, box).State != "failed"; epoch++ {
		require.Less(t, epoch, int64(20))
		killRunners(t, s)
		await(t, "the sandbox to recover or fail", func() bool {
			now := info(t, box)
			return now.State == "failed" || now.State == "running" && now.Epoch > epoch
		})
	}
	require.ErrorContains(t, errOf(box.Run(t.Context(), paddock.CommandRequest{Script: "true"})), "paddock resume")
	require.NoError(t, errOf(box.Resume(t.Context(), paddock.ResumeRequest{})))
	require.Equal(t, "saved", sh(t, box, "cat f"))
}

func TestAutomaticCheckpointsCostWhatChangedAtAnySize(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=1s:1h", "PADDOCK_CHECKPOINT_EVERY=1s",
		"PADDOCK_CHECKPOINT_MAX=40m")
	withoutProcesses := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, withoutProcesses, "touch f")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	const memory = 60 << 20
	fingerprint := startCounter(t, box, memory)
	nextCheckpoint := func() (snap *paddock.SnapshotInfo) {
		asked := time.Now()
		await(t, "a checkpoint", func() bool {
			snap, _ = s.Client.Snapshot(t.Context(), info(t, box).Head)
			if snap != nil && snap.Memory && snap.CreatedAt.After(asked) {
				return snap.Durable
			}
			sh(t, box, "true") // Only a sandbox that has done something gets another checkpoint.
			return false
		})
		return snap
	}
	nextCheckpoint()
	addToCounter(t, box, 3)
	checkpoint := nextCheckpoint()
	require.Greater(t, int64(checkpoint.Size), int64(memory))
	require.Less(t, int64(checkpoint.Added), int64(memory/4))

	for _, snap := range snapshotsOf(t, s.Client, withoutProcesses, "") {
		require.False(t, snap.Memory)
	}
	require.NoError(t, withoutProcesses.Delete(t.Context()))
	killRunners(t, s)
	require.True(t, awaitEpoch(t, box, 2).Recovery.Memory)
	require.Equal(t, "3"+fingerprint, addToCounter(t, box, 0))
}

func TestRetentionAndALegalHold(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	box := createOn(t, s.Client, paddock.CreateRequest{OnExpire: "delete"})
	asked := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	for i := range 3 {
		sh(t, box, fmt.Sprint("echo ", i, " >f"))
		changes(t, box, paddock.ChangesRequest{})
	}
	cli(t, s, "", "team", "set", "--legal-hold", "--retention", "1ms")
	cli(t, s, "", "storage", "gc")
	require.Len(t, snapshotsOf(t, s.Client, box, ""), 4)
	requireCode(t, "legal_hold", s.Client.DeleteSnapshot(t.Context(), asked.ID))
	requireCode(t, "legal_hold", box.Delete(t.Context()))
	require.Equal(t, "ran", cli(t, s, "", "run", "--", "echo", "ran"), "an ephemeral sandbox has nothing to hold")
	require.NoError(t, errOf(box.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Duration(time.Millisecond))})))
	awaitState(t, box, "paused")
	require.NoError(t, errOf(box.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Duration(0))})))

	admin, err := paddock.NewClient(paddock.Options{
		URL:    s.Client.Endpoint().URL,
		APIKey: cli(t, s, "", "key", "create", "--scope", "admin"),
	})
	require.NoError(t, err)
	requireCode(t, "forbidden", errOf(admin.UpdateTeam(t.Context(), "default", paddock.TeamChange{LegalHold: new(false)})))
	cli(t, s, "", "team", "set", "--legal-hold=false")
	cli(t, s, "", "storage", "gc")
	left := snapshotsOf(t, s.Client, box, "")
	require.Len(t, left, 2)
	require.Equal(t, []string{asked.ID, "pause", asked.ID}, []string{left[0].ID, left[1].Reason, left[1].Parent},
		"what was asked for stays, and what a sandbox rests on")
	require.Equal(t, "2", sh(t, box, "cat f"))
	requireStorageIntact(t, s.Client)
}
