package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A create or a fork writes its records before the sandboxes run. If they then do not run, the call deletes them again.

// awaitCreated returns a new sandbox once it runs, and deletes it if it never does.
func (s *Service) awaitCreated(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	running, cause := s.EnsureRunning(ctx, box)
	if cause == nil || ctx.Err() != nil || errdefs.Is(cause, errdefs.Unavailable) {
		return running, cause // a retry finds the sandbox, and goes on waiting
	}
	// A retry may come long after the sandbox has run, and must then leave it alone.
	neverRan := func(box *sandbox.Sandbox) bool { return box.Backend == "" }
	if err := s.undoStart(ctx, box, errdefs.From(cause).Message, neverRan); err != nil {
		return nil, err
	}
	return nil, cause
}

// awaitStartOf is AwaitStart for a sandbox whose record the caller does not have.
func (s *Service) awaitStartOf(ctx context.Context, team, id string) (*sandbox.Sandbox, error) {
	return s.supervisors.AwaitStart(ctx, &sandbox.Sandbox{ID: id, Team: team, State: sandbox.Starting})
}

// awaitChildren returns the children of a fork once they all run. If any does not, it deletes them all.
// With madeEarlier the call is a retry, and what has become of the children since their start is not its concern.
func (s *Service) awaitChildren(
	ctx context.Context, team string, childIDs []string, madeEarlier bool,
) ([]*sandbox.Sandbox, error) {
	children := make([]*sandbox.Sandbox, len(childIDs))
	problem := ""
	for i, id := range childIDs {
		child, err := s.awaitStartOf(ctx, team, id)
		if err != nil {
			return nil, err
		}
		children[i] = child
		switch {
		case problem != "":
		case child.Deleted() && sandboxes.NeverStarted(child): // an earlier try has begun to delete them
			problem = child.Failure.Message
		case !madeEarlier:
			problem = startProblem(child)
		}
	}
	if problem == "" {
		return children, nil
	}
	for _, child := range children {
		if err := s.undoStart(ctx, child, problem, always); err != nil {
			return nil, err
		}
	}
	return nil, errdefs.New(errdefs.SandboxFailed, "no fork was made, because %s", problem).WithHint("try again")
}

// startProblem says why a new child is not the running copy that was asked for, or is empty.
func startProblem(child *sandbox.Sandbox) string {
	switch {
	case child.Deleted():
		return fmt.Sprintf("the copy %s was deleted while the others were starting", child.ID)
	case child.Failure != nil:
		return fmt.Sprintf("the copy %s stopped (%s): %s", child.ID, child.Failure.Reason, child.Failure.Message)
	case child.Recovery != nil && child.Recovery.Reason != sandbox.Fallback:
		// The child is back, but without the processes that the fork was to give it.
		return fmt.Sprintf("the copy %s stopped (%s): %s", child.ID, child.Recovery.Reason, child.Recovery.Cause)
	}
	return ""
}

// undoStart deletes a sandbox that its caller was never given, if a condition holds.
func (s *Service) undoStart(ctx context.Context, box *sandbox.Sandbox, problem string, when condition) error {
	ctx = context.WithoutCancel(ctx)
	undo := func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if !when(box) {
			return nil, sandboxes.ErrUnchanged
		}
		if err := box.Apply(sandbox.Abandon); err != nil {
			return nil, err
		}
		box.Failure = &sandbox.Failure{Reason: sandbox.StartFailed, Message: problem}
		box.Ephemeral = true // it holds nobody's work, so a legal hold does not keep it
		return []*audit.Event{sandboxes.Tombstone(ctx, box, sandbox.StartFailed)}, nil
	}
	// This outlasts an outage, because the caller's retry could not tell these sandboxes from ones that it was given.
	err := sandboxes.RetryOutage(s.lifetime, func() error { return s.deleteNow(ctx, box, undo) })
	if err == nil || errors.Is(err, sandboxes.ErrUnchanged) {
		return nil
	}
	slog.Error("cannot delete a sandbox whose start failed", "sandbox", box.ID, "error", err)
	return errdefs.New(errdefs.Unavailable,
		"the start failed (%s), and the sandbox %s could not be deleted: %v", problem, box.ID, err).
		WithHint("try again")
}
