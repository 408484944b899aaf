// Package batches runs many tasks, each in a sandbox of its own. Every sandbox, command and turn has an ID that is derived from its
// task and attempt, so after a crash the tasks that were under way are found again, and none starts over.
package batches

import (
	"context"
	"errors"
	"fmt"
	"time"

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
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Kind is that of a batch's job.
const Kind = "batch"

// Store is what the service needs of the database.
type Store interface {
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	SandboxUsage(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Keys returns a key by its ID, while it works.
type Keys interface {
	ValidKey(ctx context.Context, id string) (*apikey.Key, error)
}

// Service holds the use cases of batches.
type Service struct {
	Book      jobs.Book[Progress, paddock.TaskResult]
	Store     Store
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

type (
	// Batch is the record of one.
	Batch = jobs.Job[Progress]
	step  = jobs.Step[Progress, paddock.TaskResult]
)

// Progress is part of a stored format: add, but never rename.
type Progress struct {
	Tasks       int     `json:"tasks"`
	Repeat      int     `json:"repeat"`
	Concurrency int     `json:"concurrency"`
	Budget      float64 `json:"budget,omitempty"`
	MaxTokens   int64   `json:"max_tokens,omitempty"`
	Volume      string  `json:"volume,omitempty"`
	OwnsVolume  bool    `json:"owns_volume,omitempty"`

	// Next is the first run that has not begun. Every task runs once before any runs again.
	Next int `json:"next"`
	// Runs has those that are under way, and Spent the sandboxes that may be left of others.
	Runs  map[int]*Run `json:"runs"`
	Spent []string     `json:"spent,omitempty"`

	Counts map[string]int `json:"counts"`
	Scores float64        `json:"scores"`
	// Unscored counts the results that have a scorable status but no score: those of prompts with no check.
	Unscored int `json:"unscored,omitempty"`
	// Used is that of the results.
	Used    metering.Amounts `json:"used"`
	Waiting string           `json:"waiting,omitempty"`
	// Stop is why it is being stopped, and State how it ended.
	Stop  string `json:"stop,omitempty"`
	State string `json:"state,omitempty"`
}

// Run is one run of a task. It is part of a stored format: add, but never rename.
type Run struct {
	Attempt int       `json:"attempt"`
	Began   time.Time `json:"began"`
	// Prepared says that its files are in place, and Collected that its outputs have been taken, but for the Missing.
	Prepared  bool `json:"prepared,omitempty"`
	Collected bool `json:"collected,omitempty"`
	// Checking says that the files of its check are in place.
	Checking bool     `json:"checking,omitempty"`
	Missing  []string `json:"missing,omitempty"`
	// Used is that of its earlier attempts.
	Used metering.Amounts `json:"used,omitzero"`
}

// Total is how many results it ends with.
func (p *Progress) Total() int { return p.Tasks * p.Repeat }

// scorable are the statuses of the results that can have a score.
var scorable = []string{paddock.TaskPassed, paddock.TaskFailed, paddock.TaskTimedOut}

// Score is the mean of the results that have one, or nil.
func (p *Progress) Score() *float64 {
	scored := -p.Unscored
	for _, status := range scorable {
		scored += p.Counts[status]
	}
	if scored <= 0 {
		return nil
	}
	return new(p.Scores / float64(scored))
}

// Resume goes on with the batches that an earlier server left.
func (s *Service) Resume() error { return s.Book.Resume(s.work) }

func (s *Service) find(ctx context.Context, caller *apikey.Key, scope apikey.Scope, ref string) (batch *Batch, err error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	if ids.Valid(ref) {
		batch, err = s.Book.Get(ctx, caller.Team, ref)
	} else if ref != "" {
		batch, err = s.Book.Newest(ctx, database.JobFilter{Team: caller.Team, Name: ref})
	}
	if errors.Is(err, database.ErrNotFound) || err == nil && batch == nil {
		return nil, errdefs.New(errdefs.BatchNotFound, "there is no batch %.80q", ref).WithHint("list them with `paddock batch ls`")
	}
	return batch, err
}

// Get returns a batch by its ID or name.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*Batch, error) {
	return s.find(ctx, caller, apikey.Read, ref)
}

// List returns the team's, oldest first unless backward.
func (s *Service) List(ctx context.Context, caller *apikey.Key, backward bool, page database.Page) ([]*Batch, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Book.List(ctx, database.JobFilter{Team: caller.Team, NewestFirst: backward}, page)
}

var errFull = errors.New("the page is full")

// Results returns a page of those whose number is above after, and whether there are more.
func (s *Service) Results(ctx context.Context, caller *apikey.Key, ref string, after int64, limit int) (page []paddock.TaskResult, more bool, err error) {
	batch, err := s.Get(ctx, caller, ref)
	if err != nil {
		return nil, false, err
	}
	size := 0
	err = s.Book.Read(ctx, batch, after, func(_ int64, result paddock.TaskResult) error {
		if len(page) == limit || size > 8<<20 {
			return errFull
		}
		page = append(page, result)
		size = size + len(result.Stdout) + len(result.Stderr) + len(result.Reply) + len(result.CheckOutput)
		return nil
	})
	if errors.Is(err, errFull) {
		return page, true, nil
	}
	return page, false, err
}

// Cancel stops a batch, and returns it when it has ended. It is harmless on one that has.
func (s *Service) Cancel(ctx context.Context, caller *apikey.Key, ref string) (*Batch, error) {
	batch, err := s.find(ctx, caller, apikey.Manage, ref)
	if err == nil {
		_, err = s.Book.Update(ctx, batch.Team, batch.ID, stopping(paddock.BatchCancelled))
	}
	if err != nil {
		return nil, err
	}
	return s.Book.AwaitEnd(ctx, batch.Team, batch.ID)
}

func stopping(why string) func(*step) error {
	return func(st *step) error {
		if st.Progress.Stop != "" {
			return jobs.ErrUnchanged
		}
		st.Progress.Stop = why
		return nil
	}
}

// Delete deletes a batch that has ended, with its results and its own volume.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if idempotency.AlreadyDone(ctx) {
		return caller.Require(apikey.Manage)
	}
	batch, err := s.find(ctx, caller, apikey.Manage, ref)
	if err != nil {
		return err
	} else if !batch.Ended() {
		return errdefs.New(errdefs.Conflict, "the batch is still running").WithHint("stop it first with `paddock batch cancel %s`", batch.ID)
	}
	if batch.Progress.OwnsVolume {
		if err := s.Volumes.Delete(idempotency.WithSeed(ctx, batch.ID), caller, batch.Progress.Volume); err != nil && !errdefs.Is(err, errdefs.VolumeNotFound) {
			return fmt.Errorf("its volume cannot be deleted: %w", err)
		}
	}
	err = s.Book.Store.DeleteJob(ctx, &batch.Job, idempotency.CommitWith(ctx, audit.New(ctx, batch.Team, audit.BatchDelete, batch.ID, nil)))
	if errors.Is(err, database.ErrLegalHold) {
		return snapshots.LegalHoldError("the batch")
	}
	return err
}
