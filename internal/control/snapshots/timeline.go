package snapshots

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// recentSnapshots is how many snapshots WalkBack reads one by one, before it reads their whole lineage at once.
const recentSnapshots = 32

// WalkBack calls visit with a sandbox's head and each of its ancestors in turn, until visit returns false. These are
// the states that led to the present: they include those of a fork's parent, and leave out what a rewind abandoned.
func (s *Service) WalkBack(ctx context.Context, box *sandbox.Sandbox, visit func(*sandbox.Snapshot) bool) error {
	id := box.Head
	visited := map[string]bool{}
	for id != "" && len(visited) < recentSnapshots {
		snap, err := s.DB.Snapshot(ctx, box.Team, id)
		if errors.Is(err, database.ErrNotFound) {
			break // it has just been purged, so its child has another parent by now
		}
		if err != nil {
			return fmt.Errorf("read a snapshot's record: %w", err)
		}
		if !visit(snap) {
			return nil
		}
		visited[id] = true
		id = snap.Parent
	}
	if id == "" {
		return nil
	}

	lineage, err := s.DB.LineageSnapshots(ctx, box.Lineage)
	if err != nil {
		return fmt.Errorf("list the lineage's snapshots: %w", err)
	}
	for snap := range sandbox.IndexSnapshots(lineage).Ancestry(box.Head) {
		if !visited[snap.ID] && !visit(snap) {
			break
		}
	}
	return nil
}
