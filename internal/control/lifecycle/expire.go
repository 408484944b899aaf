package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
)

const (
	// tombstoneTTL is how long tombstones and idempotency keys are kept, and pruneInterval how often they are pruned.
	tombstoneTTL  = 24 * time.Hour
	pruneInterval = time.Hour
	// expiryRetryInterval is the wait after an expiry that failed, or that a legal hold kept from deleting.
	expiryRetryInterval = 30 * time.Second
	// maxExpirySleep bounds a sleep, because timers stand still while a host is suspended, and deadlines do not.
	maxExpirySleep = 30 * time.Second
	// maxPauseQueueWait bounds the wait for a slot, since the guests that have the slots may stall their pauses.
	maxPauseQueueWait = time.Minute
)

// expirer pauses or deletes the sandboxes whose lifetimes have ended. It runs in the leader alone.
type expirer struct {
	service *Service
	// wakeUp is signalled, through announce, when a deadline has changed in any replica.
	wakeUp   chan struct{}
	announce func(subject string)
	// pauseSlots makes pauses queue, because each has a copy of its sandbox's memory on the disk meanwhile.
	pauseSlots chan struct{}

	mu sync.Mutex
	// inProgress has the IDs of the sandboxes that are being expired.
	inProgress map[string]bool
}

func newExpirer(service *Service) *expirer {
	e := &expirer{
		service:    service,
		wakeUp:     make(chan struct{}, 1),
		pauseSlots: make(chan struct{}, maxParallel),
		inProgress: map[string]bool{},
	}
	e.announce = service.Replicas.Topic("deadline", func(string) {
		select {
		case e.wakeUp <- struct{}{}:
		default:
		}
	})
	return e
}

func (e *expirer) deadlineChanged() { e.announce(cluster.AllSubjects) }

// run sleeps from one deadline to the next, until ctx ends.
func (e *expirer) run(ctx context.Context) {
	var pruned time.Time
	for ctx.Err() == nil {
		delay, err := e.expireDue(ctx)
		if err == nil && time.Since(pruned) > pruneInterval {
			pruned = time.Now()
			err = e.service.DB.Prune(ctx, time.Now().Add(-tombstoneTTL))
		}
		if err != nil {
			delay = time.Second
			if e.service.Replicas.HeartbeatFresh() { // the heartbeat reports an outage of the database
				slog.Error("cannot expire sandboxes", "error", err)
			}
		}
		select {
		case <-time.After(delay):
		case <-e.wakeUp:
		case <-ctx.Done():
		}
	}
}

// expireDue returns the time until the next deadline. It gives each sandbox that is due a goroutine of its own, so that
// a slow pause delays no other deadline.
func (e *expirer) expireDue(ctx context.Context) (time.Duration, error) {
	e.mu.Lock()
	limit := len(e.inProgress) + maxParallel
	e.mu.Unlock()
	boxes, err := e.service.DB.ExpiringSandboxes(ctx, limit)
	if err != nil {
		return 0, fmt.Errorf("list the next deadlines: %w", err)
	}
	for _, box := range boxes {
		if remaining := time.Until(box.ExpiresAt); remaining > 0 {
			return min(remaining, maxExpirySleep), nil
		}
		e.expireInBackground(ctx, box)
	}
	if len(boxes) == limit {
		return 0, nil // more may be due
	}
	return maxExpirySleep, nil
}

func (e *expirer) expireInBackground(ctx context.Context, box *sandbox.Sandbox) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.inProgress[box.ID] {
		return
	}
	e.inProgress[box.ID] = true

	e.service.work.Go(func() {
		err := e.expire(ctx, box)
		calledOff := errors.Is(err, sandboxes.ErrUnchanged) || errdefs.Is(err, errdefs.SandboxNotFound)
		if err != nil && !calledOff && ctx.Err() == nil {
			if !errdefs.Is(err, errdefs.LegalHold) {
				slog.Warn("cannot expire a sandbox", "sandbox", box.ID, "error", err)
			}
			ctxtime.Sleep(ctx, expiryRetryInterval)
		}
		e.mu.Lock()
		delete(e.inProgress, box.ID)
		e.mu.Unlock()
		e.deadlineChanged()
	})
}

func isExpired(box *sandbox.Sandbox) bool { return box.Expired(database.Now()) }

func (e *expirer) expire(ctx context.Context, box *sandbox.Sandbox) error {
	if box.ExpiryAction() != sandbox.ExpireDelete {
		return e.pause(ctx, box)
	}
	stillDue := func(box *sandbox.Sandbox) bool {
		return isExpired(box) && box.ExpiryAction() == sandbox.ExpireDelete
	}
	err := e.service.deleteNow(ctx, box, deletion(ctx, "expired", stillDue))
	if !errdefs.Is(err, errdefs.LegalHold) {
		return err
	}
	// A sandbox under a legal hold is paused instead, and the deletion is tried again later.
	if pauseErr := e.pause(ctx, box); pauseErr != nil && !errors.Is(pauseErr, sandboxes.ErrUnchanged) {
		slog.Warn("cannot pause an expired sandbox that a legal hold keeps", "sandbox", box.ID, "error", pauseErr)
	}
	return err
}

func (e *expirer) pause(ctx context.Context, box *sandbox.Sandbox) error {
	// A sandbox is never paused in the middle of a turn or a GPU lease, which have deadlines of their own.
	hasJob, err := e.service.DB.HasActiveJob(ctx, box.ID)
	if err != nil {
		return fmt.Errorf("ask whether a turn or a GPU lease is under way: %w", err)
	}
	if hasJob && box.State == sandbox.Running {
		ctxtime.Sleep(ctx, time.Second)
		return nil
	}

	select {
	case e.pauseSlots <- struct{}{}:
		defer func() { <-e.pauseSlots }()
	case <-time.After(maxPauseQueueWait):
	case <-ctx.Done():
	}
	_, err = e.service.withLock(ctx, box, func(ctx context.Context, op *operation) error {
		if op.box.State != sandbox.Running {
			return op.clearSpentLifetime(ctx)
		}
		filesOnly := op.box.Renewal != nil && op.box.Renewal.FilesOnly
		err := op.pause(ctx, pauseOptions{reason: "expired", when: isExpired, filesOnly: filesOnly})
		return op.recordUnsaved(ctx, err)
	})
	return err
}

// clearSpentLifetime removes the deadline of a sandbox that was to pause at that time, and is not running anyway.
func (op *operation) clearSpentLifetime(ctx context.Context) error {
	return op.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if !isExpired(box) || box.ExpiryAction() != sandbox.ExpirePause {
			return nil, sandboxes.ErrUnchanged
		}
		box.ExpiresAt = time.Time{}
		return events(ctx, box, audit.SandboxUpdate, audit.Details{"expires_at": nil, "reason": "expired"}), nil
	})
}

// dropSpentLifetime removes a deadline that has passed, or the sandbox would pause again as soon as it woke.
func dropSpentLifetime(box *sandbox.Sandbox) {
	if box.OnExpire == sandbox.ExpirePause && isExpired(box) {
		box.ExpiresAt = time.Time{}
	}
}
