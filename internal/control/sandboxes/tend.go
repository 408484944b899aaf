package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const (
	// longestLook is the most time between two looks at a sandbox.
	longestLook = 30 * time.Second
	// busyShare of one CPU makes a sandbox busy. The guest counts its time in ticks, of which one may be chance.
	busyShare, cpuTick = 0.05, 10 * time.Millisecond
)

// tender looks after a running sandbox: it takes its rolling snapshots, and pauses it when it is idle.
type tender struct {
	*Service

	seat   *seat
	client *runner.Client
	box    *sandbox.Sandbox

	last sample
	// stirred is when it was last seen to do or be asked anything, and awaited when last to have work in progress too.
	stirred, awaited time.Time
	// untouched is a sample since which no file can have changed, unless a call has come.
	untouched *sample
	// rolled is the time of the last look at its files, and changed that of the last which found news.
	rolled, changed, checkpointed time.Time
}

type sample struct {
	*runnerpb.ActivityResponse

	at          time.Time
	calls, uses int
}

// tend returns when ctx ends, which pausing the sandbox sees to. fresh says that it has just started from its template.
func (k *keeper) tend(ctx context.Context, client *runner.Client, box *sandbox.Sandbox, fresh bool) {
	held, leave := k.service.seat(box.ID)
	defer leave()
	now := time.Now()
	t := &tender{Service: k.service, seat: held, client: client, box: box, last: sample{at: now}, stirred: now, awaited: now, rolled: now, checkpointed: now}
	if fresh {
		t.untouched = &sample{}
	}
	for {
		select {
		case <-time.After(t.nap()):
		case <-held.edited:
		case <-ctx.Done():
			return
		}
		if err := t.look(ctx); err != nil && ctx.Err() == nil && t.Replicas.HeartbeatFresh() && !errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxRestarted, errdefs.SandboxFailed) {
			slog.Warn("cannot look after a sandbox", "sandbox", box.ID, "error", err)
		}
	}
}

func (t *tender) interval() time.Duration {
	if t.box.Ephemeral {
		return 0
	}
	return t.Snapshots.Schedule.Interval()
}

func (t *tender) nap() time.Duration {
	nap := longestLook
	if t.box.Idle > 0 {
		nap = min(nap, t.box.Idle/4)
	}
	if t.interval() > 0 {
		nap = min(nap, max(time.Until(t.rolled.Add(t.interval())), t.interval()/10))
	}
	return nap
}

func (t *tender) look(ctx context.Context) (err error) {
	box, err := t.find(ctx, t.box.Team, t.box.ID)
	if err == nil && box.Epoch == t.box.Epoch && box.State == sandbox.Pausing { // the replica that was at it may have died
		return t.repair(ctx, box)
	} else if err != nil || box.Epoch != t.box.Epoch || box.State != sandbox.Running {
		return err
	}
	t.box = box
	if box.Idle == 0 && t.interval() == 0 {
		t.awaited = time.Now()
		return nil
	}
	// Decided before the sample, which then looks more closely, and again after it.
	due := t.idleIsOver()
	if err := t.sample(ctx, due); err != nil {
		return err
	}
	switch {
	case due && t.idleIsOver():
		t.awaited = time.Now() // if it fails, it is tried again as late
		return t.attempt(ctx, t.rest)
	case t.interval() > 0 && time.Since(t.rolled) >= t.interval():
		t.rolled = time.Now()
		return t.roll(ctx)
	}
	return nil
}

func (t *tender) idleIsOver() bool { return t.box.Idle > 0 && time.Since(t.awaited) >= t.box.Idle }

// sample asks what the guest has done. due says that the sandbox is about to be paused if that is nothing.
func (t *tender) sample(ctx context.Context, due bool) (err error) {
	var now sample
	now.calls, now.uses = t.seat.use()
	// With no process and no call, nothing can have happened, and asking would be most of what an idle sandbox costs.
	// Among replicas a call can go uncounted.
	if was := t.last; was.ActivityResponse != nil && was.GetProcesses() == 0 && was.GetConnections() == 0 && was.calls == 0 && was.uses == now.uses && !t.Replicas.Clustered() {
		now.ActivityResponse = &runnerpb.ActivityResponse{CpuTime: was.GetCpuTime(), Flows: was.GetFlows()}
	} else {
		// A walk of the guest's files is worth its cost only just before a pause, and if a process could have written.
		req := &runnerpb.ActivityRequest{Owner: ownerOf(t.box), FindLastWrite: due && was.GetProcesses() > 0}
		now.ActivityResponse, err = Within(ctx, CallTimeout, func(ctx context.Context) (*runnerpb.ActivityResponse, error) {
			return t.client.Activity(ctx, req)
		})
	}
	now.at = time.Now()
	if err != nil {
		return err
	}
	spent := now.GetCpuTime().AsDuration() - t.last.GetCpuTime().AsDuration()
	span := now.at.Sub(t.last.at)
	busy := t.last.ActivityResponse != nil && spent > time.Duration(busyShare*float64(span))+cpuTick
	if busy || now.calls > 0 || now.uses != t.last.uses || now.GetConnections() > 0 || now.GetFlows() != t.last.GetFlows() {
		t.stirred = now.at
		t.awaited = now.at
	} else if now.GetLiveCommands() > 0 || t.last.GetLiveCommands() > 0 || t.last.ActivityResponse == nil {
		t.awaited = now.at
	}
	t.last = now
	if since := now.GetSinceLastWrite(); since != nil {
		t.awaitFrom(now.at.Add(-since.AsDuration()))
	}
	return nil
}

