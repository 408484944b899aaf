package templates

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// visiting is a call on a build that runs.
type visiting struct {
	ID     string
	Cancel bool
	// Offset is where to read its log from. Wait waits until there is something there, or with no Offset until its end.
	Offset *int
	Wait   bool
}

type sight struct {
	Running bool
	Log     []byte
}

func (s *Service) visitHere(ctx context.Context, v visiting) (sight, error) {
	r := s.runOf(v.ID)
	if r == nil {
		return sight{}, nil
	} else if v.Cancel {
		r.cancel(errdefs.New(errdefs.TemplateFailed, "the build was cancelled").WithHint("the steps that were done are cached"))
	}
	var part []byte
	var changed <-chan struct{}
	for wait := v.Wait; ; wait = false {
		if v.Offset != nil {
			part, changed = r.log.from(*v.Offset)
		}
		if !wait || len(part) > 0 {
			return sight{true, part[:min(len(part), rpc.MaxMessage/2)]}, nil
		}
		select {
		case <-changed:
		case <-r.done:
		case <-ctx.Done():
			return sight{}, ctx.Err()
		}
	}
}

// see visits a build in whichever replica runs it. If none does, it returns once the record says so.
func (s *Service) see(ctx context.Context, record *database.Build, v visiting) (sight, error) {
	for v.ID = record.ID; record.EndedAt.IsZero(); {
		replica, held, err := s.Replicas.LockHolder(ctx, lockOf(v.ID))
		if held {
			if seen, _ := s.visit.On(ctx, replica, v); seen.Running { // one that does not answer soon loses it
				return seen, nil
			}
			time.Sleep(20 * time.Millisecond)
		} else if err == nil {
			err = s.failIfLeft(ctx, record.Team, v.ID)
		}
		latest, readErr := s.Store.Build(ctx, record.Team, v.ID)
		if err := cmp.Or(ctx.Err(), err, readErr); err != nil {
			return sight{}, err
		}
		*record = *latest
	}
	return sight{}, nil
}

// GetBuild describes a build, after its end if wait is set.
func (s *Service) GetBuild(ctx context.Context, caller *apikey.Key, id string, wait bool) (*database.Build, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.awaitBuild(ctx, caller.Team, id, visiting{Wait: wait})
}

func (s *Service) awaitBuild(ctx context.Context, team, id string, v visiting) (*database.Build, error) {
	record, err := s.Store.Build(ctx, team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no build %.80q", id).WithHint("list them with `paddock template builds`")
	}
	for v.Wait && err == nil && record.EndedAt.IsZero() {
		_, err = s.see(ctx, record, v)
	}
	return record, err
}

// ListBuilds lists the team's, oldest first.
func (s *Service) ListBuilds(ctx context.Context, caller *apikey.Key, page database.Page) ([]*database.Build, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Store.Builds(ctx, caller.Team, page)
}

// CancelBuild returns when a build has ended.
func (s *Service) CancelBuild(ctx context.Context, caller *apikey.Key, id string) (*database.Build, error) {
	if err := cmp.Or(caller.Require(apikey.Manage), caller.Require(apikey.Read)); err != nil {
		return nil, err
	}
	return s.awaitBuild(ctx, caller.Team, id, visiting{Cancel: true, Wait: true})
}

// FollowBuild calls fn with a build's log from an offset on, first perhaps with none of it, and returns the build when it has ended.
func (s *Service) FollowBuild(ctx context.Context, caller *apikey.Key, id string, offset int, fn func([]byte) error) (*database.Build, error) {
	record, err := s.GetBuild(ctx, caller, id, false)
	for wait := false; err == nil && record.EndedAt.IsZero(); wait = true {
		var seen sight
		seen, err = s.see(ctx, record, visiting{Offset: &offset, Wait: wait})
		if seen.Running {
			offset, err = offset+len(seen.Log), fn(seen.Log)
		}
	}
	if err != nil {
		return nil, err
	}
	whole := newLog()
	sealed, err := s.Store.BuildLog(ctx, id)
	if err == nil && sealed != nil {
		whole.content, err = s.Ring.Decrypt(ctx, sealed, id)
	}
	if rest, _ := whole.from(offset); err == nil {
		err = fn(rest)
	}
	return record, err
}
