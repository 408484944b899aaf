package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// supervisor finishes the start of one sandbox, and then watches over it until its runner ends.
type supervisor struct {
	*Config

	manager *Manager
	id      string
	cancel  context.CancelFunc
	// epoch is that of box, for other goroutines to read.
	epoch   atomic.Int64
	guest   atomic.Pointer[guestapi.Client]
	gateway gatewayState

	// startOver closes when the start has succeeded or failed. running is then the record that the start wrote, or nil.
	startOver chan struct{}
	running   *sandbox.Sandbox
	// done closes when the supervisor has stopped.
	done chan struct{}
	// withGuest is nil until the sandbox runs. The manager's mutex guards it.
	withGuest func(GuestFunc)

	// Only the supervisor's main goroutine uses the rest.
	box     sandbox.Sandbox
	conn    *connection
	backend sandbox.Backend
	// recordsSteps is what the runner answered to the claim.
	recordsSteps bool
}

// connection has the clients of a runner and of its guest agent.
type connection struct {
	runner *runner.Client
	// guest makes the client on its first call.
	guest func() *guestapi.Client
}

func (s *supervisor) connect() *connection {
	client := s.Fleet.Client(s.box.Runner)
	owner := runners.OwnerOf(&s.box)
	return &connection{
		runner: client,
		guest:  sync.OnceValue(func() *guestapi.Client { return client.Guest(owner) }),
	}
}

func (s *supervisor) disconnect() {
	if s.conn != nil {
		s.conn.guest().Close()
		s.conn.runner.Close()
	}
}

// Supervise finishes, in the background, the start of a sandbox whose record has just been written. The caller must
// be within Admit. The audit events of the start are attributed to the call of ctx. AwaitStart gives the outcome.
func (m *Manager) Supervise(ctx context.Context, box *sandbox.Sandbox, start Start) {
	m.spawn(ctx, box, &start)
}

// spawn runs a supervisor. start is nil for a sandbox that is already running.
func (m *Manager) spawn(cause context.Context, box *sandbox.Sandbox, start *Start) {
	ctx, cancel := context.WithCancel(m.lifetime)
	s := &supervisor{
		Config:    &m.config,
		manager:   m,
		id:        box.ID,
		box:       *box,
		cancel:    cancel,
		gateway:   gatewayState{stale: make(chan struct{}, 1)},
		startOver: make(chan struct{}),
		done:      make(chan struct{}),
	}
	s.epoch.Store(box.Epoch)
	if start == nil {
		// The last server may have died between saving a change of the rules and passing it to the runner.
		s.gateway.claimed = new(*box)
		notify(s.gateway.stale)
	}
	m.register(s)
	activity, release := m.Activity.acquire(box.ID)

	m.work.Go(func() {
		defer release()
		s.run(ctx, cause, start, activity)
		cancel()
		s.disconnect()
		m.unregister(s)
		close(s.done)
		if s.box.State == sandbox.Paused { // only a crash makes the supervisor itself record that
			s.restart()
		}
	})
}

func (s *supervisor) run(ctx, cause context.Context, start *Start, activity *sandboxActivity) {
	if start == nil {
		// Even a renewal that fails tells the launcher that the runner had a deadline from its last supervisor, which
		// must pass before the runner counts as dead.
		_ = s.Fleet.Renew(ctx, s.box.Runner)
		s.conn = s.connect()
		s.watch(ctx, activity, false)
		return
	}

	startCtx := audit.InheritCall(ctx, cause)
	if err := s.start(startCtx, start); err != nil {
		if ctx.Err() == nil {
			s.recordDeath(startCtx, err, time.Time{})
		}
		close(s.startOver)
		return
	}
	s.running = new(s.box)
	s.watch(ctx, activity, s.box.Head == "")
}

func (s *supervisor) startIsOver() bool {
	select {
	case <-s.startOver:
		return true
	default:
		return false
	}
}

