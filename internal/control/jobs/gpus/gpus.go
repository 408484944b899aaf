// Package gpus leases GPUs, each to one command at a time. It runs in the server.
//
// gVisor cannot add a device to a running guest. So the command runs in a sibling: a new sandbox that has the GPU and
// starts from a snapshot of the requesting sandbox's files. Afterwards the command's outputs are copied back.
//
// A lease is a job with four stages: wait for a device, run the command, copy the outputs, and release the device.
package gpus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	defaultMaxTime = time.Hour
	// maxActiveLeases limits how many leases a team may have running or queued.
	maxActiveLeases = 32
	maxOutputs      = 256
	// snapshotPinTime is how long the snapshot of a queued lease is protected from pruning.
	snapshotPinTime = 30 * 24 * time.Hour
)

// Database is what the service needs of the database, besides its jobs.
type Database interface {
	SandboxUsage(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Service queues, runs and cancels GPU leases.
type Service struct {
	Jobs      *Store
	DB        Database
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Commands  *commands.Service
	Files     *files.Service
	// Devices names the GPUs that the operator offers, and MaxTime limits how long one command may have a GPU.
	Devices []string
	MaxTime time.Duration
}

// Resume continues the leases that an earlier server left unfinished.
func (s *Service) Resume() error { return s.Jobs.Resume(s.work) }

// Request queues a command for a GPU. The command will see the sandbox's files as they are now.
func (s *Service) Request(ctx context.Context, target sandboxes.Target, req *Request) (*Lease, error) {
	caller := target.Caller
	for _, scope := range []apikey.Scope{apikey.Manage, apikey.Exec} {
		if err := caller.Require(scope); err != nil {
			return nil, err
		}
	}
	id := idempotency.ID(ctx, ids.GPULease)
	existing, err := s.Jobs.Get(ctx, caller.Team, id)
	if !errors.Is(err, database.ErrNotFound) {
		return existing, err
	}

	box, err := s.Sandboxes.Authorize(ctx, target, apikey.Exec)
	if err != nil {
		return nil, err
	}
	if err := s.checkCapacity(ctx, caller.Team); err != nil {
		return nil, err
	}
	if err := req.validate(s.MaxTime); err != nil {
		return nil, err
	}
	if err := s.Lifecycle.ValidateSibling(ctx, caller, box, req.resources()); err != nil {
		return nil, err
	}

	snap, err := s.Lifecycle.SnapshotForJob(ctx, target, lifecycle.JobSnapshot{
		ID:     ids.Derive(ids.Snapshot, id),
		Reason: sandbox.ForFork,
		Pin:    lifecycle.Pin{Owner: id, For: snapshotPinTime},
	})
	if err != nil {
		return nil, err
	}
	lease := &Lease{
		Job: database.Job{ID: id, Sandbox: box.ID, Lineage: box.Lineage},
		Progress: Progress{
			Command:  audit.Truncate(cmp.Or(req.Script, strings.Join(req.Argv, " "))),
			MaxTime:  cmp.Or(time.Duration(req.MaxTime), min(defaultMaxTime, s.MaxTime)),
			MaxSpend: req.MaxSpend,
			Snapshot: snap.ID,
		},
	}
	if err := s.Jobs.Insert(ctx, caller, lease, req, auditRequest); err != nil {
		return nil, err
	}
	s.Jobs.Run(lease.Team, id, s.work)
	return lease, nil
}

func auditRequest(w *write) {
	w.Audit(w.Event(audit.GPURequest, audit.Details{
		"command":   w.Progress.Command,
		"max_time":  audit.Seconds(w.Progress.MaxTime),
		"max_spend": w.Progress.MaxSpend,
		"snapshot":  w.Progress.Snapshot,
	}))
}

// checkCapacity fails if the server has no GPU, or the team may queue no more leases.
func (s *Service) checkCapacity(ctx context.Context, team string) error {
	if len(s.Devices) == 0 {
		return errdefs.New(errdefs.GPUUnavailable, "this server offers no GPU").
			WithHint("on a host that has a GPU, the operator can offer it with `paddock serve --gpu all`")
	}
	active, err := s.Jobs.Records(ctx, database.JobFilter{Team: team, Active: true}, database.Page{})
	if err != nil {
		return fmt.Errorf("count the team's GPU leases: %w", err)
	}
	if len(active) >= maxActiveLeases {
		return errdefs.New(errdefs.LimitReached, "the team already has %d GPU leases running or queued", len(active)).
			WithHint("wait for a lease to end, or cancel one")
	}
	return nil
}

func (r *Request) validate(maxTime time.Duration) error {
	if r.MaxTime < 0 || time.Duration(r.MaxTime) > maxTime {
		return errdefs.New(errdefs.Invalid, "max_time is %v", time.Duration(r.MaxTime)).
			WithHint("give at most %v, which is the operator's limit", maxTime)
	}
	if r.MaxSpend < 0 || math.IsNaN(r.MaxSpend) || math.IsInf(r.MaxSpend, 0) {
		return errdefs.New(errdefs.Invalid, "max_spend is negative").WithHint("omit it to have no spend cap")
	}
	if len(r.Outputs) > maxOutputs {
		return errdefs.New(errdefs.Invalid, "there are %d outputs", len(r.Outputs)).
			WithHint("give at most %d, or name the directory that contains them", maxOutputs)
	}
	if err := commands.Validate(r.command()); err != nil {
		return err
	}
	for _, name := range r.Outputs {
		if err := sandbox.ValidatePath(name); err != nil {
			return err
		}
	}
	return nil
}

// Get returns a lease by its ID.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, id string) (*Lease, error) {
	return s.get(ctx, caller, apikey.Read, id)
}

func (s *Service) get(ctx context.Context, caller *apikey.Key, scope apikey.Scope, id string) (*Lease, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	lease, err := s.Jobs.Get(ctx, caller.Team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.LeaseNotFound, "there is no GPU lease %.80q", id).
			WithHint("list the leases with `paddock gpu ls`")
	}
	return lease, err
}

// List returns the team's leases, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, page database.Page) ([]*Lease, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Jobs.List(ctx, database.JobFilter{Team: caller.Team}, page)
}

// Cancel stops a lease, and returns it once its device is free. A lease that has already ended is returned unchanged.
func (s *Service) Cancel(ctx context.Context, caller *apikey.Key, id string) (*Lease, error) {
	if _, err := s.get(ctx, caller, apikey.Exec, id); err != nil {
		return nil, err
	}
	if _, err := s.Jobs.Update(ctx, caller.Team, id, setOutcome(Cancelled, "")); err != nil {
		return nil, err
	}
	return s.Jobs.AwaitEnd(ctx, caller.Team, id)
}
