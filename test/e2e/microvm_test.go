//go:build slow

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// `make test-microvm` runs these tests, and the core of the other tests, with microVMs as the default isolation.

func TestMicroVMFilesMoveToAndFromGVisor(t *testing.T) {
	t.Parallel()
	live := createOn(t, shared.Client, paddock.CreateRequest{Isolation: "gvisor"})
	for round, next := range []string{"microvm", "gvisor", "microvm"} {
		treeScript(t, live, "churn", fmt.Sprint("wall.", round))
		snap := snapshot(t, live, paddock.SnapshotRequest{FilesOnly: true})
		require.Equal(t, live.Isolation, snap.Isolation)
		moved := createOn(t, shared.Client, paddock.CreateRequest{From: snap.ID, Isolation: next})
		require.Equal(t, describeTree(t, live, false), describeTree(t, moved, false), "round %d", round)
		require.Equal(t, next == "gvisor", strings.Contains(sh(t, moved, "dmesg"), "gVisor"))
		live = moved
	}
	require.Contains(t, []string{"firecracker", "qemu", "qemu_emulated"}, live.Wall)

	checkpoint := snapshot(t, live, paddock.SnapshotRequest{}).ID
	_, err := shared.Client.Create(t.Context(), paddock.CreateRequest{From: checkpoint, Isolation: "gvisor"})
	require.ErrorContains(t, err, "runs only under microvm")
	require.Nil(t, createOn(t, shared.Client, paddock.CreateRequest{
		From:      checkpoint,
		Isolation: "gvisor",
		FilesOnly: true,
	}).Recovery)
}

// The process reads random bytes as soon as it is thawed, before anything else can add entropy to the kernel's pool.
func TestMicroVMForksKeepAProcessButNotItsRandomness(t *testing.T) {
	t.Parallel()
	parent := newBox(t)
	drawing := start(t, parent, paddock.CommandRequest{
		Background: true,
		Argv: []string{"python3", "-uc", `import os, socket, time
name, kept = socket.gethostname(), os.urandom(8).hex(); print(kept)
while socket.gethostname() == name: time.sleep(0.05)
print(kept, os.getpid(), os.urandom(16).hex(), "drawn"); time.sleep(600)`},
	})
	awaitOutput(t, drawing, "\n")
	var answers [][]string
	for _, child := range fork(t, parent, paddock.ForkRequest{Count: 2}) {
		awaitOutput(t, child.Command(drawing.ID), "drawn")
		command, err := child.Command(drawing.ID).Info(t.Context())
		require.NoError(t, err)
		answers = append(answers, strings.Fields(command.Stdout))
	}
	require.Equal(t, answers[0][:3], answers[1][:3])
	require.NotEqual(t, answers[0][3], answers[1][3])
}

func TestMicroVMSurvivesAMemoryHog(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{Memory: 64 * paddock.MiB})
	bystander := startBackground(t, box, "sleep 600")
	result := run(t, box, paddock.CommandRequest{Argv: []string{"python3", "-c", "x=[b'z'*2**20 for _ in range(500)]"}})
	require.Equal(t, []any{137, true}, []any{*result.ExitCode, result.OutOfMemory})
	require.Contains(t, result.Notice, "out of memory at its limit of 64 MiB")
	command, err := bystander.Info(t.Context())
	require.NoError(t, err)
	require.Equal(t, "running", command.State)

	sh(t, box, "head -c 200M /dev/zero >big; head -c 20M /dev/zero >/dev/shm/held")
	usage := usageOf(t, box)
	require.InDelta(t, float64(24*paddock.MiB), float64(usage.Memory), float64(4*paddock.MiB),
		"files are no memory, unless they are in it")
	require.Equal(t, 1, usage.Processes, "the kernel's threads are none of the user's")
}

func monitorOf(t *testing.T, s *harness.Server) int {
	t.Helper()
	require.Len(t, s.Runners(), 1)
	processes := harness.Processes("paddock-runner\x00" + s.Runners()[0])
	require.Len(t, processes, 2)
	return processes[1]
}

