//go:build slow

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/workloads"
)

// logFreezes logs how long a sandbox's snapshots kept the guest frozen, according to their audit events.
func logFreezes(t *testing.T, client *paddock.Client, box *paddock.Sandbox) {
	t.Helper()
	var seconds []float64
	for _, e := range events(t, client, box.ID, "snapshot.create") {
		frozen, ok := e.Details["frozen"].(float64)
		require.True(t, ok, "the event has no time: %v", e.Details)
		seconds = append(seconds, frozen)
	}
	require.NotEmpty(t, seconds)
	slices.Sort(seconds)
	load, err := os.ReadFile("/proc/loadavg")
	require.NoError(t, err)
	t.Logf("%d snapshots held the guest for %.0f ms at the median and %.0f ms at most, at a load of %s",
		len(seconds), 1000*seconds[len(seconds)/2], 1000*seconds[len(seconds)-1], load)
}

// Every kill hits eight writers: each kind of workload, on the root file system and on a volume.
func TestSlowDatabasesAndRepositoriesSurviveKills(t *testing.T) {
	needsVolumes(t)
	kills := 50
	if testing.Short() {
		kills = 4
	}
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	onRoot := workloads.All("/home/user/work")
	onVolume := workloads.All("/data")
	require.NoError(t, workloads.BuildTemplate(t.Context(), s.Client, onRoot, "--accounts=4000"))
	volume := newVolume(t, s.Client, 0)
	withVolume := func(name string) paddock.CreateRequest {
		req := mountRequest(name, false)
		req.Template = workloads.Template
		return req
	}
	box := createOn(t, s.Client, withVolume(volume))
	sh(t, box, "cp -a work/* /data")
	random := rand.New(rand.NewPCG(5, 6))
	commits := map[string]map[string]int{}
	for kill := 1; kill <= kills; kill++ {
		// The fastest writers start last, because they would slow down the start of the others.
		for _, kinds := range [][]string{
			{workloads.Postgres, workloads.Git},
			{workloads.SQLiteJournal, workloads.SQLiteWAL},
		} {
			startWriting(t, box, onVolume.Only(kinds...), onRoot.Only(kinds...))
		}
		saved := takeAutoSnapshot(t, box)
		// After a kill, the volume continues from its working copy. Losing the host would leave only a stored version, so the
		// test checks a stored version too.
		stored := fmt.Sprint("stored-", kill)
		if kill%4 == 0 {
			_, err := s.Client.CreateVolume(t.Context(), paddock.VolumeRequest{Name: stored, From: volume})
			require.NoError(t, err)
		}
		time.Sleep(time.Duration(random.Int64N(int64(time.Second / 2))))
		epoch := info(t, box).Epoch
		killRunners(t, s)
		await(t, "the sandbox to recover", func() bool {
			time.Sleep(100 * time.Millisecond)
			now := info(t, box)
			if now.State == "failed" {
				// The sandbox has crashed too many times in a row.
				require.NoError(t, errOf(box.Resume(t.Context(), paddock.ResumeRequest{})))
			}
			return now.State == "running" && now.Epoch > epoch
		})
		require.Equal(t, saved, info(t, box).Recovery.Snapshot)
		for _, set := range []workloads.Set{onRoot, onVolume} {
			recovered := requireIntact(t, box, set)
			for _, kind := range set.Kinds {
				require.Greater(t, recovered[kind], commits[set.Dir][kind], "the commits of %s in %s", kind, set.Dir)
			}
			commits[set.Dir] = recovered
		}
		switch kill % 4 {
		case 0:
			other := createOn(t, s.Client, withVolume(stored))
			requireIntact(t, other, onVolume)
			require.NoError(t, other.Delete(t.Context()))
			require.NoError(t, s.Client.DeleteVolume(t.Context(), stored))
		case 2:
			children, err := box.Fork(t.Context(), paddock.ForkRequest{Snapshot: saved})
			require.NoError(t, err)
			requireIntact(t, children[0], onVolume)
			require.NoError(t, children[0].Delete(t.Context()))
		}
		t.Logf("after kill %d, the commits are %v", kill, commits)
	}
	logFreezes(t, s.Client, box)
}

func TestSlowALargeWorkspaceIsSavedWhileItIsWritten(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, box, python(`import os
for d in range(3000):
    os.makedirs(f"m/{d // 50}/{d}")
    for f in range(10): open(f"m/{d // 50}/{d}/{f}", "wb").write(os.urandom(1000))`))
	startBackground(t, box, python(`import itertools, os, time
a, z = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in "az")
for i in itertools.count(): os.pwrite(a, b"%010d" % i, 0); os.pwrite(z, b"%010d" % i, 0); time.sleep(0.01)`))
	sh(t, box, "until [ -s z ]; do sleep 0.05; done")
	for range repeatCount(12) {
		files := s.Client.SnapshotFiles(takeAutoSnapshot(t, box))
		first, err := files.Read(t.Context(), "a")
		require.NoError(t, err)
		last, err := files.Read(t.Context(), "z")
		require.NoError(t, err)
		requireOneInstant(t, string(first), string(last))
	}
	logFreezes(t, s.Client, box)
}
