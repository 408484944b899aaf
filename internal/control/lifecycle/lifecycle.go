// Package lifecycle has the operations on a sandbox, in the server: create, edit, pause, resume, snapshot, fork,
// rewind and delete. An operation that returns an error has changed nothing.
//
// Operations on one sandbox run one at a time, under its operation lock (operation.go). Whatever a sandbox starts
// from, the start goes through Service.start (start.go). Package sandboxes gives the order of locks.
package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/supervisor"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/workgroup"
)

// maxParallel bounds how many sandboxes a bulk action works on at once.
const maxParallel = 16

// Database is what the operations need of the database.
type Database interface {
	supervisor.Database
	Commit(ctx context.Context, changes database.ChangeSet) error
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	Command(ctx context.Context, id string) (*database.Command, error)
	RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error
	Rewind(ctx context.Context, request string) (*sandbox.RewindRecord, error)
	SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error)
	ExpiringSandboxes(ctx context.Context, limit int) ([]*sandbox.Sandbox, error)
	HasActiveJob(ctx context.Context, sandbox string) (bool, error)
	CheckQuotas(ctx context.Context, like *sandbox.Sandbox, more int) error
	Prune(ctx context.Context, before time.Time) error
}

// Templates finds the template of a new sandbox.
type Templates interface {
	// Describe returns a template's manifest without building the template.
	Describe(ctx context.Context, team, ref string) (*image.Manifest, error)
	// Provide returns a template that is ready to boot, and builds it first if need be.
	Provide(ctx context.Context, caller *apikey.Key, ref string, presets bool) (*image.Manifest, error)
}

// Harnesses knows the coding agents.
type Harnesses interface {
	// ApplyDefaults completes a request's agent settings, and adds the harness and its model's secret and hosts.
	ApplyDefaults(ctx context.Context, team string, req *Request) error
}

// Keys knows which teams' encryption keys have been revoked.
type Keys interface {
	CheckKey(team string) error
}

// Config has the parts that a Service works with.
type Config struct {
	DB        Database
	Sandboxes *sandboxes.Service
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
	// MaxSandboxes bounds how many sandboxes may have a runner.
	MaxSandboxes     int
	DefaultIsolation sandbox.Isolation
}

// parts is Config under a private name, so that users of a Service cannot reach through it.
type parts = Config

// Service runs the operations on sandboxes.
type Service struct {
	parts

	supervisors *supervisor.Manager
	locks       *operationLocks
	expirer     *expirer
	lifetime    context.Context //nolint:containedctx // operations outlive the calls that start them
	work        *workgroup.Group
}

// Open takes charge of the sandboxes that an earlier server left, until lifetime ends.
func Open(lifetime context.Context, config Config) (*Service, error) {
	config.DefaultIsolation = cmp.Or(config.DefaultIsolation, sandbox.GVisor)
	s := &Service{
		parts:    config,
		locks:    newOperationLocks(config.Replicas),
		lifetime: lifetime,
		work:     workgroup.New(lifetime),
	}
	s.expirer = newExpirer(s)
	s.supervisors = supervisor.NewManager(lifetime, supervisor.Config{
		DB:        config.DB,
		Sandboxes: config.Sandboxes,
		Replicas:  config.Replicas,
		Fleet:     config.Fleet,
		Pools:     config.Pools,
		Planner:   config.Planner,
		Log:       config.Log,
		Volumes:   config.Volumes,
		Snapshots: config.Snapshots.Settings,
	}, automatic{s})

	if err := s.supervisors.TakeOver(); err != nil {
		return nil, fmt.Errorf("take over the running sandboxes: %w", err)
	}
	s.work.Go(func() { s.Replicas.RunAsLeader(lifetime, s.expirer.run) })
	return s, nil
}

// Supervisors returns the manager of the sandboxes' supervisors.
func (s *Service) Supervisors() *supervisor.Manager { return s.supervisors }

// Wait returns when the lifetime has ended, and all operations and supervisors have stopped. The sandboxes run on.
func (s *Service) Wait() {
	s.work.Wait() // an operation may still start a supervisor
	s.supervisors.Wait()
	s.work.Wait() // and a supervisor a repair
}

// Capacity is what the server can run, and what it has ready.
type Capacity struct {
	MaxSandboxes     int
	Largest          sandbox.Resources
	Enforcement      sandbox.Enforcement
	DefaultIsolation sandbox.Isolation
	// Pools are shown only to operators, because they reveal what other teams use.
	Pools []warmpool.Status
}

// Capacity describes the server.
func (s *Service) Capacity(ctx context.Context, caller *apikey.Key) (Capacity, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return Capacity{}, err
	}
	capacity := Capacity{
		MaxSandboxes:     s.MaxSandboxes,
		Largest:          s.Fleet.MaxResources(),
		Enforcement:      s.Fleet.Enforcement(),
		DefaultIsolation: s.DefaultIsolation,
	}
	if caller.Require(apikey.Operator) == nil {
		capacity.Pools = s.Pools.Status(ctx)
	}
	return capacity, nil
}

// events is the result of a mutation that has one audit event about its sandbox.
func events(ctx context.Context, box *sandbox.Sandbox, kind audit.Type, details audit.Details) []*audit.Event {
	return []*audit.Event{sandboxes.Event(ctx, box, kind, details)}
}

// timeOrNil is how the audit log shows a time that may be unset.
func timeOrNil(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t
}
