package supervisor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

func TestCheckpointsComeAsOftenAsTheirCostAllows(t *testing.T) {
	const mib = 1 << 20
	server := checkpointMoment{hasProcesses: true, active: true}
	resting := checkpointMoment{hasProcesses: true}
	// changing describes a guest with generations whose first checkpoint copies all of it.
	changing := func(size, each int64) func(int) *runnerpb.UsageResponse {
		return func(taken int) *runnerpb.UsageResponse {
			if taken == 0 {
				return &runnerpb.UsageResponse{Memory: size, Unsaved: new(size)}
			}
			return &runnerpb.UsageResponse{Memory: size, Unsaved: new(each)}
		}
	}
	microVM := func(size int64) func(int) *runnerpb.UsageResponse {
		return func(int) *runnerpb.UsageResponse { return &runnerpb.UsageResponse{Memory: size} }
	}
	for name, test := range map[string]struct {
		moment checkpointMoment
		usage  func(taken int) *runnerpb.UsageResponse
		fails  bool
		// want is the number of checkpoints in two hours.
		want int
	}{
		"a large database that changes little": {moment: server, usage: changing(8192*mib, 20*mib), want: 120},
		"a gigabyte that is always rewritten":  {moment: server, usage: changing(1024*mib, 1024*mib), want: 4},
		"a terminal that stays open": {
			moment: checkpointMoment{hasProcesses: true, inCall: true}, usage: changing(100*mib, mib), want: 60,
		},
		"an install, and no processes":    {usage: changing(340*mib, mib), want: 1},
		"small changes, and no processes": {usage: changing(20*mib, mib), want: 0},
		"checkpoints that fail":           {moment: server, usage: changing(20*mib, mib), fails: true, want: 12},
		"a microVM at work":               {moment: server, usage: microVM(100 * mib), want: 0},
		"a large microVM at rest":         {moment: resting, usage: microVM(257 * mib)},
		"a microVM at rest":               {moment: resting, usage: microVM(256 * mib), want: 13},
	} {
		start := time.Unix(0, 0)
		pacer := checkpointPacer{
			settings: snapshots.Settings{CheckpointEvery: time.Minute, CheckpointMax: 256 * mib},
			last:     start,
		}
		taken := 0
		for minute := range time.Duration(120) {
			test.moment.at = start.Add((minute + 1) * time.Minute)
			if !pacer.due(test.moment.at) {
				continue
			}
			if copied, ok := pacer.worthwhile(test.moment, test.usage(taken)); ok {
				pacer.note(test.moment.at, copied, test.fails)
				taken++
			}
		}
		require.Equal(t, test.want, taken, name)
	}
}
