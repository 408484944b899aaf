package jobs

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Observe must be told of every audit event, so that jobs learn what becomes of their sandboxes.
func (d *Desk) Observe(events []*audit.Event) {
	for _, e := range events {
		if strings.HasPrefix(string(e.Type), "sandbox.") {
			d.Stir(e.Sandbox)
		}
	}
}

// Wait returns when the work has stopped, after the end of the lifetime.
func (d *Desk) Wait() {
	<-d.Lifetime.Done()
	d.mu.Lock()
	d.mu.Unlock() //nolint:staticcheck // Run has now either added its work, or will refuse
	d.working.Wait()
}

// Work takes a job as far as it can from the state that it is given.
type Work[P any] func(ctx context.Context, j *Job[P]) error

// Run calls work with a job as it then is, again and again until it has ended. It is harmless on one that is being run.
func (b Book[P, E]) Run(team, id string, work Work[P]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, running := b.running.LoadOrStore(id, nil); running || b.Lifetime.Err() != nil {
		return
	}
	b.working.Go(func() {
		defer b.running.Delete(id)
		unlock, _ := b.Replicas.TryLock(b.Lifetime, "job "+id) // after a failure, Resume comes back to it
		if unlock == nil {
			return
		}
		defer unlock()
		for ctx, pause := b.Lifetime, time.Duration(0); Sleep(ctx, pause, nil); {
			j, err := b.Get(ctx, team, id)
			if errors.Is(err, database.ErrNotFound) || err == nil && j.Ended() {
				return
			} else if err == nil {
				err = work(audit.WithOrigin(ctx, j.Origin), j)
			}
			pause = min(2*pause+50*time.Millisecond, 10*time.Second)
			if err == nil {
				pause = 0
			} else if ctx.Err() == nil && b.Replicas.HeartbeatFresh() {
				slog.Warn("a job is held up", "job", id, "error", err)
			}
		}
	})
}

// Resume runs the jobs that an earlier server left, and those of each replica that goes.
func (b Book[P, E]) Resume(work Work[P]) error {
	return b.Replicas.Reconcile(b.Lifetime, "unended jobs", func(ctx context.Context) error {
		records, err := b.Store.Jobs(ctx, database.JobFilter{Kind: b.Kind, Active: true}, database.Page{})
		for _, record := range records {
			b.Run(record.Team, record.ID, work)
		}
		return err
	})
}

// Sleep waits for some time, or until early, which may be nil, has a value. It is false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Lost reports whether an error says that a sandbox no longer has what a job was doing in it.
func Lost(err error) bool {
	return errdefs.Is(err, errdefs.SandboxRestarted, errdefs.SandboxFailed, errdefs.SandboxNotFound, errdefs.CommandNotFound)
}

// Passing reports whether the same step may well work later.
func Passing(err error) bool {
	return errors.Is(err, context.Canceled) || errdefs.Is(err, errdefs.Unavailable, errdefs.StorageUnavailable, errdefs.KeyUnavailable) || Blocked(err)
}

// Unrecorded makes the failure of a write one that is Passing, so that it holds a job up and does not fail it.
func Unrecorded(what string, err error) error {
	if err == nil {
		return nil
	}
	return errdefs.New(errdefs.Unavailable, "%s cannot be recorded: %v", what, err)
}

// Blocked reports whether a step must wait for room, money or a person.
func Blocked(err error) bool {
	return errdefs.Is(err, errdefs.SandboxPaused, errdefs.HostFull, errdefs.QuotaExceeded, errdefs.SpendCap)
}
