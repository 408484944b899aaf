// Package supervisor watches over live sandboxes, in the server. Each live sandbox has one supervisor, a goroutine in
// its owner replica. The supervisor finishes the sandbox's start, collects its audit events, keeps its gateway
// configured, notices when it is idle, and records its death.
//
// A supervisor holds nothing that the record and the launcher do not, so a server can stop at any moment, and the next
// server takes over. Package sandboxes gives the order of locks.
package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/workgroup"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Database is what supervisors need of the database.
type Database interface {
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	LiveSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error)
	Adopt(ctx context.Context, limit int) ([]*sandbox.Sandbox, error)
}

// Lifecycle has the operations that a supervisor sets off by itself. Each does nothing if the sandbox has left the
// epoch of the record that it is given.
type Lifecycle interface {
	// AutoSnapshot takes an automatic snapshot of a running sandbox.
	AutoSnapshot(ctx context.Context, box *sandbox.Sandbox, withMemory bool) (SnapshotOutcome, error)
	// CollectSteps stores the snapshots that a running sandbox's guest has queued for its steps.
	CollectSteps(ctx context.Context, box *sandbox.Sandbox) error
	// PauseIdle pauses a sandbox, or deletes an ephemeral one, provided that stillIdle holds for its newest record.
	PauseIdle(ctx context.Context, box *sandbox.Sandbox, stillIdle func(*sandbox.Sandbox) bool) error
	// Move takes a running sandbox to another node.
	Move(ctx context.Context, box *sandbox.Sandbox) error
	// Restart wakes a sandbox whose runner has crashed.
	Restart(ctx context.Context, box *sandbox.Sandbox) error
	// Repair finishes or undoes a pause or a rewind that was interrupted. RepairLater retries that in the background.
	Repair(ctx context.Context, box *sandbox.Sandbox) error
	RepairLater(box *sandbox.Sandbox)
	// SnapshotOrigin stores the files of a starting sandbox as its origin, and commits a mutation in the same write.
	SnapshotOrigin(ctx context.Context, box *sandbox.Sandbox, with sandboxes.Mutation) (*sandbox.Sandbox, error)
}

// Config has the parts that a Manager works with.
type Config struct {
	DB        Database
	Sandboxes *sandboxes.Service
	Replicas  *cluster.Group
	Fleet     *runners.Fleet
	Pools     *warmpool.Pools
	Planner   *network.Planner
	Log       *auditlog.Service
	Volumes   *volumes.Service
	// Snapshots has the schedule of automatic snapshots.
	Snapshots snapshots.Settings
}

// GuestFunc works with the guest agent of a running sandbox. Its context ends when the sandbox stops running.
type GuestFunc func(ctx context.Context, box *sandbox.Sandbox, guest *guestapi.Client)

// Manager has the supervisors of this replica.
type Manager struct {
	// Activity counts the calls to each sandbox.
	Activity *Activity

	config    Config
	lifecycle Lifecycle
	topology  topology
	lifetime  context.Context //nolint:containedctx // supervisors outlive the calls that start them
	work      *workgroup.Group

	dismissCall     cluster.Call[dismissal, struct{}]
	reconfigureCall cluster.Call[string, struct{}]

	// admission is held shared from the write that gives a sandbox a runner until the sandbox has a supervisor.
	// It guards admissionClosed.
	admission       sync.RWMutex
	admissionClosed bool
	// adoption is held from the write that makes this replica the owner of some sandboxes until they have supervisors.
	adoption sync.RWMutex

	mu          sync.Mutex
	supervisors map[string]*supervisor
	onResume    []GuestFunc
}

// NewManager returns a manager whose supervisors run until lifetime ends. The sandboxes run on after that.
func NewManager(lifetime context.Context, config Config, lifecycle Lifecycle) *Manager {
	m := &Manager{
		config:      config,
		lifecycle:   lifecycle,
		lifetime:    lifetime,
		work:        workgroup.New(lifetime),
		supervisors: map[string]*supervisor{},
	}
	m.topology = singleHost{}
	if config.Replicas.Clustered() {
		m.topology = replicated{}
	}
	m.Activity = newActivity(config.DB, config.Replicas, m.topology)

	m.dismissCall = cluster.HandleAction(config.Replicas, "dismiss", m.dismissHere)
	m.reconfigureCall = cluster.HandleAction(config.Replicas, "reconfigure", m.reconfigureHere)
	// A replica that leaves may have been waiting for commands to end, and another must then wait instead.
	config.Replicas.Topic("departure", func(string) { m.repeatOnResume() })
	return m
}

// Wait returns when the lifetime has ended and every supervisor has stopped.
func (m *Manager) Wait() { m.work.Wait() }

// Count returns how many sandboxes this replica supervises.
func (m *Manager) Count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.supervisors)
}

// find returns a sandbox's supervisor, or nil if this replica has none.
func (m *Manager) find(id string) *supervisor {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.supervisors[id]
}

func (m *Manager) register(s *supervisor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if previous := m.supervisors[s.id]; previous != nil {
		previous.cancel() // another replica ended its epoch, and could not reach this one to dismiss it
	}
	m.supervisors[s.id] = s
}

func (m *Manager) unregister(s *supervisor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.supervisors[s.id] == s {
		delete(m.supervisors, s.id)
	}
}

// Guest returns the supervisor's open client of a sandbox's guest agent, which the caller must not close.
// It returns nil if this replica does not supervise that epoch of the sandbox.
func (m *Manager) Guest(box *sandbox.Sandbox) *guestapi.Client {
	s := m.find(box.ID)
	if s == nil || s.epoch.Load() != box.Epoch {
		return nil
	}
	return s.guest.Load()
}

// OnResume calls fn for every guest that may have commands which this server did not start: for each sandbox that is
// running now, and from now on for each that starts from a snapshot or is taken over. The calls run in the background,
// because any guest may hang, and they keep no sandbox awake.
func (m *Manager) OnResume(fn GuestFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onResume = append(m.onResume, fn)
	m.callForRunningLocked(fn)
}

func (m *Manager) repeatOnResume() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, fn := range m.onResume {
		m.callForRunningLocked(fn)
	}
}

func (m *Manager) callForRunningLocked(fn GuestFunc) {
	if m.lifetime.Err() != nil {
		return
	}
	for _, s := range m.supervisors {
		if s.withGuest != nil {
			m.work.Go(func() { s.withGuest(fn) })
		}
	}
}

// dismissTimeout bounds the wait for a supervisor to stop. One that cannot be reached stops when its runner ends.
const dismissTimeout = 2 * time.Second

// dismissal is a message between replicas, so its fields are never renamed.
type dismissal struct {
	Sandbox string
	Epoch   int64
}

// Dismiss stops the supervisor of a sandbox, in whichever replica, so that the end of the runner is not taken for a
// crash. The record must already say that the sandbox no longer needs that runner.
func (m *Manager) Dismiss(box *sandbox.Sandbox) {
	ctx, cancel := context.WithTimeout(m.lifetime, dismissTimeout)
	defer cancel()
	// A supervisor that misses the message learns the same from the record.
	_, _ = m.dismissCall.On(ctx, box.OwnerReplica, dismissal{Sandbox: box.ID, Epoch: box.Epoch})
}

func (m *Manager) dismissHere(_ context.Context, request dismissal) error {
	s := m.find(request.Sandbox)
	if s != nil && s.epoch.Load() <= request.Epoch {
		s.cancel()
		<-s.done
	}
	return nil
}

// notify wakes the reader of a channel that has room for one signal.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
