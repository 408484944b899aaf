// Package sandboxes is the life of a sandbox, from create to delete. The record
// decides: every step is one versioned write, and runners are made to match it.
package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Store is what the service needs of the database.
type Store interface {
	Commit(ctx context.Context, w database.ChangeSet) error
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	Rewind(ctx context.Context, request string) (*sandbox.RewindRecord, error)
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error)
	Sandboxes(ctx context.Context, team string, filter database.SandboxFilter, page database.Page) ([]*sandbox.Sandbox, error)
	LiveSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error)
	ExpiringSandboxes(ctx context.Context, limit int) ([]*sandbox.Sandbox, error)
	Adopt(ctx context.Context, limit int) ([]*sandbox.Sandbox, error)
	HasActiveJob(ctx context.Context, sandbox string) (bool, error)
	CheckQuotas(ctx context.Context, like *sandbox.Sandbox, more int) error
	EventByDedupKey(ctx context.Context, once string) (*database.StoredEvent, error)
	Prune(ctx context.Context, before time.Time) error
}

// Templates finds a template, building it if need be.
type Templates interface {
	Describe(ctx context.Context, team, ref string) (*image.Manifest, error)
	Provide(ctx context.Context, caller *apikey.Key, ref string, presets bool) (*image.Manifest, error)
	// Peek knows the built-in ones alone.
	Peek(name string) (*image.Manifest, error)
}

// Harnesses knows the coding agents.
type Harnesses interface {
	// Outfit settles a new sandbox's agent, and adds to its request the harness, and its model's secret and hosts.
	Outfit(ctx context.Context, team string, req *Request) error
}

// Keys knows whose key is revoked.
type Keys interface {
	CheckKey(team string) error
}

// Config is what a service is made of.
type Config struct {
	Store     Store
	Replicas  *cluster.Group
	Templates Templates
	Fleet     *runners.Fleet
	Pools     *warmpool.Pools
	Planner   *network.Planner
	Log       *auditlog.Service
	Snapshots *snapshots.Service
	Volumes   *volumes.Service
	Keys      Keys
	Harnesses Harnesses
	// MaxSandboxes bounds those that have a runner.
	MaxSandboxes     int
	DefaultIsolation sandbox.Isolation
}

// Service holds the use cases of sandboxes.
type Service struct {
	Config

	// lifetime ends the keepers, which outlive the calls that began them.
	lifetime  context.Context //nolint:containedctx // see above
	working   sync.WaitGroup
	deadlines chan struct{}
	// expiring has the IDs of those whose expiry is in hand.
	expiring sync.Map
	// admitting is held shared from the write that gives a record a runner until it has a keeper.
	admitting sync.RWMutex
	closed    bool
	// adopting is held from the write that makes this replica the Keeper of some records until they have keepers.
	adopting sync.RWMutex
	peers    peers

	mu      sync.Mutex
	keepers map[string]*keeper
	seats   map[string]*seat
	// whenRunning is told of each guest that may have commands which this server did not start.
	whenRunning []func(context.Context, *guestapi.Client)
}

// Open takes charge of the sandboxes that an earlier server left, until lifetime ends.
func Open(lifetime context.Context, config Config) (*Service, error) {
	config.DefaultIsolation = cmp.Or(config.DefaultIsolation, sandbox.GVisor)
	s := &Service{Config: config, lifetime: lifetime, deadlines: make(chan struct{}, 1), keepers: map[string]*keeper{}, seats: map[string]*seat{}}
	takeOver := s.recover
	s.listen()
	if s.Replicas.Clustered() {
		takeOver = s.adopt
	}
	if err := s.Replicas.Reconcile(lifetime, "other replicas' sandboxes", takeOver); err != nil {
		return nil, err
	}
	s.working.Go(func() { s.Replicas.RunAsLeader(lifetime, s.expire) })
	return s, nil
}

// Wait returns when the service has let go after the end of its lifetime. The sandboxes run on.
func (s *Service) Wait() {
	<-s.lifetime.Done()
	s.mu.Lock()
	s.mu.Unlock() //nolint:staticcheck // beginWork has now either added its work, or will refuse
	s.working.Wait()
}

// lookup finds a sandbox by ID or name. By ID it finds a tombstone too.
func (s *Service) lookup(ctx context.Context, team, ref string) (*sandbox.Sandbox, error) {
	find := s.Store.SandboxByName
	if ids.Valid(ref) {
		find = s.Store.Sandbox
	}
	box, err := find(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.SandboxNotFound, "there is no sandbox %.80q", ref).WithHint("list them with `paddock ls`")
	} else if err == nil {
		audit.SetSandbox(ctx, box.ID)
	}
	return box, err
}

