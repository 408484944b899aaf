package templates

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/builder"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/store"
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

func (s *Service) runOf(id string) *run {
	found, _ := s.running.Load(id)
	r, _ := found.(*run)
	return r
}

// Start begins a build, once all that can be wrong with the request itself is known to be right.
func (s *Service) Start(ctx context.Context, caller *keys.Key, req *paddock.BuildRequest) (*store.Build, error) {
	return s.start(ctx, caller, once.ID(ctx, ident.Build), req, false)
}

// StartDraft is Start for a build that has been drafted. It leaves its uploads for others, until they are swept away.
func (s *Service) StartDraft(ctx context.Context, caller *keys.Key, id string, req *paddock.BuildRequest) (*store.Build, error) {
	return s.start(ctx, caller, id, req, true)
}

func (s *Service) start(ctx context.Context, caller *keys.Key, id string, req *paddock.BuildRequest, sharesUploads bool) (*store.Build, error) {
	if err := caller.Require(keys.Manage); err != nil {
		return nil, err
	}
	record := &store.Build{ID: id, Team: caller.Team, CreatedAt: store.Now(), BuildDetails: store.BuildDetails{Template: req.Name}}
	if begun, err := s.Store.Build(ctx, record.Team, record.ID); !errors.Is(err, store.ErrNotFound) {
		return begun, err
	}
	unended := 0
	s.running.Range(func(id, _ any) bool {
		if r := s.runOf(fmt.Sprint(id)); r != nil && r.team == caller.Team {
			unended++
		}
		return true
	})
	if unended >= maxUnended {
		return nil, fault.New(fault.LimitReached, "the team already has %d builds that run or wait", unended).Next("wait for one to end").Retry(10 * time.Second)
	}
	r := &run{team: caller.Team, log: newLog(), done: make(chan struct{})}
	j, err := s.newJob(ctx, caller, record.ID, req, r.log)
	if err != nil {
		return nil, err
	}
	building, cancel := context.WithCancelCause(audit.Inherit(s.lifetime, ctx))
	r.cancel, j.sharesUploads = cancel, sharesUploads
	if _, begun := s.running.LoadOrStore(record.ID, r); begun {
		cancel(nil)
		return record, nil
	}
	if err := s.Store.SaveBuild(ctx, record, nil, audit.New(ctx, record.Team, audit.TemplateBuild, req.Name, j.details()).In(record.ID)); err != nil {
		s.running.Delete(record.ID)
		return nil, err
	}
	once.Commit(ctx)
	ended := *record
	s.working.Go(func() {
		defer cancel(nil)
		s.end(building, &ended, r, s.attend(building, j, &ended))
	})
	return record, nil
}

func (s *Service) attend(ctx context.Context, j *job, record *store.Build) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, builder.Timeout, fault.New(fault.Timeout, "the build was not done within %v", builder.Timeout))
	defer cancel()
	ctx, release := s.Ring.While(ctx, record.Team)
	defer release()
	defer j.discardUploads()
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

func errStopped() *fault.Error {
	return fault.New(fault.TemplateFailed, "the server stopped during the build").Next("build again; the steps that were done are cached")
}

func (s *Service) end(ctx context.Context, record *store.Build, r *run, failure error) {
	defer close(r.done)
	defer s.running.Delete(record.ID)
	ctx = context.WithoutCancel(ctx)
	if record.EndedAt = store.Now(); failure != nil {
		if record.Digest, record.Error = "", fault.Of(failure); record.Error.Code == fault.Internal {
			record.Error = fault.New(fault.TemplateFailed, "%s", record.Error.Error())
		}
	}
	content, _ := r.log.from(0)
	sealed, _ := s.Ring.Seal(ctx, record.Team, keyring.BuildLogs, content, record.ID) // a team whose key is revoked has no log
	if err := s.Store.SaveBuild(ctx, record, sealed); err != nil {
		slog.Error("cannot record the end of a build", "build", record.ID, "error", err)
	}
}

// failUnended ends the builds that an earlier server left.
func (s *Service) failUnended(ctx context.Context) error {
	builds, err := s.Store.UnendedBuilds(ctx)
	for _, record := range builds {
		record.EndedAt, record.Error = store.Now(), errStopped()
		err = errors.Join(err, s.Store.SaveBuild(ctx, record, nil))
	}
	return err
}

// Build describes a build, after its end if wait is set.
func (s *Service) Build(ctx context.Context, caller *keys.Key, id string, wait bool) (*store.Build, error) {
	if err := caller.Require(keys.Read); err != nil {
		return nil, err
	}
	if r := s.runOf(id); wait && r != nil && r.team == caller.Team {
		select {
		case <-r.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	record, err := s.Store.Build(ctx, caller.Team, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "there is no build %.80q", id).Next("list them with `paddock template builds`")
	}
	return record, err
}

// Builds lists the team's, oldest first.
func (s *Service) Builds(ctx context.Context, caller *keys.Key, page store.Page) ([]*store.Build, error) {
	if err := caller.Require(keys.Read); err != nil {
		return nil, err
	}
	return s.Store.Builds(ctx, caller.Team, page)
}

// Cancel returns when a build has ended.
func (s *Service) Cancel(ctx context.Context, caller *keys.Key, id string) (*store.Build, error) {
	if err := caller.Require(keys.Manage); err != nil {
		return nil, err
	}
	if r := s.runOf(id); r != nil && r.team == caller.Team {
		r.cancel(fault.New(fault.TemplateFailed, "the build was cancelled").Next("the steps that were done are cached"))
	}
	return s.Build(ctx, caller, id, true)
}

// Follow calls fn with a build's log from an offset on, first perhaps with none of it, and returns the build when it has ended.
func (s *Service) Follow(ctx context.Context, caller *keys.Key, id string, offset int, fn func([]byte) error) (*store.Build, error) {
	r := s.runOf(id)
	if _, err := s.Build(ctx, caller, id, false); err != nil {
		return nil, err
	}
	if r == nil {
		r = &run{log: newLog(), done: make(chan struct{})}
		close(r.done)
		sealed, err := s.Store.BuildLog(ctx, id)
		if err == nil && sealed != nil {
			r.log.content, err = s.Ring.Open(ctx, sealed, id)
		}
		if err != nil {
			return nil, err
		}
	}
	for ended := false; ; {
		part, changed := r.log.from(offset)
		if err := fn(part); err != nil {
			return nil, err
		} else if offset += len(part); ended {
			return s.Build(ctx, caller, id, false)
		}
		select {
		case <-changed:
		case <-r.done:
			ended = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