func TestMicroVMCrashIsReportedAndCleanedUp(t *testing.T) {
	t.Parallel()
	// The server runs as an unprivileged user, who may not have access to KVM.
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_MICROVM_ACCEL=tcg")
	require.NoError(t, s.DropRoot())
	require.NoError(t, s.Start())
	box := createOn(t, s.Client, paddock.CreateRequest{Ephemeral: true})
	require.Equal(t, "0000000000000000", harness.Status(monitorOf(t, s), "CapPrm"))
	require.NoDirExists(t, fmt.Sprint("/proc/", monitorOf(t, s), "/root", s.Home))
	require.NoError(t, errOf(box.Start(t.Context(), paddock.CommandRequest{
		Script: "sleep 1; echo c >/proc/sysrq-trigger",
		User:   "root",
	})))
	failure := awaitFailure(t, box)
	require.Equal(t, "crashed", failure.Reason)
	require.Contains(t, failure.Message, "Kernel panic - not syncing: sysrq triggered crash")
	await(t, "its runner to go", func() bool { return len(s.Runners()) == 0 })

	box = createOn(t, s.Client, paddock.CreateRequest{})
	fingerprint := startCounter(t, box, 1<<20)
	snapshot(t, box, paddock.SnapshotRequest{})
	sh(t, box, "echo last words | sudo tee /dev/console; sleep 1")
	require.NoError(t, unix.Kill(monitorOf(t, s), unix.SIGKILL))
	await(t, "the sandbox to recover", func() bool { return info(t, box).Recovery != nil })
	require.Contains(t, info(t, box).Recovery.Cause, "last words")
	require.Equal(t, "1"+fingerprint, addToCounter(t, box, 1))
	monitorOf(t, s)
	require.NoError(t, box.Delete(t.Context()))
	require.Empty(t, harness.Processes("paddock-runner\x00"+s.Home))
}

func TestMicroVMThatNeverBootsIsRefused(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_MICROVM_BOOT_TIMEOUT=0.02")
	_, err := s.Client.Create(t.Context(), paddock.CreateRequest{})
	requireCode(t, "isolation_unavailable", err)
	require.ErrorContains(t, err, "did not come up within 20ms; the console's last lines were")
	require.Empty(t, idsOf(t, s.Client, paddock.ListFilter{}))
	require.Empty(t, s.Runners())
	require.Empty(t, harness.Processes("paddock-runner\x00"+s.Home))
	doctor := s.CLI("doctor")
	require.NotZero(t, doctor.Status)
	require.Regexp(t, `fail +microvm +this host cannot run microVMs: .* did not come up`, doctor.Stdout)
	require.Equal(t, "gvisor", createOn(t, s.Client, paddock.CreateRequest{Isolation: "gvisor"}).Wall)
}

func TestMicroVMAndGVisorHaveSeparateWarmPools(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=1")
	for _, isolation := range []string{"microvm", "gvisor"} {
		require.NoError(t, createOn(t, s.Client, paddock.CreateRequest{Isolation: isolation}).Delete(t.Context()))
	}
	require.NoError(t, s.AwaitPools(t.Context()))
	warmRunners := s.Runners()
	require.Len(t, warmRunners, 2)
	for _, isolation := range []string{"microvm", "gvisor"} {
		box := createOn(t, s.Client, paddock.CreateRequest{Isolation: isolation})
		require.Equal(t, isolation == "gvisor", strings.Contains(sh(t, box, "dmesg"), "gVisor"))
		events, err := s.Client.ListAudit(t.Context(), paddock.AuditFilter{Sandbox: box.ID, Types: []string{"sandbox.start"}})
		require.NoError(t, err)
		require.Contains(t, warmRunners, filepath.Join(s.Home, "runners", fmt.Sprint(events[0].Details["runner"])))
		require.Equal(t, box.Wall, events[0].Details["wall"])
	}
}

