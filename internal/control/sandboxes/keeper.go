package sandboxes

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const claimTimeout = 30 * time.Second

// keeper is the goroutine that starts one epoch of a sandbox and then watches for its
// death. It holds nothing that the record and the launcher do not.
type keeper struct {
	service *Service
	id      string
	epoch   atomic.Int64
	// box, the time when its start was asked for, and its runner's wall are for the keeper's own goroutine alone.
	box   sandbox.Sandbox
	began time.Time
	wall  sandbox.Backend
	// diedAt is when the guest died, which may have been while no server ran.
	diedAt time.Time
	// lend calls a function with the guest's agent. It is set under the service's lock, once there is one.
	lend    func(func(context.Context, *guestapi.Client))
	gateway gateway
	cancel  context.CancelFunc
	// settled closes when the start is over, and done when the keeper is.
	settled, done chan struct{}
	guest         atomic.Pointer[guestapi.Client]
	// line is that of the last claim, if this keeper has made one.
	line *line
}

// line is the way to a runner and its guest.
type line struct {
	runner *runner.Client
	guest  func() *guestapi.Client
}

func (k *keeper) connect() *line {
	client := k.service.Fleet.Client(k.box.Runner)
	owner := ownerOf(&k.box)
	return &line{runner: client, guest: sync.OnceValue(func() *guestapi.Client { return client.Guest(owner) })}
}

func (l *line) close() {
	if l != nil {
		l.guest().Close()
		l.runner.Close()
	}
}

func ownerOf(box *sandbox.Sandbox) *runnerpb.Owner {
	return &runnerpb.Owner{Sandbox: box.ID, Epoch: box.Epoch}
}

func (s *Service) keeper(id string) *keeper {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keepers[id]
}

// keep gives a sandbox its keeper. start is nil for one that already runs, and is put down to the call in cause.
func (s *Service) keep(cause context.Context, box sandbox.Sandbox, start func(context.Context, *keeper) error) {
	ctx, cancel := context.WithCancel(s.lifetime)
	k := &keeper{service: s, id: box.ID, box: box, began: box.CreatedAt, cancel: cancel, settled: make(chan struct{}), done: make(chan struct{})}
	k.epoch.Store(box.Epoch)
	k.gateway.stale = make(chan struct{}, 1)
	if start == nil {
		// The last server may have died between saving a change and passing it on.
		k.gateway.claimed = &box
		k.gateway.markStale()
	}
	s.mu.Lock()
	if last := s.keepers[box.ID]; last != nil { // another replica has ended its epoch, and could not say so
		last.cancel()
	}
	s.keepers[box.ID] = k
	s.mu.Unlock()
	_, leave := s.seat(box.ID)
	s.working.Go(func() {
		defer leave()
		if start == nil {
			// Even a try that fails tells the launcher of the last keeper's lease, which must run out before the runner counts as dead.
			_ = s.Fleet.Renew(ctx, box.Runner)
		}
		if start == nil || k.begin(audit.InheritCall(ctx, cause), start) {
			k.attend(ctx, start != nil && k.box.Head == "")
		}
		cancel()
		k.line.close()
		s.mu.Lock()
		if s.keepers[box.ID] == k {
			delete(s.keepers, box.ID)
		}
		s.mu.Unlock()
		close(k.done)
		if k.box.State == sandbox.Paused {
			s.comeBack(&k.box)
		}
	})
}

func (k *keeper) isSettled() bool {
	select {
	case <-k.settled:
		return true
	default:
		return false
	}
}

// begin reports whether the sandbox has come to run.
func (k *keeper) begin(ctx context.Context, start func(context.Context, *keeper) error) bool {
	err := start(ctx, k)
	if err != nil {
		if ctx.Err() == nil {
			k.fail(ctx, err)
		}
		close(k.settled)
	}
	return err == nil
}

// attend collects a running sandbox's events and looks after it, until it dies or ctx ends.
// fresh says that it has just started from its template.
func (k *keeper) attend(ctx context.Context, fresh bool) {
	s := k.service
	box := k.box
	if k.line == nil {
		k.line = k.connect()
	}
	client := k.line.runner
	guest := k.line.guest()
	k.guest.Store(guest)
	chores, stop := context.WithCancel(ctx)
	collect := s.Log.Collector(client, box)
	close(k.settled)
	s.mu.Lock()
	k.lend = func(fn func(context.Context, *guestapi.Client)) {
		fn(context.WithValue(chores, currentKey{}, &box), guest)
	}
	for _, fn := range s.whenRunning {
		if !fresh {
			s.working.Go(func() { k.lend(fn) })
		}
	}
	s.mu.Unlock()
	s.working.Go(func() { collect(chores) })
	s.working.Go(func() { k.tend(chores, client, &box, fresh) })
	s.working.Go(func() { k.renew(chores) })
	if s.Fleet.Remote != nil {
		s.working.Go(func() { s.Fleet.Sustain(chores, box.Runner) })
		s.working.Go(func() { s.Volumes.Tend(chores, &box) })
		s.working.Go(func() { s.awaitEviction(chores, &box) })
	}
	failure := s.Fleet.Await(ctx, box.Runner, box.Resources)
	stop()
	if failure == nil || k.outlived(ctx) {
		return
	}
	status, _ := s.Fleet.Inspect(ctx, box.Runner)
	k.diedAt = status.AliveUntil
	if status.Gone {
		_ = s.Log.Salvage(ctx, box.Runner, nil) // it has logged its failure
	}
	k.fail(ctx, failure)
}

// outlived reports whether the runner was meant to end, by a replica that could not say so.
func (k *keeper) outlived(ctx context.Context) (meant bool) {
	_ = persist(ctx, func() error { // else the write that follows finds out
		box, err := k.service.Store.Sandbox(ctx, k.box.Team, k.box.ID)
		meant = err == nil && (box.Deleted() || box.Epoch != k.box.Epoch || !box.State.Live() || box.Saved)
		return err
	})
	return meant
}

// persist sees out an outage of the database, which is no reason for a sandbox to fail.
func persist(ctx context.Context, fn func() error) error {
	for {
		err := fn()
		if !errdefs.Is(err, errdefs.Unavailable) {
			return err
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}

// step moves the state machine on, provided the record is still in this keeper's epoch.
func (k *keeper) step(ctx context.Context, next sandbox.State, change func(*sandbox.Sandbox) *audit.Event) error {
	var unsure *sandbox.Sandbox
	return persist(ctx, func() error {
		box, err := k.service.update(ctx, k.box.Team, k.box.ID, func(box *sandbox.Sandbox) (*audit.Event, error) {
			if unsure != nil && box.State == unsure.State && box.Runner == unsure.Runner {
				return nil, errUnchanged // the last try was made after all
			} else if box.Epoch != k.box.Epoch || !box.State.CanBecome(next) {
				return nil, errMoved(box)
			}
			box.State = next
			return change(box), nil
		})
		if errors.Is(err, database.ErrCommitUnknown) {
			unsure = box
		} else if err == nil || errors.Is(err, errUnchanged) {
			k.box = *box
			err = nil
			k.epoch.Store(box.Epoch)
		}
		return err
	})
}
