package gpus_test

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

type fixture struct {
	*controltest.Plane

	t   *testing.T
	box *sandbox.Sandbox
}

// withGPU runs a test under a fake clock, with a sandbox and one GPU that costs 1 a second.
func withGPU(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		prices, err := metering.ParsePrices([]string{"gpu=1/s"})
		require.NoError(t, err)
		plane := controltest.New(t, controltest.WithConfig(func(config *control.Config) {
			config.GPUs = []string{"0"}
			config.Prices = prices
		}))
		test(t, &fixture{Plane: plane, t: t, box: plane.Create(lifecycle.Request{})})
	})
}

func (f *fixture) request(req gpus.Request) *gpus.Lease {
	time.Sleep(time.Millisecond) // leases are ordered by time, and the fake clock does not move by itself
	lease, err := f.GPUs.Request(f.t.Context(), f.Target(f.box.ID), &req)
	require.NoError(f.t, err)
	return lease
}

// await returns a lease's final progress, and the text of each stream.
func (f *fixture) await(lease *gpus.Lease) (gpus.Progress, map[string]string) {
	streams := map[string]string{}
	ended, err := f.GPUs.Jobs.FollowLog(f.t.Context(), lease.Team, lease.ID, 0, func(_ int64, output gpus.Output) error {
		streams[output.Stream] += string(output.Data)
		return nil
	})
	require.NoError(f.t, err)
	return ended.Progress, streams
}

func (f *fixture) cancel(lease *gpus.Lease) gpus.Progress {
	ended, err := f.GPUs.Cancel(f.t.Context(), f.Caller, lease.ID)
	require.NoError(f.t, err)
	return ended.Progress
}

func TestACommandSeesTheSandboxsFilesAndReturnsOnlyItsOutputs(t *testing.T) {
	withGPU(t, func(t *testing.T, f *fixture) {
		f.Run(f.box.ID, "echo data > input")
		lease := f.request(gpus.Request{
			Script:  "cat input; cat input > model; touch scratch; echo warning >&2; exit 3",
			Outputs: []string{"model", "absent"},
		})
		progress, streams := f.await(lease)

		require.Equal(t, gpus.Completed, progress.Outcome)
		require.Equal(t, 3, *progress.ExitCode)
		require.Equal(t, map[string]string{"stdout": "data\n", "stderr": "warning\n"}, streams)
		require.Len(t, progress.Missing, 1)
		require.Contains(t, progress.Missing[0], "absent: ")
		require.Equal(t, "data\nno scratch\n", f.Run(f.box.ID, "cat model scratch || echo no scratch"))

		require.False(t, progress.Kept)
		_, err := f.Sandboxes.Get(t.Context(), f.Caller, gpus.SiblingID(lease))
		require.True(t, errdefs.Is(err, errdefs.SandboxNotFound), err)
	})
}

func TestLeasesTakeTheDeviceInOrder(t *testing.T) {
	withGPU(t, func(t *testing.T, f *fixture) {
		running := f.request(gpus.Request{Script: "sleep infinity"})
		time.Sleep(time.Second)
		cancelled := f.request(gpus.Request{Script: "true"})
		second := f.request(gpus.Request{Script: "sleep 1"})
		third := f.request(gpus.Request{Script: "true"})

		progress := f.cancel(cancelled)
		require.Equal(t, gpus.Cancelled, progress.Outcome)
		require.Empty(t, progress.Device)
		require.Equal(t, gpus.Cancelled, f.cancel(running).Outcome)

		f.await(third)
		all, err := f.GPUs.List(t.Context(), f.Caller, database.Page{})
		require.NoError(t, err)
		require.Len(t, all, 4)
		require.Equal(t, second.ID, all[2].ID)
		require.False(t, all[2].Progress.StartedAt.Before(all[0].EndedAt))
		require.False(t, all[3].Progress.StartedAt.Before(all[2].EndedAt))
	})
}

