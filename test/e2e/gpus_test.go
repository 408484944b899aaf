package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// newGPUUser returns a user of a server with a stand-in GPU. Everything except the device is real.
func newGPUUser(t *testing.T) user {
	t.Helper()
	return user{newWorldServer(t, "PADDOCK_GPU=stand-in-0", "PADDOCK_PRICE=gpu=1/s"), t}
}

func leaseGPU(t *testing.T, box *paddock.Sandbox, req paddock.GPURequest) *paddock.GPULease {
	t.Helper()
	l, err := box.LeaseGPU(t.Context(), req)
	require.NoError(t, err)
	return l
}

func awaitLeaseEnd(
	t *testing.T,
	client *paddock.Client,
	l *paddock.GPULease,
	state string,
) (ended *paddock.GPULease, output string) {
	t.Helper()
	ended, err := client.FollowGPULease(t.Context(), l.ID, 0, func(part paddock.LeaseOutput) error {
		output += string(part.Data)
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, state, ended.State, ended.Error)
	return ended, output
}

func TestAGPULeaseRunsInASiblingThatHasTheFiles(t *testing.T) {
	t.Parallel()
	u := newGPUUser(t)
	allowed := serve(hello)
	other := serve(hello)
	box := createOn(t, u.Client, paddock.CreateRequest{
		Name:  "box",
		Allow: []string{allowed},
		Env:   map[string]string{"A": "1"},
	})
	sh(t, box, "mkdir work; echo 21 >work/in")
	startBackground(t, box, "sleep 600")
	result := u.CLI("gpu", "run", "box", "--cwd", "work", "--out", "model", "--out", "absent", "--max-time", "5m",
		"--max-spend", "500", "--", "sh", "-c",
		`ls $LD_LIBRARY_PATH; echo $A $(pgrep -c sleep); curl -sf https://`+allowed+`; curl -sf https://`+other+
			`; mkdir model; echo $(($(cat in) * 2)) >model/n; touch scratch; exit 3`)
	require.Equal(t, []any{3, "stand-in-0\n1 0\nhello\n"}, []any{result.Status, result.Stdout}, result.Stderr)
	require.Contains(t, result.Stderr, "--out absent")
	require.Equal(t, "42\nin\nmodel", sh(t, box, "cat work/model/n; ls work; test ! -e /dev/gpu-driver"))
	require.Equal(t, []string{box.ID}, idsOf(t, u.Client, paddock.ListFilter{}))
	leases, err := u.Client.ListGPULeases(t.Context())
	require.NoError(t, err)
	l := leases[0]
	require.Positive(t, l.Seconds)
	require.InDeltaSlice(t, []float64{l.Seconds, l.Seconds},
		[]float64{l.Cost, meteredUsage(t, u.Client, paddock.UsageQuery{}).Total.GPUSeconds}, 1e-6)
	require.Equal(t, []string{"gpu.request " + l.ID, "gpu.attach " + l.ID, "gpu.release ok " + l.ID},
		summarize(events(t, u.Client, box.ID, "gpu")))
	require.Contains(t, u.ok("gpu", "run", "--help"), "Memory is not copied")

	// Outputs written before a limit is reached are copied back. If an output cannot be copied back, the sibling sandbox
	// is kept.
	u.fails(124, "has cost its limit of 2", "gpu", "run", "box", "--max-spend", "2", "--", "sleep", "600")
	u.fails(124, "not done within 2s", "gpu", "run", "box", "--max-time", "2s", "--out", "part", "--", "sh", "-c",
		"touch part; sleep 600")
	sh(t, box, "test -e part; mkdir taken")
	blocked := paddock.GPURequest{Script: "rmdir taken; echo dear >taken", Outputs: []string{"taken"}}
	kept, _ := awaitLeaseEnd(t, u.Client, leaseGPU(t, box, blocked), "completed")
	sibling := u.Client.Sandbox(kept.Sibling)
	require.Equal(t, []any{true, "paused", ""}, []any{kept.Kept, info(t, sibling).State, info(t, sibling).GPU})
	require.Equal(t, "dear", sh(t, sibling, "cat taken; test ! -e /dev/gpu-driver"))
	require.NoError(t, sibling.Delete(t.Context()))
}

func TestGPULeasesQueueAndOutliveTheServer(t *testing.T) {
	t.Parallel()
	u := newGPUUser(t)
	box := createOn(t, u.Client, paddock.CreateRequest{})
	first := leaseGPU(t, box, paddock.GPURequest{Script: "echo before; until [ -e go ]; do sleep 0.05; done; echo after"})
	dropped := leaseGPU(t, box, paddock.GPURequest{Script: "true"})
	second := leaseGPU(t, box, paddock.GPURequest{Script: "true"})
	third := leaseGPU(t, box, paddock.GPURequest{Script: "sleep 600"})
	await(t, "the first to start", func() bool { return len(events(t, u.Client, "", "command.start")) > 0 })
	u.ok("gpu", "cancel", dropped.ID)
	require.NoError(t, u.Signal(syscall.SIGKILL))
	require.NoError(t, u.Start())
	require.Equal(t, 2, strings.Count(u.ok("gpu", "ls"), "queued"))
	sibling := u.Client.Sandbox(events(t, u.Client, "", "command.start")[0].Sandbox)
	requireCode(t, "conflict", errOf(sibling.Fork(t.Context(), paddock.ForkRequest{})))
	write(t, sibling.Files, "go", "")
	_, output := awaitLeaseEnd(t, u.Client, first, "completed")
	require.Equal(t, "before\nafter\n", output)
	await(t, "the last to start", func() bool { return len(events(t, u.Client, "", "command.start")) == 3 })
	u.ok("gpu", "cancel", third.ID)

	// Each sibling sandbox was deleted before the next was created.
	all := events(t, u.Client, "", "gpu.attach", "gpu.release", "sandbox.create", "sandbox.delete")
	order := slices.DeleteFunc(summarize(all)[1:], func(line string) bool { return strings.Contains(line, dropped.ID) })
	var want []string
	for _, l := range []string{"ok " + first.ID, "ok " + second.ID, "failed " + third.ID} {
		want = append(want, "gpu.attach "+strings.Fields(l)[1], "sandbox.create", "sandbox.delete", "gpu.release "+l)
	}
	require.Equal(t, want, order)
}

func TestForksAndGPUSiblingsGetVolumeBranches(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	u := newGPUUser(t)
	u.ok("volume", "create", "data")
	box := createOn(t, u.Client, mountRequest("data", false))
	sh(t, box, "echo then >/data/f")
	then := snapshot(t, box, paddock.SnapshotRequest{})
	sh(t, box, "echo now >/data/f")
	require.Equal(t, "then",
		sh(t, fork(t, box, paddock.ForkRequest{Snapshot: then.ID})[0], "cat /data/f; echo child >/data/f"))
	require.Equal(t, "now", u.ok("gpu", "run", box.ID, "--out", "/data/out", "--", "sh", "-c",
		"cat /data/f; echo sibling | tee /data/f >/data/out"))
	require.Equal(t, "now\nsibling", sh(t, box, "cat /data/f /data/out"))
}
