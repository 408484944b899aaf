// Package sandboxes reads and writes the records of sandboxes, in the server. The record is the truth: every change
// to a sandbox is one versioned write, and runners are then made to match the record.
//
// Three packages build on this one, each importing only those before it:
//
//   - supervisor has a goroutine for each live sandbox, which finishes its start and watches over it;
//   - lifecycle has the operations: create, pause, resume, snapshot, fork, rewind and delete;
//   - guestconn connects a request to a sandbox's guest agent, and wakes the sandbox if need be.
//
// # Order of locks
//
// Take locks in this order, and never the other way round:
//
//  1. the lock of the request's idempotency key (package idempotency), held in every replica;
//  2. the sandbox's operation lock (lifecycle), held in every replica, for a whole pause, fork and so on;
//  3. the admission lock (supervisor), shared by starts from their write until their supervisors exist;
//  4. the adoption lock (supervisor), held while this replica takes over another replica's sandboxes;
//  5. a supervisor's gateway lock, held while its runner is being configured;
//  6. the database's own locks, and the mutexes that guard maps and counters. These are leaves.
//
// No operation holds the locks of two sandboxes. A supervisor never takes the operation lock in its main goroutine
// before it has signalled that it is done, because the holder of that lock may be waiting for the signal.
package sandboxes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Database is what this package needs of the database.
type Database interface {
	Commit(ctx context.Context, changes database.ChangeSet) error
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error)
	Sandboxes(
		ctx context.Context, team string, filter database.SandboxFilter, page database.Page,
	) ([]*sandbox.Sandbox, error)
}

// Runners is what this package needs of the fleet of runners.
type Runners interface {
	// Disown has a runner removed later, unless a sandbox turns out to have it.
	Disown(id string)
}

// Service reads and writes the records of sandboxes.
type Service struct {
	DB      Database
	Runners Runners
}

// Target is a sandbox as a caller names it.
type Target struct {
	Caller *apikey.Key
	// Ref is the sandbox's ID or name.
	Ref string
	// Since is set by a job to the epoch in which the job began. Such a call does not wake the sandbox, and fails
	// if the sandbox has since gone back to a snapshot.
	Since int64
}

// CheckJob returns why the target's job cannot continue in the sandbox. It returns nil if the caller is no job.
func (t Target) CheckJob(box *sandbox.Sandbox) error {
	switch {
	case t.Since == 0:
		return nil
	case box.Deleted() || box.State == sandbox.Failed:
		return EndedError(box)
	case box.Timeline > t.Since:
		return RestartedError(box, t.Since)
	case box.State != sandbox.Running:
		return errdefs.New(errdefs.SandboxPaused, "the sandbox is paused")
	}
	return nil
}

// CheckIsolation keeps a key that requires an isolation from doing more than read in a sandbox with a weaker one.
func (t Target) CheckIsolation(scope apikey.Scope, box *sandbox.Sandbox) error {
	if scope == apikey.Read {
		return nil
	}
	return t.Caller.RequireIsolation(box.Isolation)
}

// LoadWithDeleted returns a team's sandbox by ID or name. By ID, it returns the tombstone of a deleted sandbox too.
func (s *Service) LoadWithDeleted(ctx context.Context, team, ref string) (*sandbox.Sandbox, error) {
	read := s.DB.SandboxByName
	if ids.Valid(ref) {
		read = s.DB.Sandbox
	}
	box, err := read(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.SandboxNotFound, "there is no sandbox %.80q", ref).
			WithHint("list sandboxes with `paddock ls`")
	}
	if err != nil {
		return nil, fmt.Errorf("read the sandbox: %w", err)
	}
	audit.SetSandbox(ctx, box.ID)
	return box, nil
}

// Load returns a team's sandbox by ID or name, and fails if the sandbox has been deleted.
func (s *Service) Load(ctx context.Context, team, ref string) (*sandbox.Sandbox, error) {
	box, err := s.LoadWithDeleted(ctx, team, ref)
	if err != nil {
		return nil, err
	}
	if box.Deleted() {
		return nil, deletedError(box)
	}
	return box, nil
}

// Authorize returns the target's record, provided that the caller may act on the sandbox within scope.
func (s *Service) Authorize(ctx context.Context, target Target, scope apikey.Scope) (*sandbox.Sandbox, error) {
	if err := target.Caller.Require(scope); err != nil {
		return nil, err
	}
	box, err := s.Load(ctx, target.Caller.Team, target.Ref)
	if err != nil {
		return nil, err
	}
	if err := target.CheckIsolation(scope, box); err != nil {
		return nil, err
	}
	return box, nil
}

// Get returns a sandbox's record to a caller who may read it.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*sandbox.Sandbox, error) {
	return s.Authorize(ctx, Target{Caller: caller, Ref: ref}, apikey.Read)
}

// List returns a page of the team's sandboxes.
func (s *Service) List(
	ctx context.Context, caller *apikey.Key, filter database.SandboxFilter, page database.Page,
) ([]*sandbox.Sandbox, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	if err := sandbox.ValidateLabels(filter.Labels); err != nil {
		return nil, err
	}
	return s.DB.Sandboxes(ctx, caller.Team, filter, page)
}

// TemplateOf returns the template that a sandbox was created from, whichever template has that name now.
func TemplateOf(box *sandbox.Sandbox) (*image.Manifest, error) {
	if box.DecryptErr != nil {
		return nil, box.DecryptErr
	}
	var template image.Manifest
	if err := json.Unmarshal(box.Manifest, &template); err != nil {
		return nil, fmt.Errorf("decode the template of sandbox %s: %w", box.ID, err)
	}
	return &template, nil
}