func TestLimitsStopTheCommandAndItsOutputsStillReturn(t *testing.T) {
	withGPU(t, func(t *testing.T, f *fixture) {
		for outcome, req := range map[string]gpus.Request{
			gpus.TimedOut: {MaxTime: jobs.Seconds(2 * time.Second)},
			gpus.Capped:   {MaxSpend: 2},
		} {
			req.Script = "echo " + outcome + " > part; sleep infinity"
			req.Outputs = []string{"part"}
			progress, _ := f.await(f.request(req))

			require.Equal(t, outcome, progress.Outcome)
			require.InDelta(t, 2, progress.Used.Cost, 1)
			require.Equal(t, outcome+"\n", f.Run(f.box.ID, "cat part"))
		}
	})
}

func TestARestartNeitherRepeatsTheCommandNorLosesOutput(t *testing.T) {
	withGPU(t, func(t *testing.T, f *fixture) {
		lease := f.request(gpus.Request{Script: "echo before; sleep 2; echo during; sleep 2; echo after"})
		time.Sleep(time.Second)
		f.Stop()
		time.Sleep(2 * time.Second)
		f.Start()

		progress, streams := f.await(lease)
		require.Equal(t, gpus.Completed, progress.Outcome)
		require.Equal(t, "before\nduring\nafter\n", streams["stdout"])
	})
}

func TestTheSiblingIsKeptIfItHasTheOnlyCopyOfAnOutput(t *testing.T) {
	withGPU(t, func(t *testing.T, f *fixture) {
		running := f.request(gpus.Request{Script: "echo precious > model; sleep 2", Outputs: []string{"model"}})
		time.Sleep(time.Second)
		queued := f.request(gpus.Request{Script: "true"})
		require.NoError(t, f.Lifecycle.Delete(t.Context(), f.Caller, f.box.ID))

		progress, _ := f.await(queued)
		require.Equal(t, gpus.Failed, progress.Outcome)

		progress, _ = f.await(running)
		require.True(t, progress.Kept)
		require.Equal(t, "precious\n", f.Run(gpus.SiblingID(running), "cat model"))
	})
}

func TestInvalidRequestsAreRefused(t *testing.T) {
	withGPU(t, func(t *testing.T, f *fixture) {
		for want, req := range map[string]gpus.Request{
			"max_time is 48h":       {Script: "true", MaxTime: jobs.Seconds(48 * time.Hour)},
			"max_spend is negative": {Script: "true", MaxSpend: -1},
			"there are 257 outputs": {Script: "true", Outputs: make([]string, 257)},
			"path":                  {Script: "true", Outputs: []string{""}},
		} {
			_, err := f.GPUs.Request(t.Context(), f.Target(f.box.ID), &req)
			require.ErrorContains(t, err, want)
		}

		_, err := f.GPUs.Get(t.Context(), f.Caller, "nothing")
		require.True(t, errdefs.Is(err, errdefs.LeaseNotFound), err)
	})
}

func TestTheStoredFormatIsStable(t *testing.T) {
	t.Parallel()
	const stored = `{
		"request": {"argv": ["a"], "script": "s", "user": "u", "cwd": "c", "env": {"A": "1"}, "outputs": ["o"],
			"memory": 1024, "cpus": 0.5, "max_time": 1.5, "max_spend": 2},
		"progress": {"command": "s", "max_time": 1500000000, "max_spend": 2, "snapshot": "sn", "device": "0",
			"started_at": "2026-01-02T03:04:05Z", "stdout": 1, "stderr": 2, "logged": 512, "outcome": "capped",
			"ran": true, "returned": true, "exit_code": 137, "error": "e", "missing": ["o"], "kept": true,
			"used": {"seconds": 1, "cpu": 1, "memory": 1, "gpu": 1, "storage": 0, "egress": 0, "cost": 2,
				"tokens": {"input": 0, "cached": 0, "output": 0}}},
		"output": {"number": 1, "stream": "stdout", "data_base64": "aGk="}
	}`
	var decoded struct {
		Request  gpus.Request  `json:"request"`
		Progress gpus.Progress `json:"progress"`
		Output   gpus.Output   `json:"output"`
	}
	require.NoError(t, json.Unmarshal([]byte(stored), &decoded))
	encoded, err := json.Marshal(decoded)
	require.NoError(t, err)
	require.JSONEq(t, stored, string(encoded))
}
