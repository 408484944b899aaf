package templates

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// queryRetryInterval is the wait before another query to a replica that holds a build's lock but did not answer.
const queryRetryInterval = 20 * time.Millisecond

// buildQuery is a request to the replica that runs a build. Its JSON travels between replicas.
type buildQuery struct {
	ID     string
	Cancel bool
	// Offset, unless it is nil, asks for the log from that offset on.
	Offset *int
	// Wait delays the reply until the log has grown past Offset, or the build has finished.
	Wait bool
}

// buildReply answers a buildQuery.
type buildReply struct {
	// Running says that the replica had the build when the query arrived.
	Running bool
	Log     []byte
}

// ListBuilds returns a page of the team's builds, oldest first.
func (s *Service) ListBuilds(ctx context.Context, caller *apikey.Key, page database.Page) ([]*database.Build, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.DB.Builds(ctx, caller.Team, page)
}

// GetBuild returns a build's record. With wait, it first waits for the build to finish.
func (s *Service) GetBuild(ctx context.Context, caller *apikey.Key, id string, wait bool) (*database.Build, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	record, err := s.DB.Build(ctx, caller.Team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no build %.80q", id).
			WithHint("list builds with `paddock template builds`")
	}
	if err != nil || !wait {
		return record, err
	}
	return s.awaitBuild(ctx, record, buildQuery{ID: id, Wait: true})
}

// CancelBuild cancels a build, and returns its record once it has stopped.
func (s *Service) CancelBuild(ctx context.Context, caller *apikey.Key, id string) (*database.Build, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	record, err := s.GetBuild(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	return s.awaitBuild(ctx, record, buildQuery{ID: id, Cancel: true, Wait: true})
}

// FollowBuild passes a build's log to write, piece by piece from an offset on, and returns the record once the build
// has finished. The first call of write comes without waiting, and so may be empty.
func (s *Service) FollowBuild(
	ctx context.Context, caller *apikey.Key, id string, offset int, write func([]byte) error,
) (*database.Build, error) {
	record, err := s.GetBuild(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}

	for wait := false; record.EndedAt.IsZero(); wait = true {
		var reply buildReply
		record, reply, err = s.askOwner(ctx, record, buildQuery{ID: id, Offset: &offset, Wait: wait})
		if err != nil {
			return nil, err
		}
		if !reply.Running {
			continue
		}
		offset += len(reply.Log)
		if err := write(reply.Log); err != nil {
			return nil, err
		}
	}

	log, err := s.storedLog(ctx, id)
	if err != nil {
		return record, err
	}
	return record, write(tailFrom(log, offset))
}

// storedLog returns the log of a finished build. It is empty if the build was abandoned.
func (s *Service) storedLog(ctx context.Context, id string) ([]byte, error) {
	encrypted, err := s.DB.BuildLog(ctx, id)
	if err != nil || encrypted == nil {
		return nil, err
	}
	return s.Ring.Decrypt(ctx, encrypted, id)
}

// awaitBuild repeats a query until the build has finished, and returns the final record.
func (s *Service) awaitBuild(ctx context.Context, record *database.Build, query buildQuery) (*database.Build, error) {
	for record.EndedAt.IsZero() {
		var err error
		record, _, err = s.askOwner(ctx, record, query)
		if err != nil {
			return nil, err
		}
	}
	return record, nil
}

// askOwner makes one attempt to send a query to the replica that runs a build. If no replica answers for the build, the
// reply is empty, and the returned record has been read again. A build that no replica has is failed first.
func (s *Service) askOwner(
	ctx context.Context, record *database.Build, query buildQuery,
) (*database.Build, buildReply, error) {
	if err := ctx.Err(); err != nil {
		return nil, buildReply{}, err
	}
	owner, locked, err := s.Replicas.LockHolder(ctx, buildLock(record.ID))
	if err != nil {
		return nil, buildReply{}, err
	}

	if locked {
		// An error is not final, because a replica that cannot be reached soon loses its locks.
		reply, _ := s.queryBuild.On(ctx, owner, query)
		if reply.Running {
			return record, reply, nil
		}
		time.Sleep(queryRetryInterval)
	} else if err := s.failIfAbandoned(ctx, record.Team, record.ID); err != nil {
		return nil, buildReply{}, err
	}

	record, err = s.DB.Build(ctx, record.Team, record.ID)
	if ctx.Err() != nil {
		return nil, buildReply{}, ctx.Err()
	}
	return record, buildReply{}, err
}

// answerBuildQuery runs in the replica that holds the build's lock.
func (s *Service) answerBuildQuery(ctx context.Context, query buildQuery) (buildReply, error) {
	found, _ := s.activeBuilds.Load(query.ID)
	active, ok := found.(*activeBuild)
	if !ok {
		return buildReply{}, nil
	}
	if query.Cancel {
		active.cancel(errdefs.New(errdefs.TemplateFailed, "the build was cancelled").
			WithHint("the finished steps are cached"))
	}

	// Without an offset, grown is nil, and only the end of the build ends the wait.
	readLog := func() (part []byte, grown <-chan struct{}) {
		if query.Offset == nil {
			return nil, nil
		}
		return active.log.readFrom(*query.Offset)
	}
	part, grown := readLog()
	if query.Wait && len(part) == 0 {
		select {
		case <-grown:
		case <-active.done:
		case <-ctx.Done():
			return buildReply{}, ctx.Err()
		}
		part, _ = readLog()
	}
	// Half of a message leaves room for the base64 encoding.
	return buildReply{Running: true, Log: part[:min(len(part), rpc.MaxMessage/2)]}, nil
}
