package sandboxes

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Tombstone marks a record as deleted, and clears everything in it that the user wrote. It returns the audit event.
func Tombstone(ctx context.Context, box *sandbox.Sandbox, reason string) *audit.Event {
	event := Event(ctx, box, audit.SandboxDelete, audit.Details{"reason": reason})
	box.DeletedAt = database.Now()
	box.Name = ""
	box.Labels = nil
	box.Env = nil
	box.Network = sandbox.Network{}
	box.Ports = nil
	box.Ingress = nil
	box.Git = sandbox.Repository{}
	box.Agent = nil
	box.Initial = nil
	return event
}

// Aftermath is what becomes of a sandbox whose runner ended before its state was saved.
type Aftermath int

const (
	// Recoverable leaves the sandbox paused at its newest snapshot. It keeps the failure until it wakes.
	Recoverable Aftermath = iota
	// StaysFailed leaves the sandbox failed, until a user resumes or deletes it.
	StaysFailed
	// Discarded deletes the sandbox.
	Discarded
)

// RecordFailure changes the record of a live sandbox to say that its runner has ended, and why.
func RecordFailure(
	ctx context.Context, box *sandbox.Sandbox, failure *sandbox.Failure, aftermath Aftermath,
) ([]*audit.Event, error) {
	transition := sandbox.Fail
	if aftermath == Recoverable {
		transition = sandbox.StopUnsaved
	}
	if err := box.Apply(transition); err != nil {
		return nil, err
	}
	box.Failure = failure
	box.Timeline = box.Epoch + 1
	box.GPU = ""
	box.SavedForRewind = false

	event := Event(ctx, box, audit.SandboxFail, audit.Details{
		"reason":     failure.Reason,
		"deleted":    aftermath == Discarded,
		"comes_back": aftermath == Recoverable,
	})
	event.Outcome = audit.Failed
	if aftermath == Discarded {
		Tombstone(ctx, box, failure.Reason) // the failure's own event records the deletion
	}
	return []*audit.Event{event}, nil
}