func TestMicroVMCanBeRequired(t *testing.T) {
	t.Parallel()
	admin := newTeam(t, "read", "exec", "manage", "admin")
	old := createOn(t, admin, paddock.CreateRequest{Name: "old", Isolation: "gvisor"})
	sh(t, old, "echo kept >f")
	clientOf := func(maker *paddock.Client, req paddock.KeyRequest) *paddock.Client {
		key, err := maker.CreateKey(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, "microvm", key.RequireIsolation)
		client, err := paddock.NewClient(paddock.Options{URL: shared.Client.Endpoint().URL, APIKey: key.Secret})
		require.NoError(t, err)
		return client
	}
	requireCode(t, "invalid_request", errOf(admin.CreateKey(t.Context(), paddock.KeyRequest{RequireIsolation: "gvisor"})))
	strict := clientOf(clientOf(admin, paddock.KeyRequest{
		Scopes:           []string{"read", "exec", "manage", "admin"},
		RequireIsolation: "microvm",
	}), paddock.KeyRequest{})
	requireCode(t, "forbidden", errOf(strict.Create(t.Context(), paddock.CreateRequest{Isolation: "gvisor"})))
	requireCode(t, "conflict", errOf(strict.Create(t.Context(), paddock.CreateRequest{Name: "old"})))
	theirs := strict.Sandbox("old")
	requireCode(t, "forbidden", errOf(theirs.Run(t.Context(), paddock.CommandRequest{Script: "true"})))
	requireCode(t, "forbidden", errOf(theirs.Files.Write(t.Context(), "f", nil)))
	requireCode(t, "forbidden", errOf(theirs.Fork(t.Context(), paddock.ForkRequest{})))
	require.NoError(t, errOf(theirs.Files.Read(t.Context(), "f")))
	snap := snapshot(t, old, paddock.SnapshotRequest{FilesOnly: true})
	require.Equal(t, "gvisor", createOn(t, admin, paddock.CreateRequest{From: snap.ID}).Isolation)
	require.Equal(t, "microvm", createOn(t, strict, paddock.CreateRequest{From: snap.ID}).Isolation)

	me, err := admin.Me(t.Context())
	require.NoError(t, err)
	require.NoError(t,
		errOf(admin.UpdateTeam(t.Context(), me.Team.ID, paddock.TeamChange{RequireIsolation: new("microvm")})))
	requireCode(t, "forbidden", errOf(admin.Create(t.Context(), paddock.CreateRequest{Isolation: "gvisor"})))
	requireCode(t, "forbidden", errOf(old.Fork(t.Context(), paddock.ForkRequest{})))
	requireCode(t, "forbidden", errOf(old.Rewind(t.Context(), paddock.RewindRequest{Snapshot: snap.ID})))
	pause(t, old)
	_, err = old.Resume(t.Context(), paddock.ResumeRequest{})
	require.ErrorContains(t, err, "paddock create --files-only --from "+info(t, old).Head)
	moved := createOn(t, admin, paddock.CreateRequest{From: info(t, old).Head, FilesOnly: true})
	require.Equal(t, []string{"microvm", "kept"}, []string{moved.Isolation, sh(t, moved, "cat f")})

	requireCode(t, "forbidden",
		errOf(admin.UpdateTeam(t.Context(), me.Team.ID, paddock.TeamChange{RequireIsolation: new("")})))
	cli(t, shared, "", "team", "set", me.Team.ID, "--require-isolation", "none")
	require.Equal(t, "kept", sh(t, old, "cat f"))
}

func TestMicroVMPassesSelftest(t *testing.T) {
	s := harness.Home(t, "PADDOCK_DEFAULT_ISOLATION=gvisor")
	out := cli(t, s, "", "selftest", "--isolation", "microvm")
	require.NotContains(t, out, "skip")
	require.Regexp(t, `planted-file .* got through +ok`, out)
}
