package agents

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Cancel stops a turn, and returns it once it has ended. A turn that has already ended is returned unchanged.
func (s *Service) Cancel(ctx context.Context, caller *apikey.Key, id string) (*Turn, error) {
	if _, err := s.updateAs(ctx, caller, id, requestStop(Cancelled)); err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)
	return s.Jobs.AwaitEnd(ctx, caller.Team, id)
}

// requestStop returns a change that asks the agent to stop, so that the turn ends in the given state. The first request
// wins. A turn that is still queued ends at once.
func requestStop(state string) func(*write) error {
	return func(w *write) error {
		progress := &w.Progress
		if !progress.started() {
			endTurn(w, state, "")
			return nil
		}
		if progress.stopRequested() {
			return jobs.ErrUnchanged
		}

		progress.StopState = state
		progress.StopRequestedAt = time.Now()
		appendEvents(w, progress.Client.Cancel()...)
		return nil
	}
}

// Answer answers an agent's request for permission.
func (s *Service) Answer(ctx context.Context, caller *apikey.Key, id string, answer acp.Answer) (*Turn, error) {
	answered := idempotency.AlreadyDone(ctx)
	turn, err := s.updateAs(ctx, caller, id, func(w *write) error {
		events := w.Progress.Client.Answer(answer, caller.ID)
		answered = len(events) > 0
		if !answered {
			return jobs.ErrUnchanged
		}

		appendEvents(w, events...)
		// The idempotency key commits with the answer. Otherwise a retry could answer the agent's next request too.
		for _, event := range w.AuditEvents() {
			idempotency.CommitWith(ctx, event)
		}
		return nil
	})
	if err != nil || answered {
		return turn, err
	}

	problem := "no request is waiting for an answer"
	if answer.Request != "" {
		problem = "no such request is waiting for an answer"
	}
	return nil, errdefs.New(errdefs.Conflict, "the turn is %s, and %s", turn.Progress.CurrentState(), problem).
		WithHint("see what the agent has asked with `paddock agent attach %s`", turn.ID)
}

// updateAs changes a turn on behalf of a caller, who must be allowed to run commands in the turn's sandbox.
func (s *Service) updateAs(
	ctx context.Context, caller *apikey.Key, id string, change func(*write) error,
) (*Turn, error) {
	turn, err := s.get(ctx, caller, apikey.Exec, id)
	if err != nil || idempotency.AlreadyDone(ctx) {
		return turn, err
	}
	// A turn whose sandbox is gone can still be cancelled.
	if box, err := s.DB.Sandbox(ctx, turn.Team, turn.Sandbox); err == nil {
		if err := caller.RequireIsolation(box.Isolation); err != nil {
			return nil, err
		}
	}
	return s.Jobs.Update(ctx, turn.Team, turn.ID, change)
}
