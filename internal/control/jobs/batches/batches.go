// Package batches runs many tasks, each in a sandbox of its own, and scores them. It runs in the server.
//
// A task is a command or a prompt for a coding agent, with an optional check that scores the work. A batch runs each
// task one or more times, and every such run has one result. A run normally takes one attempt, and takes more only
// after a failure of Paddock's own.
//
// The IDs of an attempt's sandbox, commands and turn are derived from the batch, the run and the attempt. So after a
// crash, the next server finds the attempts that were under way, and none of them starts over.
package batches

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// maxPageSize is the amount of text after which a page of results ends early.
const maxPageSize = 8 << 20

// Database is what the service needs of the database, besides its jobs.
type Database interface {
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	SandboxUsage(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Keys loads API keys.
type Keys interface {
	// ValidKey returns the key with an ID. It fails if the key has been revoked or has expired.
	ValidKey(ctx context.Context, id string) (*apikey.Key, error)
}

// Service starts, runs, compares and deletes batches.
type Service struct {
	Jobs      *Store
	DB        Database
	Keys      Keys
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Guests    *guestconn.Service
	Commands  *commands.Service
	Files     *files.Service
	Agents    *agents.Service
	Volumes   *volumes.Service
	History   *history.Service
	Log       *auditlog.Service
	Prices    metering.Prices
}

// Resume continues the batches that an earlier server left unfinished.
func (s *Service) Resume() error { return s.Jobs.Resume(s.work) }

// Get returns a batch by its ID, or the newest batch that has a name.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*Batch, error) {
	return s.get(ctx, caller, apikey.Read, ref)
}

func (s *Service) get(ctx context.Context, caller *apikey.Key, scope apikey.Scope, ref string) (*Batch, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}

	var batch *Batch
	var err error
	switch {
	case ids.Valid(ref):
		batch, err = s.Jobs.Get(ctx, caller.Team, ref)
	case ref != "":
		batch, err = s.Jobs.Newest(ctx, database.JobFilter{Team: caller.Team, Name: ref})
	}
	if err != nil && !errors.Is(err, database.ErrNotFound) {
		return nil, err
	}
	if batch == nil {
		return nil, errdefs.New(errdefs.BatchNotFound, "there is no batch %.80q", ref).
			WithHint("list the batches with `paddock batch ls`")
	}
	return batch, nil
}

// List returns the team's batches.
func (s *Service) List(
	ctx context.Context, caller *apikey.Key, newestFirst bool, page database.Page,
) ([]*Batch, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Jobs.List(ctx, database.JobFilter{Team: caller.Team, NewestFirst: newestFirst}, page)
}

var errPageFull = errors.New("the page is full")

// Results returns up to limit results whose number is above after, and reports whether the batch has more.
func (s *Service) Results(
	ctx context.Context, caller *apikey.Key, ref string, after int64, limit int,
) (page []Result, more bool, err error) {
	batch, err := s.Get(ctx, caller, ref)
	if err != nil {
		return nil, false, err
	}

	size := 0
	err = s.Jobs.ReadLog(ctx, batch, after, func(_ int64, result Result) error {
		if len(page) == limit || size > maxPageSize {
			return errPageFull
		}
		page = append(page, result)
		size += len(result.Stdout) + len(result.Stderr) + len(result.Reply) + len(result.CheckOutput)
		return nil
	})
	if errors.Is(err, errPageFull) {
		return page, true, nil
	}
	return page, false, err
}

// Cancel stops a batch, and returns it once it has ended. A batch that has already ended is returned unchanged.
func (s *Service) Cancel(ctx context.Context, caller *apikey.Key, ref string) (*Batch, error) {
	batch, err := s.get(ctx, caller, apikey.Manage, ref)
	if err != nil {
		return nil, err
	}
	if _, err := s.Jobs.Update(ctx, batch.Team, batch.ID, requestStop(Cancelled)); err != nil {
		return nil, err
	}
	return s.Jobs.AwaitEnd(ctx, batch.Team, batch.ID)
}

// requestStop returns a change that asks a batch to stop early, and to end in the given state. The first request wins.
func requestStop(state string) func(*write) error {
	return func(w *write) error {
		if w.Progress.StopState != "" {
			return jobs.ErrUnchanged
		}
		w.Progress.StopState = state
		return nil
	}
}

// Delete deletes a batch that has ended, with its results, and with its volume if the batch owns that volume.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if idempotency.AlreadyDone(ctx) {
		return caller.Require(apikey.Manage)
	}
	batch, err := s.get(ctx, caller, apikey.Manage, ref)
	if err != nil {
		return err
	}
	if !batch.Ended() {
		return errdefs.New(errdefs.Conflict, "the batch is still running").
			WithHint("stop it first with `paddock batch cancel %s`", batch.ID)
	}

	if batch.Progress.OwnsVolume {
		err := s.Volumes.Delete(idempotency.WithSeed(ctx, batch.ID), caller, batch.Progress.Volume)
		if err != nil && !errdefs.Is(err, errdefs.VolumeNotFound) {
			return fmt.Errorf("delete the batch's volume: %w", err)
		}
	}
	event := idempotency.CommitWith(ctx, audit.New(ctx, batch.Team, audit.BatchDelete, batch.ID, nil))
	err = s.Jobs.Delete(ctx, batch, event)
	if errors.Is(err, database.ErrLegalHold) {
		return snapshots.LegalHoldError("the batch")
	}
	return err
}
