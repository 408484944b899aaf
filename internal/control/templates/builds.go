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

const (
	// maxRunningBuilds is how many of the teams' builds one replica runs at once. The others wait.
	maxRunningBuilds = 4
	// maxActiveBuilds is how many running or waiting builds one team may have.
	maxActiveBuilds = 16
)

// activeBuild is a build that is running or waiting in this replica.
type activeBuild struct {
	log    *buildLog
	cancel context.CancelCauseFunc
	// done is closed once the build's result has been recorded.
	done chan struct{}
}

// buildLock names the lock that a replica holds for as long as it has a build. An unfinished build whose lock is free
// has therefore been abandoned.
func buildLock(id string) string { return "build " + id }

// StartBuild validates a request, and starts its build in the background.
func (s *Service) StartBuild(
	ctx context.Context, caller *apikey.Key, req *paddock.BuildRequest,
) (*database.Build, error) {
	return s.startBuild(ctx, &job{service: s, id: idempotency.ID(ctx, ids.Build), caller: caller, req: req})
}

// StartDraft is like StartBuild for a build whose ID came from SaveDraft. The build does not remove its uploads, so
// other builds can use them until they expire.
func (s *Service) StartDraft(
	ctx context.Context, caller *apikey.Key, id string, req *paddock.BuildRequest,
) (*database.Build, error) {
	return s.startBuild(ctx, &job{service: s, id: id, caller: caller, req: req, keepUploads: true})
}

func (s *Service) startBuild(ctx context.Context, j *job) (*database.Build, error) {
	if err := j.caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	team := j.caller.Team
	existing, err := s.DB.Build(ctx, team, j.id)
	if !errors.Is(err, database.ErrNotFound) {
		return existing, err // An earlier try of this request started the build, or the database has failed.
	}
	if err := s.checkBuildLimit(ctx, team); err != nil {
		return nil, err
	}
	if err := j.prepare(ctx); err != nil {
		return nil, err
	}

	record := &database.Build{ID: j.id, Team: team, CreatedAt: database.Now()}
	record.Template = j.req.Name
	unlock, err := s.Replicas.TryLock(ctx, buildLock(j.id))
	if unlock == nil {
		return record, err // Unless there is an error, another call is starting the same build.
	}

	// The build is registered before it is recorded, so that whoever finds the record can also follow the build.
	buildCtx, cancel := context.WithCancelCause(audit.InheritCall(s.lifetime, ctx))
	active := &activeBuild{log: j.log, cancel: cancel, done: make(chan struct{})}
	s.activeBuilds.Store(j.id, active)
	release := func() {
		s.activeBuilds.Delete(j.id)
		close(active.done)
		cancel(nil)
		unlock()
	}

	event := audit.New(ctx, team, audit.TemplateBuild, j.req.Name, j.auditDetails()).WithSandbox(j.id)
	if err := s.DB.SaveBuild(ctx, record, nil, event); err != nil {
		release()
		return nil, err
	}
	idempotency.Commit(ctx)

	result := *record
	s.work.Go(func() {
		defer release()
		err := s.runBuild(buildCtx, j, &result)
		s.recordResult(context.WithoutCancel(buildCtx), &result, j.log, err)
	})
	return record, nil
}

func (s *Service) checkBuildLimit(ctx context.Context, team string) error {
	builds, err := s.DB.ActiveBuilds(ctx)
	if err != nil {
		return err
	}
	builds = slices.DeleteFunc(builds, func(build *database.Build) bool { return build.Team != team })
	if len(builds) < maxActiveBuilds {
		return nil
	}
	return errdefs.New(errdefs.LimitReached, "the team already has %d running or waiting builds", len(builds)).
		WithHint("wait for a build to finish").WithRetryAfter(10 * time.Second)
}

// runBuild runs a job once a slot is free, and sets the template and the digest in its record.
func (s *Service) runBuild(ctx context.Context, j *job, record *database.Build) error {
	timedOut := errdefs.New(errdefs.Timeout, "the build did not finish within %v", builder.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, builder.Timeout, timedOut)
	defer cancel()
	ctx, stopWatching := s.Ring.UntilRevoked(ctx, record.Team)
	defer stopWatching()
	defer j.discardUploads(context.WithoutCancel(ctx))

	select {
	case s.buildSlots <- struct{}{}:
		defer func() { <-s.buildSlots }()
	case <-ctx.Done():
		return s.explainInterruption(ctx, ctx.Err())
	}
	release := s.retainImages()
	defer release()

	if err := j.run(ctx, record); err != nil {
		return s.explainInterruption(ctx, err)
	}
	return nil
}

// explainInterruption replaces the error of an interrupted build with the reason for the interruption.
func (s *Service) explainInterruption(ctx context.Context, err error) error {
	if s.lifetime.Err() != nil {
		return errServerStopped()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func errServerStopped() *errdefs.Error {
	return errdefs.New(errdefs.TemplateFailed, "the server stopped during the build").
		WithHint("build again; the finished steps are cached")
}

func (s *Service) recordResult(ctx context.Context, record *database.Build, log *buildLog, buildErr error) {
	record.EndedAt = database.Now()
	if buildErr != nil {
		record.Error = errdefs.From(buildErr)
		if record.Error.Code == errdefs.Internal {
			record.Error = errdefs.New(errdefs.TemplateFailed, "%s", record.Error.Error())
		}
	}

	content, _ := log.readFrom(0)
	// This fails if the team's key has been revoked. The result is then recorded without the log.
	encrypted, _ := s.Ring.Encrypt(ctx, record.Team, keyring.BuildLogs, content, record.ID)
	if err := s.DB.SaveBuild(ctx, record, encrypted); err != nil {
		slog.Error("cannot record the result of a build", "build", record.ID, "error", err)
	}
}

// failAbandonedBuilds fails the builds that were left by an earlier server, or by a replica that has gone.
func (s *Service) failAbandonedBuilds(ctx context.Context) error {
	builds, err := s.DB.ActiveBuilds(ctx)
	for _, build := range builds {
		err = errors.Join(err, s.failIfAbandoned(ctx, build.Team, build.ID))
	}
	return err
}

func (s *Service) failIfAbandoned(ctx context.Context, team, id string) error {
	unlock, err := s.Replicas.TryLock(ctx, buildLock(id))
	if unlock == nil {
		return err
	}
	defer unlock()

	// The build may have finished just before the lock became free.
	record, err := s.DB.Build(ctx, team, id)
	if err != nil || !record.EndedAt.IsZero() {
		return err
	}
	record.EndedAt = database.Now()
	record.Error = errServerStopped()
	return s.DB.SaveBuild(ctx, record, nil)
}
