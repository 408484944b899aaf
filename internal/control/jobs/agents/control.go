package agents

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// steer changes a turn for a caller who may work in its sandbox.
func (s *Service) steer(ctx context.Context, caller *apikey.Key, id string, change func(*step) error) (*Turn, error) {
	turn, err := s.get(ctx, caller, apikey.Exec, id)
	if err != nil || idempotency.AlreadyDone(ctx) {
		return turn, err
	}
	if box, err := s.Store.Sandbox(ctx, turn.Team, turn.Sandbox); err == nil && caller.RequireIsolation(box.Isolation) != nil {
		return nil, caller.RequireIsolation(box.Isolation)
	}
	return s.Book.Update(ctx, turn.Team, turn.ID, change)
}

// Cancel stops a turn, and returns it when it has ended. It is harmless on one that has.
func (s *Service) Cancel(ctx context.Context, caller *apikey.Key, id string) (*Turn, error) {
	if _, err := s.steer(ctx, caller, id, stopping(paddock.TurnCancelled)); err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)
	return s.Book.AwaitEnd(ctx, caller.Team, id)
}

// stopping asks the agent to stop, unless it has or is about to.
func stopping(state string) func(*step) error {
	return func(st *step) error {
		p := &st.Progress
		switch {
		case p.StartedAt.IsZero():
			conclude(st, state, "")
			return nil
		case p.Stop != "":
			return jobs.ErrUnchanged
		}
		p.Stop = state
		p.StopAt = time.Now()
		emit(st, p.Client.Cancel()...)
		return nil
	}
}

// Answer answers the agent's request for permission.
func (s *Service) Answer(ctx context.Context, caller *apikey.Key, id string, answer paddock.PermissionAnswer) (*Turn, error) {
	answered := idempotency.AlreadyDone(ctx)
	turn, err := s.steer(ctx, caller, id, func(st *step) error {
		events := st.Progress.Client.Answer(answer, caller.ID)
		answered = len(events) > 0
		if !answered {
			return jobs.ErrUnchanged
		}
		emit(st, events...)
		for _, e := range st.Events() {
			idempotency.CommitWith(ctx, e) // a retry would else answer the next request too
		}
		return nil
	})
	if err == nil && !answered {
		return nil, errdefs.New(errdefs.Conflict, "the turn is %s, and no %s waits for an answer", turn.Progress.Current(), cmp.Or(map[bool]string{true: "such request"}[answer.Request != ""], "request")).
			WithHint("see what it has asked with `paddock agent attach %s`", turn.ID)
	}
	return turn, err
}
