package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// A time is only roughly what its user means, whereas a lost database or dev server is noticed at once. So a rewind by
// time goes a little further back if that brings the processes back too.

const (
	// slackIntervals is how many intervals between automatic checkpoints such a rewind may give up. An open call can
	// postpone a checkpoint by one.
	slackIntervals = 3
	// slackShare allows more for the distant past, where checkpoints have been thinned: a fifth of the time ago.
	slackShare = 5
)

// snapshotAt returns the snapshot for a rewind to a time, which req.Ago stands for.
func (op *operation) snapshotAt(ctx context.Context, req RewindRequest, at time.Time) (*sandbox.Snapshot, error) {
	exact, err := op.stateAt(ctx, at)
	if err != nil || req.FilesOnly || exact.HasMemory() {
		return exact, err
	}
	slack := max(slackIntervals*op.Snapshots.CheckpointEvery, req.Ago/slackShare)

	// Going back to a snapshot's parent gives up the changes in that snapshot, so it is their age that counts.
	for snap := exact; snap.Parent != "" && snap.ID != op.box.Origin && at.Sub(snap.CreatedAt) <= slack; {
		snap, err = op.DB.Snapshot(ctx, op.box.Team, snap.Parent)
		if errors.Is(err, database.ErrNotFound) {
			break // it has just been pruned
		}
		if err != nil {
			return nil, fmt.Errorf("look for an earlier checkpoint: %w", err)
		}
		if !snap.HasMemory() {
			continue
		}
		if snap.Processes > 0 && !snap.Removed() && memoryFits(snap, op.box) {
			return snap, nil
		}
		break
	}
	return exact, nil
}