// awaitFrom counts the idle time from when there was last work, unless it is counted from later already.
func (t *tender) awaitFrom(worked time.Time) {
	if worked.After(t.awaited) {
		t.awaited = worked
	}
}

// attempt runs a step that nobody is waiting for, and so puts its failure in the record.
func (t *tender) attempt(ctx context.Context, fn func(context.Context, *step) error) error {
	_, err := t.exclusively(diskspace.Automatic(ctx), t.box, func(ctx context.Context, st *step) error {
		if st.box.Epoch != t.box.Epoch || st.box.State != sandbox.Running {
			return nil
		}
		return st.report(ctx, fn(ctx, st))
	})
	return err
}

// report shows the user that an automatic snapshot or pause has failed, once for each run of failures, and when one next works.
func (st *step) report(ctx context.Context, failure error) error {
	if errors.Is(failure, errUnchanged) || ctx.Err() != nil {
		return nil //nolint:nilerr // it was called off, and did not fail
	}
	if (failure == nil) == (st.box.Unsaved == "") || st.box.Deleted() || errdefs.Is(failure, errdefs.SandboxRestarted, errdefs.SandboxFailed) {
		return failure
	}
	return errors.Join(failure, st.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
		box.Unsaved = ""
		if failure == nil {
			return nil, nil
		}
		box.Unsaved = audit.Truncate(failure.Error())
		e := event(ctx, box, audit.SnapshotFail, audit.Details{"error": box.Unsaved})
		e.Outcome = audit.Failed
		return e, nil
	}))
}

// rest pauses an idle sandbox, unless a call has come since the last look. One that comes later waits, and then wakes it.
func (t *tender) rest(ctx context.Context, st *step) error {
	defer st.freeze(ctx)()
	if engaged, err := st.Store.HasActiveJob(ctx, st.box.ID); engaged || err != nil {
		return cmp.Or(err, errUnchanged)
	}
	due := func(box *sandbox.Sandbox) bool {
		_, uses := st.seat.use()
		return uses == t.last.uses && box.Idle == t.box.Idle
	}
	if !st.box.Ephemeral {
		return st.pause(ctx, pausing{reason: "idle", due: due})
	}
	return st.delete(ctx, "idle", due)
}

func (t *tender) roll(ctx context.Context) error {
	// With no process and no call, nothing can have written.
	if was := t.untouched; was != nil && was.uses == t.last.uses && t.last.GetProcesses() == 0 {
		return nil
	}
	memory := t.wantsCheckpoint(ctx)
	return t.attempt(ctx, func(ctx context.Context, st *step) error {
		previous := t.changed
		_, err := st.take(ctx, taking{reason: sandbox.Rolling, memory: memory})
		if memory {
			t.checkpointed = time.Now()
		} else if err == nil {
			t.changed = time.Now()
			// Files that change again and again are work, even if a mapping writes them and leaves their times alone.
			if t.last.GetProcesses() > 0 {
				t.awaitFrom(previous)
			}
		}
		t.untouched = nil
		if err != nil && !errors.Is(err, snapshots.ErrUnchanged) {
			return err
		} else if t.last.calls == 0 && t.last.GetProcesses() == 0 {
			t.untouched = new(t.last)
		}
		return nil
	})
}

// wantsCheckpoint waits for a quiet moment, since the guest stands still for as long as its memory and disk take to copy.
func (t *tender) wantsCheckpoint(ctx context.Context) bool {
	every := t.Snapshots.CheckpointEvery
	news := t.stirred.After(t.checkpointed) || t.changed.After(t.checkpointed)
	if every == 0 || time.Since(t.checkpointed) < every || !news || t.stirred.Equal(t.last.at) || t.last.GetProcesses() == 0 {
		return false
	}
	usage, err := Within(ctx, CallTimeout, func(ctx context.Context) (*runnerpb.UsageResponse, error) {
		return t.client.Usage(ctx, &runnerpb.UsageRequest{Owner: ownerOf(t.box)})
	})
	_, uses := t.seat.use()
	return err == nil && uses == t.last.uses && usage.GetMemory()+usage.GetDisk() <= t.Snapshots.CheckpointMax
}