// watch runs a sandbox's background work, until the runner dies or ctx ends.
// pristine says that the sandbox has just started from its template.
func (s *supervisor) watch(ctx context.Context, activity *sandboxActivity, pristine bool) {
	box := new(s.box)
	client := s.conn.runner
	guest := s.conn.guest()
	s.guest.Store(guest)
	collectEvents := s.Log.Collector(client, *box)
	close(s.startOver)

	running, stop := context.WithCancel(ctx)
	s.offerGuest(func(fn GuestFunc) { fn(running, box, guest) }, pristine)
	work := s.manager.work
	work.Go(func() { collectEvents(running) })
	work.Go(func() { newIdleMonitor(s.manager, box, client, activity, pristine).run(running) })
	work.Go(func() { s.refreshGateway(running) })
	if !box.StepsSince.IsZero() {
		if !pristine {
			notify(activity.called) // steps may be running that an earlier call began
		}
		work.Go(func() { s.followSteps(running, box, guest, activity) })
	}
	if s.Fleet.OnOtherHosts() {
		work.Go(func() { s.Fleet.KeepRenewing(running, box.Runner) })
		work.Go(func() { s.Volumes.StoreWhileRunning(running, box) })
		work.Go(func() { s.moveWhenEvicted(running, box) })
	}

	failure := s.Fleet.AwaitDeath(ctx, box.Runner, box.Resources)
	stop()
	if failure != nil {
		s.handleDeath(ctx, failure)
	}
}

// offerGuest makes the guest available to the functions of Manager.OnResume. A pristine guest has nothing for them yet.
func (s *supervisor) offerGuest(withGuest func(GuestFunc), pristine bool) {
	m := s.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	s.withGuest = withGuest
	if pristine {
		return
	}
	for _, fn := range m.onResume {
		m.work.Go(func() { withGuest(fn) })
	}
}

// write applies a mutation to the record, provided that the sandbox is still in the supervisor's epoch.
// It outlasts an outage of the database.
func (s *supervisor) write(ctx context.Context, mutation sandboxes.Mutation) error {
	var maybeWritten *sandbox.Sandbox // what the last try wrote, if its outcome is unknown
	guarded := func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if maybeWritten != nil && box.State == maybeWritten.State && box.Runner == maybeWritten.Runner {
			return nil, sandboxes.ErrUnchanged // that write was made after all
		}
		if box.Epoch != s.box.Epoch {
			return nil, box.ConflictError()
		}
		return mutation(box)
	}
	return sandboxes.RetryOutage(ctx, func() error {
		box, err := s.Sandboxes.Mutate(ctx, s.box.Team, s.box.ID, database.ChangeSet{}, guarded)
		if errors.Is(err, database.ErrCommitUnknown) {
			maybeWritten = box
		}
		if err != nil && !errors.Is(err, sandboxes.ErrUnchanged) {
			return err
		}
		s.box = *box
		s.epoch.Store(box.Epoch)
		return nil
	})
}

// evictionPollInterval is how often a supervisor asks whether its runner must leave its node.
const evictionPollInterval = 500 * time.Millisecond

// moveWhenEvicted moves a sandbox whose runner has been asked to leave its node. A move that succeeds ends ctx.
func (s *supervisor) moveWhenEvicted(ctx context.Context, box *sandbox.Sandbox) {
	if box.GPU != "" {
		return // its memory cannot be saved, so it has its pod's grace period to finish
	}
	retries := newBackoff(4*evictionPollInterval, maxPollInterval)
	delay := evictionPollInterval
	for ctxtime.Sleep(ctx, delay) {
		if !s.Fleet.Evicted(box.Runner) {
			continue
		}
		err := s.manager.lifecycle.Move(ctx, box)
		if err != nil && s.manager.lifetime.Err() == nil && !errdefs.Is(err, errdefs.SandboxNotFound) {
			slog.Warn("cannot move a sandbox", "sandbox", box.ID, "error", err)
			delay = retries.NextBackOff()
		}
	}
}

func newBackoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.1,
	}
}
