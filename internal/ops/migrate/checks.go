package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/volume"
)

// settle is the next step for whatever only a server can finish.
const settle = "start the server, as `paddock ls` does, and then run `paddock shutdown`"

// checkAtRest refuses what only this host has: guests, the events in runners' journals, and forks' files.
func (s *Source) checkAtRest(ctx context.Context) error {
	live, liveErr := s.Store.LiveSandboxes(ctx)
	pending, err := s.Store.PendingSnapshots(ctx)
	runners, _ := os.ReadDir(filepath.Join(s.Dir, "runners"))
	switch {
	case len(live) > 0:
		return errdefs.New(errdefs.Conflict, "the sandbox %s is not paused (%d in all)", cmp.Or(live[0].Name, live[0].ID), len(live)).WithHint(settle)
	case len(runners) > 0:
		return errdefs.New(errdefs.Conflict, "the runner %s may have events that the audit log lacks", runners[0].Name()).WithHint(settle)
	case len(pending) > 0:
		return errdefs.New(errdefs.Conflict, "the snapshot %s, of a fork, is not stored yet", pending[0].ID).WithHint(settle)
	}
	return cmp.Or(liveErr, err)
}

// checkVolumes refuses a working copy that could not be made again from the storage.
func (s *Source) checkVolumes(ctx context.Context) error {
	copies, err := os.ReadDir(filepath.Join(s.Dir, "volumes"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; i < len(copies) && err == nil; i++ {
		err = s.checkVolume(ctx, copies[i].Name())
	}
	return err
}

func (s *Source) checkVolume(ctx context.Context, id string) error {
	v, err := s.Store.VolumeInAnyTeam(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	name := cmp.Or(v.Name, v.ID)
	head, headErr := s.Store.Snapshot(ctx, v.Team, v.Head)
	users, usersErr := s.Store.SandboxesMounting(ctx, id)
	_, key, err := s.ring.LineageKey(ctx, v.Team, v.Lineage)
	var c *volume.Copy
	if err = cmp.Or(headErr, usersErr, err); err == nil {
		c, err = volume.Peek(volume.Options{Dir: filepath.Join(s.Dir, "volumes", id), Key: key, Size: v.Size})
	}
	if errors.Is(err, fs.ErrNotExist) { // half removed
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot tell whether the volume %s is all stored: %w", name, err)
	}
	defer c.Close()
	if c.Serial() > head.Serial {
		return errdefs.New(errdefs.Conflict, "the volume %s has writes that the storage lacks", name).
			WithHint("start the server, wait until `paddock volume ls` shows it as stored, and run `paddock shutdown`")
	} else if len(users) > 0 && len(c.Orphans()) > 0 {
		return errdefs.New(errdefs.Conflict, "the sandbox %s has a deleted file of the volume %s open, which only this host has", users[0].ID, name).
			WithHint("end the process that has it, or run `paddock resume --files-only %s`, and then `paddock shutdown`", users[0].ID)
	}
	return nil
}

// checkMoved makes sure that a database is this installation's, and has every audit log at least as far as the home does.
func (s *Source) checkMoved(ctx context.Context, db *database.DB) error {
	identity, err := s.Store.LatestWrappedKey(ctx, "", auditKey)
	if err == nil {
		_, err = db.WrappedKey(ctx, identity.ID)
	}
	if errors.Is(err, database.ErrNotFound) {
		return errOccupied()
	}
	for i := 0; i < len(s.teams) && err == nil; i++ {
		var same bool
		if same, err = s.hasLog(ctx, db, s.teams[i].ID); err == nil && !same {
			return errdefs.New(errdefs.Conflict, "this installation was moved to the database before, and the team %s has used the home since", s.teams[i].Name).
				WithHint("the two cannot be merged; to move it afresh, give an empty database and an empty prefix")
		}
	}
	return err
}

func (s *Source) hasLog(ctx context.Context, db *database.DB, team string) (bool, error) {
	size, ours, ourErr := s.Store.AuditTree(ctx, team)
	moved, theirs, err := db.AuditTree(ctx, team)
	if err := cmp.Or(ourErr, err); err != nil || moved < size {
		return false, err
	}
	want, ourErr := tlog.TreeHash(size, ours)
	got, err := tlog.TreeHash(size, theirs)
	return got == want, cmp.Or(ourErr, err)
}
