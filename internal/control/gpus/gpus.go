// Package gpus lends GPUs, each to one command at a time. gVisor cannot add a device to a guest that runs, so the
// command runs in a sibling that starts from the sandbox's files, and its outputs are copied back.
package gpus

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/metering"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Kind is that of a lease's job.
const Kind = "gpu"

const (
	defaultTime            = time.Hour
	maxUnended, maxOutputs = 32, 256
	// patience is how long the files of a lease that waits are kept.
	patience = 30 * 24 * time.Hour
)

// Store is what the service needs of the database.
type Store interface {
	UsedBy(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Service holds the use cases of GPU leases.
type Service struct {
	Book      jobs.Book[Progress, paddock.LeaseOutput]
	Store     Store
	Sandboxes *sandboxes.Service
	Commands  *commands.Service
	Files     *files.Service
	// Devices are those that the operator lends, each for at most MaxTime.
	Devices []string
	MaxTime time.Duration
}

type (
	// Lease is the record of one.
	Lease = jobs.Job[Progress]
	step  = jobs.Step[Progress, paddock.LeaseOutput]
)

// Progress is part of a stored format: add, but never rename.
type Progress struct {
	// Command is only the start.
	Command  string        `json:"command"`
	MaxTime  time.Duration `json:"max_time"`
	MaxSpend float64       `json:"max_spend,omitempty"`
	Snapshot string        `json:"snapshot"`

	Device    string    `json:"device,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	// Stdout and Stderr are how much of each the log has had.
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
	Logged int64 `json:"logged"`

	// Outcome is the state in which it is to end, once that is known. Ran says that the command is over, and Returned that the outputs have been seen to.
	Outcome  string   `json:"outcome,omitempty"`
	Ran      bool     `json:"ran,omitempty"`
	Returned bool     `json:"returned,omitempty"`
	ExitCode *int     `json:"exit_code,omitempty"`
	Error    string   `json:"error,omitempty"`
	Missing  []string `json:"missing,omitempty"`
	Kept     bool     `json:"kept,omitempty"`

	Used metering.Amounts `json:"used"`
}

// Sibling returns the ID of a lease's.
func Sibling(lease *Lease) string { return ident.Derive(ident.Sandbox, lease.ID) }

// Resume goes on with the leases that an earlier server left.
func (s *Service) Resume() error { return s.Book.Resume(s.work) }

func commandOf(req *paddock.GPURequest) *guestpb.StartRequest {
	return &guestpb.StartRequest{Argv: req.Argv, Script: req.Script, User: req.User, Cwd: req.Cwd, Env: req.Env}
}

func shapeOf(req *paddock.GPURequest) sandbox.Shape {
	return sandbox.Shape{CPUs: req.CPUs, Memory: int64(req.Memory)}
}

func (s *Service) check(ctx context.Context, caller *keys.Key, req *paddock.GPURequest) error {
	unended, err := s.Book.Store.Jobs(ctx, store.JobFilter{Kind: Kind, Team: caller.Team, Unended: true}, store.Page{})
	switch {
	case len(s.Devices) == 0:
		return fault.New(fault.GPUUnavailable, "this server has no GPU to lend").Next("on a host that has one, the operator lends it with `paddock serve --gpu all`")
	case err != nil:
		return err
	case len(unended) >= maxUnended:
		return fault.New(fault.LimitReached, "the team already has %d leases that run or wait", len(unended)).Next("wait for one to end, or cancel some")
	case req.MaxTime < 0 || time.Duration(req.MaxTime) > s.MaxTime:
		return fault.New(fault.Invalid, "max_time is %v", req.MaxTime).Next("give at most %v, which is the operator's limit", s.MaxTime)
	case !(req.MaxSpend >= 0) || math.IsInf(req.MaxSpend, 0):
		return fault.New(fault.Invalid, "max_spend is negative").Next("leave it out for no cap")
	case len(req.Outputs) > maxOutputs:
		return fault.New(fault.Invalid, "there are %d outputs", len(req.Outputs)).Next("give at most %d, or the folder that holds them", maxOutputs)
	}
	for _, name := range req.Outputs {
		err = cmp.Or(err, sandbox.CheckPath(name))
	}
	return cmp.Or(commands.Check(commandOf(req)), err)
}

// Request queues a command for a GPU, with the sandbox's files as they are now.
func (s *Service) Request(ctx context.Context, t sandboxes.Target, req *paddock.GPURequest) (*Lease, error) {
	if err := cmp.Or(t.Caller.Require(keys.Manage), t.Caller.Require(keys.Exec)); err != nil {
		return nil, err
	}
	id := once.ID(ctx, ident.Lease)
	if made, err := s.Book.Get(ctx, t.Caller.Team, id); !errors.Is(err, store.ErrNotFound) {
		return made, err
	}
	box, err := s.Sandboxes.Find(ctx, t)
	if err != nil {
		return nil, err
	} else if err := cmp.Or(s.check(ctx, t.Caller, req), s.Sandboxes.VetSibling(ctx, t.Caller, box, shapeOf(req))); err != nil {
		return nil, err
	}
	snap, err := s.Sandboxes.Mark(ctx, t, sandboxes.Marking{ID: ident.Derive(ident.Snapshot, id), Reason: sandbox.ForFork, Holder: id, Keep: patience})
	if err != nil {
		return nil, err
	}
	lease := &Lease{Job: store.Job{ID: id, Sandbox: box.ID, Lineage: box.Lineage}, Progress: Progress{
		Command: audit.Clip(cmp.Or(req.Script, strings.Join(req.Argv, " "))), Snapshot: snap.ID,
		MaxTime: cmp.Or(time.Duration(req.MaxTime), min(defaultTime, s.MaxTime)), MaxSpend: req.MaxSpend,
	}}
	err = s.Book.Insert(ctx, t.Caller, lease, req, func(st *step) {
		p := &st.Progress
		st.Record(st.Event(audit.GPURequest, audit.Details{"command": p.Command, "max_time": audit.Seconds(p.MaxTime), "max_spend": p.MaxSpend, "snapshot": p.Snapshot}))
	})
	if err != nil {
		return nil, err
	}
	s.Book.Run(lease.Team, id, s.work)
	return lease, nil
}

func (s *Service) get(ctx context.Context, caller *keys.Key, scope keys.Scope, id string) (*Lease, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	lease, err := s.Book.Get(ctx, caller.Team, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.New(fault.LeaseNotFound, "there is no GPU lease %.80q", id).Next("list them with `paddock gpu ls`")
	}
	return lease, err
}

// Get returns a lease.
func (s *Service) Get(ctx context.Context, caller *keys.Key, id string) (*Lease, error) {
	return s.get(ctx, caller, keys.Read, id)
}

// List returns the team's, oldest first.
func (s *Service) List(ctx context.Context, caller *keys.Key, page store.Page) ([]*Lease, error) {
	if err := caller.Require(keys.Read); err != nil {
		return nil, err
	}
	return s.Book.List(ctx, store.JobFilter{Team: caller.Team}, page)
}

// Cancel stops a lease, and returns it when its device is free. It is harmless on one that has ended.
func (s *Service) Cancel(ctx context.Context, caller *keys.Key, id string) (*Lease, error) {
	_, err := s.get(ctx, caller, keys.Exec, id)
	if err == nil {
		_, err = s.Book.Update(ctx, caller.Team, id, deciding(paddock.LeaseCancelled, ""))
	}
	if err != nil {
		return nil, err
	}
	return s.Book.AwaitEnd(ctx, caller.Team, id)
}

// deciding settles how a lease ends, unless that is settled.
func deciding(outcome, why string) func(*step) error {
	return func(st *step) error {
		if st.Progress.Outcome != "" {
			return jobs.ErrUnchanged
		}
		st.Progress.Outcome, st.Progress.Error = outcome, why
		return nil
	}
}
