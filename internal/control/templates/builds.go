package templates

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// maxRunning builds run at once, and a team may have maxUnended that run or wait.
const maxRunning, maxUnended = 4, 16

// run is a build that has not ended.
type run struct {
	team   string
	log    *log
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// lockOf names what the replica that runs a build holds.
func lockOf(id string) string { return "build " + id }

func (s *Service) runOf(id string) *run {
	found, _ := s.running.Load(id)
	r, _ := found.(*run)
	return r
}

// StartBuild begins a build, once all that can be wrong with the request itself is known to be right.
func (s *Service) StartBuild(ctx context.Context, caller *apikey.Key, req *paddock.BuildRequest) (*database.Build, error) {
	return s.start(ctx, caller, idempotency.ID(ctx, ids.Build), req, false)
}

// StartDraft is Start for a build that has been drafted. It leaves its uploads for others, until they are swept away.
func (s *Service) StartDraft(ctx context.Context, caller *apikey.Key, id string, req *paddock.BuildRequest) (*database.Build, error) {
	return s.start(ctx, caller, id, req, true)
}

func (s *Service) start(ctx context.Context, caller *apikey.Key, id string, req *paddock.BuildRequest, sharesUploads bool) (*database.Build, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	record := &database.Build{ID: id, Team: caller.Team, CreatedAt: database.Now(), BuildDetails: database.BuildDetails{Template: req.Name}}
	if begun, err := s.Store.Build(ctx, record.Team, record.ID); !errors.Is(err, database.ErrNotFound) {
		return begun, err
	}
	unended, err := s.Store.ActiveBuilds(ctx)
	unended = slices.DeleteFunc(unended, func(b *database.Build) bool { return b.Team != caller.Team })
	if err != nil {
		return nil, err
	} else if len(unended) >= maxUnended {
		return nil, errdefs.New(errdefs.LimitReached, "the team already has %d builds that run or wait", len(unended)).WithHint("wait for one to end").WithRetryAfter(10 * time.Second)
	}
	r := &run{team: caller.Team, log: newLog(), done: make(chan struct{})}
	j, err := s.newJob(ctx, caller, record.ID, req, r.log)
	if err != nil {
		return nil, err
	}
	unlock, err := s.Replicas.TryLock(ctx, lockOf(id))
	if unlock == nil {
		return record, err // another call is beginning it
	}
	building, cancel := context.WithCancelCause(audit.InheritCall(s.lifetime, ctx))
	r.cancel = cancel
	j.sharesUploads = sharesUploads
	s.running.Store(id, r)
	if err := s.Store.SaveBuild(ctx, record, nil, audit.New(ctx, record.Team, audit.TemplateBuild, req.Name, j.details()).WithSandbox(record.ID)); err != nil {
		s.running.Delete(id)
		close(r.done)
		unlock()
		return nil, err
	}
	idempotency.Commit(ctx)
	ended := *record
	s.working.Go(func() {
		defer unlock()
		defer cancel(nil)
		s.end(building, &ended, r, s.attend(building, j, &ended))
	})
	return record, nil
}

func (s *Service) attend(ctx context.Context, j *job, record *database.Build) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, builder.Timeout, errdefs.New(errdefs.Timeout, "the build was not done within %v", builder.Timeout))
	defer cancel()
	ctx, release := s.Ring.UntilRevoked(ctx, record.Team)
	defer release()
	defer j.discardUploads(context.WithoutCancel(ctx))
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
		defer s.use()()
		record.Template, record.Digest, err = j.run(ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil && s.lifetime.Err() != nil {
		return errStopped()
	} else if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func errStopped() *errdefs.Error {
	return errdefs.New(errdefs.TemplateFailed, "the server stopped during the build").WithHint("build again; the steps that were done are cached")
}

func (s *Service) end(ctx context.Context, record *database.Build, r *run, failure error) {
	defer close(r.done)
	defer s.running.Delete(record.ID)
	ctx = context.WithoutCancel(ctx)
	record.EndedAt = database.Now()
	if failure != nil {
		record.Digest = ""
		record.Error = errdefs.From(failure)
		if record.Error.Code == errdefs.Internal {
			record.Error = errdefs.New(errdefs.TemplateFailed, "%s", record.Error.Error())
		}
	}
	content, _ := r.log.from(0)
	sealed, _ := s.Ring.Encrypt(ctx, record.Team, keyring.BuildLogs, content, record.ID) // a team whose key is revoked has no log
	if err := s.Store.SaveBuild(ctx, record, sealed); err != nil {
		slog.Error("cannot record the end of a build", "build", record.ID, "error", err)
	}
}

// failUnended ends the builds that an earlier server, or a replica that has gone, has left.
func (s *Service) failUnended(ctx context.Context) error {
	builds, err := s.Store.ActiveBuilds(ctx)
	for _, b := range builds {
		err = errors.Join(err, s.failIfLeft(ctx, b.Team, b.ID))
	}
	return err
}

func (s *Service) failIfLeft(ctx context.Context, team, id string) error {
	unlock, err := s.Replicas.TryLock(ctx, lockOf(id))
	if unlock == nil {
		return err
	}
	defer unlock()
	record, err := s.Store.Build(ctx, team, id)
	if err != nil || !record.EndedAt.IsZero() {
		return err
	}
	record.EndedAt = database.Now()
	record.Error = errStopped()
	return s.Store.SaveBuild(ctx, record, nil)
}
