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

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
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
	SandboxUsage(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Service holds the use cases of GPU leases.
type Service struct {
	Book      jobs.Book[Progress, paddock.LeaseOutput]
	Store     Store
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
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
func Sibling(lease *Lease) string { return ids.Derive(ids.Sandbox, lease.ID) }

// Resume goes on with the leases that an earlier server left.
func (s *Service) Resume() error { return s.Book.Resume(s.work) }

func commandOf(req *paddock.GPURequest) *guestpb.StartRequest {
	return &guestpb.StartRequest{Argv: req.Argv, Script: req.Script, User: req.User, Cwd: req.Cwd, Env: req.Env}
}

func shapeOf(req *paddock.GPURequest) sandbox.Resources {
	return sandbox.Resources{CPUs: req.CPUs, Memory: int64(req.Memory)}
}

func (s *Service) check(ctx context.Context, caller *apikey.Key, req *paddock.GPURequest) error {
	unended, err := s.Book.Store.Jobs(ctx, database.JobFilter{Kind: Kind, Team: caller.Team, Active: true}, database.Page{})
	switch {
	case len(s.Devices) == 0:
		return errdefs.New(errdefs.GPUUnavailable, "this server has no GPU to lend").WithHint("on a host that has one, the operator lends it with `paddock serve --gpu all`")
	case err != nil:
		return err
	case len(unended) >= maxUnended:
		return errdefs.New(errdefs.LimitReached, "the team already has %d leases that run or wait", len(unended)).WithHint("wait for one to end, or cancel some")
	case req.MaxTime < 0 || time.Duration(req.MaxTime) > s.MaxTime:
		return errdefs.New(errdefs.Invalid, "max_time is %v", req.MaxTime).WithHint("give at most %v, which is the operator's limit", s.MaxTime)
	case !(req.MaxSpend >= 0) || math.IsInf(req.MaxSpend, 0):
		return errdefs.New(errdefs.Invalid, "max_spend is negative").WithHint("leave it out for no cap")
	case len(req.Outputs) > maxOutputs:
		return errdefs.New(errdefs.Invalid, "there are %d outputs", len(req.Outputs)).WithHint("give at most %d, or the folder that holds them", maxOutputs)
	}
	for _, name := range req.Outputs {
		err = cmp.Or(err, sandbox.ValidatePath(name))
	}
	return cmp.Or(commands.Validate(commandOf(req)), err)
}

// Request queues a command for a GPU, with the sandbox's files as they are now.
func (s *Service) Request(ctx context.Context, t sandboxes.Target, req *paddock.GPURequest) (*Lease, error) {
	if err := cmp.Or(t.Caller.Require(apikey.Manage), t.Caller.Require(apikey.Exec)); err != nil {
		return nil, err
	}
	id := idempotency.ID(ctx, ids.GPULease)
	if made, err := s.Book.Get(ctx, t.Caller.Team, id); !errors.Is(err, database.ErrNotFound) {
		return made, err
	}
	box, err := s.Sandboxes.Authorize(ctx, t, apikey.Exec)
	if err != nil {
		return nil, err
	} else if err := cmp.Or(s.check(ctx, t.Caller, req), s.Lifecycle.ValidateSibling(ctx, t.Caller, box, shapeOf(req))); err != nil {
		return nil, err
	}
	snap, err := s.Lifecycle.SnapshotForJob(ctx, t, lifecycle.JobSnapshot{ID: ids.Derive(ids.Snapshot, id), Reason: sandbox.ForFork, Pin: lifecycle.Pin{Owner: id, For: patience}})
	if err != nil {
		return nil, err
	}
	lease := &Lease{Job: database.Job{ID: id, Sandbox: box.ID, Lineage: box.Lineage}, Progress: Progress{
		Command: audit.Truncate(cmp.Or(req.Script, strings.Join(req.Argv, " "))), Snapshot: snap.ID,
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

func (s *Service) get(ctx context.Context, caller *apikey.Key, scope apikey.Scope, id string) (*Lease, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	lease, err := s.Book.Get(ctx, caller.Team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.LeaseNotFound, "there is no GPU lease %.80q", id).WithHint("list them with `paddock gpu ls`")
	}
	return lease, err
}

// Get returns a lease.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, id string) (*Lease, error) {
	return s.get(ctx, caller, apikey.Read, id)
}

// List returns the team's, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, page database.Page) ([]*Lease, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Book.List(ctx, database.JobFilter{Team: caller.Team}, page)
}

// Cancel stops a lease, and returns it when its device is free. It is harmless on one that has ended.
func (s *Service) Cancel(ctx context.Context, caller *apikey.Key, id string) (*Lease, error) {
	_, err := s.get(ctx, caller, apikey.Exec, id)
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
		st.Progress.Outcome = outcome
		st.Progress.Error = why
		return nil
	}
}