func (s *Service) find(ctx context.Context, team, ref string) (*sandbox.Sandbox, error) {
	box, err := s.lookup(ctx, team, ref)
	if err == nil && box.Deleted() {
		return nil, errDeleted(box)
	}
	return box, err
}

func errDeleted(box *sandbox.Sandbox) error {
	why := ""
	if box.Expired(box.DeletedAt) {
		why = ", when its lifetime ended"
	}
	return errdefs.New(errdefs.SandboxNotFound, "the sandbox %s was deleted at %s%s", box.ID, box.DeletedAt.Format(time.RFC3339), why).
		WithHint("create another")
}

// errUnchanged tells update that there is nothing to write.
var errUnchanged = errors.New("unchanged")

// Mutation changes a record, and returns the event, if any, that is written with it.
type Mutation func(*sandbox.Sandbox) (*audit.Event, error)

func (m Mutation) asMany(box *sandbox.Sandbox) ([]*audit.Event, error) {
	e, err := m(box)
	return []*audit.Event{e}, err
}

func event(ctx context.Context, box *sandbox.Sandbox, kind audit.Type, details audit.Details) *audit.Event {
	return audit.New(ctx, box.Team, kind, box.Name, details).WithSandbox(box.ID)
}

// update applies change to the newest version of a record, as often as another write gets in first.
func (s *Service) update(ctx context.Context, team, ref string, change Mutation) (*sandbox.Sandbox, error) {
	return s.commit(ctx, team, ref, database.ChangeSet{}, change.asMany)
}

// commit is update as a part of a larger write.
func (s *Service) commit(ctx context.Context, team, ref string, with database.ChangeSet,
	change func(*sandbox.Sandbox) ([]*audit.Event, error),
) (*sandbox.Sandbox, error) {
	for {
		box, err := s.find(ctx, team, ref)
		if err != nil {
			return nil, err
		}
		events, err := change(box)
		if err != nil {
			return box, err
		}
		w := with
		w.Update = box
		w.Events = slices.Concat(w.Events, events)
		err = s.Store.Commit(ctx, w)
		if errors.Is(err, database.ErrCommitUnknown) {
			s.Fleet.Disown(box.Runner) // the write may have left it to nobody
		}
		if !errors.Is(err, database.ErrStale) {
			return box, err
		}
		ref = box.ID
	}
}

// Update changes a record for a caller who has the scope. A retry of a change that was made only reads it.
func (s *Service) Update(ctx context.Context, t Target, scope apikey.Scope, change Mutation) (*sandbox.Sandbox, error) {
	if err := t.Caller.Require(scope); err != nil {
		return nil, err
	}
	if idempotency.AlreadyDone(ctx) {
		return s.find(ctx, t.Caller.Team, t.Ref)
	}
	return s.update(ctx, t.Caller.Team, t.Ref, func(box *sandbox.Sandbox) (*audit.Event, error) {
		if err := accept(t.Caller, scope, box); err != nil {
			return nil, err
		}
		e, err := change(box)
		return idempotency.CommitWith(ctx, e), err
	})
}

// Get returns a sandbox's record.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*sandbox.Sandbox, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.find(ctx, caller.Team, ref)
}

// Find is Get for a caller who is about to work in the sandbox, and so need not be able to read it.
func (s *Service) Find(ctx context.Context, t Target) (*sandbox.Sandbox, error) {
	if err := t.Caller.Require(apikey.Exec); err != nil {
		return nil, err
	}
	box, err := s.find(ctx, t.Caller.Team, t.Ref)
	if err != nil {
		return nil, err
	}
	return box, accept(t.Caller, apikey.Exec, box)
}

// List returns the team's sandboxes, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, filter database.SandboxFilter, page database.Page) ([]*sandbox.Sandbox, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	if err := sandbox.CheckLabels(filter.Labels); err != nil {
		return nil, err
	}
	return s.Store.Sandboxes(ctx, caller.Team, filter, page)
}

// Capacity is what the server can run, and has ready.
type Capacity struct {
	MaxSandboxes     int
	Largest          sandbox.Resources
	Enforcement      sandbox.Enforcement
	DefaultIsolation sandbox.Isolation
	// Pools are shown to operators alone, since they tell what other teams use.
	Pools []warmpool.Status
}

// Capacity describes the server.
func (s *Service) Capacity(ctx context.Context, caller *apikey.Key) (Capacity, error) {
	c := Capacity{MaxSandboxes: s.MaxSandboxes, Largest: s.Fleet.Largest(), Enforcement: s.Fleet.Enforcement(), DefaultIsolation: s.DefaultIsolation}
	if caller.Require(apikey.Operator) == nil {
		c.Pools = s.Pools.Status(ctx)
	}
	return c, caller.Require(apikey.Read)
}
