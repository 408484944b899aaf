package supervisor

import (
	"time"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const (
	// largeChange is how much a sandbox without processes must have changed to get a checkpoint. That checkpoint keeps
	// nothing alive, but spares the next fork, pause or rewind the copy.
	largeChange = 64 << 20
	// budgetIntervals is in how many intervals a sandbox's checkpoints may copy CheckpointMax bytes, on average.
	budgetIntervals = 10
	// maxBudgetPeriod keeps a long interval from shrinking the budget.
	maxBudgetPeriod = 10 * time.Minute
)

// checkpointPacer decides which of a sandbox's automatic snapshots include memory.
//
// A checkpoint costs a freeze, CPU time and storage for each byte that it copies. So each sandbox has a budget of bytes
// over time. Most sandboxes change little of their memory and never reach it. A sandbox that keeps rewriting gigabytes
// gets its checkpoints further apart.
type checkpointPacer struct {
	settings snapshots.Settings
	// last is when the last checkpoint was due, or when the sandbox started.
	last time.Time
	// debt is how many copied bytes the budget had not yet covered at that time.
	debt int64
	// failed says that the last checkpoint could not be taken.
	failed bool
}

// checkpointMoment is what a sandbox is doing when a checkpoint is considered.
type checkpointMoment struct {
	at           time.Time
	hasProcesses bool
	// inCall says that a call is open, which a freeze would delay.
	inCall bool
	// active says that the sandbox has worked or been called since the poll before.
	active bool
}

func (p *checkpointPacer) budgetPeriod() time.Duration {
	return min(budgetIntervals*p.settings.CheckpointEvery, maxBudgetPeriod)
}

// due reports whether the interval since the last checkpoint is over. After a failure the interval is longer, so that
// the sandbox's files are saved meanwhile.
func (p *checkpointPacer) due(now time.Time) bool {
	interval := p.settings.CheckpointEvery
	if p.failed {
		interval = max(interval, p.budgetPeriod())
	}
	return interval > 0 && now.Sub(p.last) >= interval
}

func (p *checkpointPacer) debtAt(now time.Time) int64 {
	covered := float64(p.settings.CheckpointMax) * float64(now.Sub(p.last)) / float64(p.budgetPeriod())
	return int64(max(float64(p.debt)-covered, 0))
}

// worthwhile reports whether a checkpoint that is due should be taken, and how many bytes it would copy.
func (p *checkpointPacer) worthwhile(moment checkpointMoment, usage *runnerpb.UsageResponse) (copied int64, ok bool) {
	size := usage.GetMemory() + usage.GetDisk()
	if usage.Unsaved == nil {
		// The guest is frozen while all of it is copied, which only a small guest at rest can afford.
		copied = size
		ok = moment.hasProcesses && !moment.active && !moment.inCall && size <= p.settings.CheckpointMax
	} else {
		// A call may stay open for hours, as that of a terminal does, so it only postpones a checkpoint.
		overdue := moment.at.Sub(p.last) >= 2*p.settings.CheckpointEvery
		copied = min(usage.GetUnsaved(), size)
		if moment.hasProcesses {
			ok = !moment.inCall || overdue
		} else {
			ok = !moment.inCall && copied >= largeChange
		}
	}
	// The budget allows one whole copy on credit, so that a large install does not hold up the checkpoints after it.
	return copied, ok && p.debtAt(moment.at)+copied <= size+p.settings.CheckpointMax
}

// note records a try at a checkpoint.
func (p *checkpointPacer) note(at time.Time, copied int64, failed bool) {
	p.debt = p.debtAt(at) + copied
	p.last = at
	p.failed = failed
}
