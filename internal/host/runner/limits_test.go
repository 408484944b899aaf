package runner

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func (f *fixture) setMemory(memory driver.Memory) {
	f.fake.update(func(state *guestState) { state.memory = memory })
}

// advance moves the bubble's clock forward, and lets the runner finish what became due.
func advance(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestWaitReportsACrashWithTheConsole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		time.AfterFunc(time.Minute, f.machine.Load().guest.Stop)

		exit := f.awaitExit()
		require.Equal(t, sandbox.Crashed, exit.GetReason())
		require.Contains(t, exit.GetMessage(), "kernel panic")
	})
}

func TestGuestAboveTheHardMemoryLimitIsStopped(t *testing.T) {
	for _, memory := range []driver.Memory{
		{Guest: resources.HardMemory()},
		{Overhead: resources.HardMemory(), Bounded: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newClaimedFixture(t)
			f.setMemory(memory)
			require.Equal(t, sandbox.OutOfMemory, f.awaitExit().GetReason())
		})
	}
}

func TestGuestThatCannotBeMeasuredIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.fake.update(func(state *guestState) { state.memoryErr = errors.New("no such file") })
		require.Equal(t, sandbox.Crashed, f.awaitExit().GetReason())
	})
}

func TestGuestWithTooManyThreadsIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t, func(config *Config) { config.CountThreads = true })
		f.fake.update(func(state *guestState) { state.load.Threads = resources.HardProcesses() + 1 })
		require.Contains(t, f.awaitExit().GetMessage(), "limit of 100 processes")
	})
}

func TestProcessIsKilledOnlyWhileMemoryIsNotFalling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.setMemory(driver.Memory{Guest: resources.Memory + 100})
		advance(maxPollInterval)
		require.Contains(t, f.takeCalls(), "oom kill")

		for excess := int64(99); excess > 0; excess-- {
			f.setMemory(driver.Memory{Guest: resources.Memory + excess})
			advance(overLimitPollInterval / 2)
		}
		require.Empty(t, f.takeCalls())

		advance(oomKillDelay)
		require.Equal(t, []string{"oom kill"}, f.takeCalls())

		f.setMemory(driver.Memory{})
		advance(oomKillDelay)
	})
}

func TestGuestWithItsOwnOOMKillerIsLeftToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.setMemory(driver.Memory{Guest: resources.Memory + 1, Bounded: true})
		advance(10 * maxPollInterval)
		require.Empty(t, f.takeCalls())
	})
}

func TestIdleGuestIsNotPolledUntilItDoesSomething(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(config *Config) { config.HasMemoryCgroup = true })
		activity := make(chan struct{}, 1)
		f.fake.update(func(state *guestState) {
			state.activity = activity
			state.memory.Guest = 1 << 20
		})
		f.startAndClaim()
		advance(2 * maxPollInterval)

		polls := f.fake.current().memoryPolls
		advance(idlePollInterval / 2)
		require.Equal(t, polls, f.fake.current().memoryPolls)

		activity <- struct{}{}
		synctest.Wait()
		require.Equal(t, polls+1, f.fake.current().memoryPolls)
	})
}

func TestHeartbeatIsAheadOfALiveGuestAndEndsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var deadline atomic.Pointer[time.Time]
		f := newClaimedFixture(t, func(config *Config) {
			config.Heartbeat = func(until time.Time) { deadline.Store(&until) }
		})
		for range 20 {
			advance(maxPollInterval / 3)
			require.False(t, deadline.Load().Before(time.Now()))
		}

		f.machine.Load().stop()
		synctest.Wait()
		require.Equal(t, time.Now(), *deadline.Load())
	})
}

func TestDiskLimitFollowsOnlyLargeChangesOnTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		setFree := func(free int64) {
			usage := &driver.DiskUsage{Layer: 5, Host: diskspace.Level{Free: free}}
			f.fake.update(func(state *guestState) { state.diskUsage = usage })
			advance(2 * diskPollInterval)
		}
		setFree(1 << 40)
		f.startAndClaim()
		require.Greater(t, f.fake.current().diskLimit.Available, resources.Disk)

		setFree(1 << 39)
		require.Empty(t, f.takeCalls())

		setFree(100 << 20)
		require.Equal(t, []string{"limit disks"}, f.takeCalls())
		require.Equal(t, guestapi.DiskLimit{Available: 100 << 20, Layer: 5}, f.fake.current().diskLimit)

		setFree(99 << 20)
		require.Empty(t, f.takeCalls())
	})
}

func TestUsageClampsWhatTheGuestReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.fake.update(func(state *guestState) {
			state.memory = driver.Memory{Guest: 7}
			state.stats = &guestpb.StatsResponse{DiskUsed: 1 << 60, MemoryUsed: 1 << 60, Processes: -1}
		})
		usage, err := f.Usage(t.Context(), &runnerpb.UsageRequest{Owner: owner})
		require.NoError(t, err)
		require.Equal(t, resources.Disk, usage.GetDisk())
		require.Zero(t, usage.GetProcesses())
		require.EqualValues(t, 7, usage.GetMemory(), "the host's own measurement is used where there is one")

		f.setMemory(driver.Memory{Bounded: true})
		usage, err = f.Usage(t.Context(), &runnerpb.UsageRequest{Owner: owner, History: true})
		require.NoError(t, err)
		require.Equal(t, resources.Memory, usage.GetMemory())
		require.Len(t, usage.GetEarlier(), 1)
	})
}

func TestHistoryKeepsTheLatestSamplesAtAnInterval(t *testing.T) {
	const step = minSampleInterval / 2
	var history usageHistory
	var elapsed time.Duration
	for range 4*maxSamples + 1 {
		elapsed += step
		at := timestamppb.New(time.Unix(0, 0).Add(elapsed))
		history.add(&runnerpb.UsageResponse{At: at, CpuTime: durationpb.New(elapsed / 4)})
	}

	samples := history.all()
	require.Len(t, samples, maxSamples)
	require.Equal(t, minSampleInterval, samples[1].GetAt().AsTime().Sub(samples[0].GetAt().AsTime()))
	require.Equal(t, elapsed/4, history.last().GetCpuTime().AsDuration())
	require.InDelta(t, 0.25, history.last().GetCpus(), 1e-9)
}
