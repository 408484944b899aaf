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

// restartHint is the next step for work that only a server can finish.
const restartHint = "start the server, for example with `paddock ls`, and then run `paddock shutdown`"

// checkStopped refuses state that exists only on this host: running guests, the events in runners' journals, and the
// files of forks that have not been stored.
func (s *Source) checkStopped(ctx context.Context) error {
	live, err := s.db.LiveSandboxes(ctx)
	if err != nil {
		return fmt.Errorf("list the running sandboxes: %w", err)
	}
	if len(live) > 0 {
		name := cmp.Or(live[0].Name, live[0].ID)
		return errdefs.New(errdefs.Conflict, "the sandbox %s is not paused (%d in all)", name, len(live)).
			WithHint(restartHint)
	}

	runnerDirs, _ := os.ReadDir(filepath.Join(s.Dir, "runners")) // the directory need not exist
	if len(runnerDirs) > 0 {
		return errdefs.New(errdefs.Conflict, "the runner %s may have events that the audit log lacks", runnerDirs[0].Name()).
			WithHint(restartHint)
	}

	pending, err := s.db.PendingSnapshots(ctx)
	if err != nil {
		return fmt.Errorf("list the pending snapshots: %w", err)
	}
	if len(pending) > 0 {
		return errdefs.New(errdefs.Conflict, "a fork's snapshot %s is not stored yet", pending[0].ID).WithHint(restartHint)
	}
	return nil
}

// checkVolumes refuses any volume whose working copy could not be rebuilt from the storage.
func (s *Source) checkVolumes(ctx context.Context) error {
	workingCopies, err := os.ReadDir(filepath.Join(s.Dir, "volumes"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	for _, entry := range workingCopies {
		if err := s.checkVolume(ctx, entry.Name()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) checkVolume(ctx context.Context, id string) error {
	record, err := s.db.VolumeInAnyTeam(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil // the volume was deleted
	}
	if err != nil {
		return fmt.Errorf("look up the volume %s: %w", id, err)
	}

	name := cmp.Or(record.Name, record.ID)
	cannotTell := func(err error) error {
		return fmt.Errorf("cannot tell whether the volume %s is fully stored: %w", name, err)
	}
	stored, err := s.db.Snapshot(ctx, record.Team, record.Head)
	if err != nil {
		return cannotTell(err)
	}
	mounters, err := s.db.SandboxesMounting(ctx, id)
	if err != nil {
		return cannotTell(err)
	}
	_, key, err := s.keyring.LineageKey(ctx, record.Team, record.Lineage)
	if err != nil {
		return cannotTell(err)
	}

	workingCopy, err := volume.Peek(volume.Options{Dir: filepath.Join(s.Dir, "volumes", id), Key: key, Size: record.Size})
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the server stopped while it was removing this working copy
	}
	if err != nil {
		return cannotTell(err)
	}
	defer workingCopy.Close()

	if workingCopy.Serial() > stored.Serial {
		return errdefs.New(errdefs.Conflict, "the volume %s has writes that the storage lacks", name).
			WithHint("start the server, wait until `paddock volume ls` shows the volume as stored, and run `paddock shutdown`")
	}
	if len(mounters) > 0 && len(workingCopy.Orphans()) > 0 {
		const cause = "the sandbox %s has a deleted file of the volume %s open, and only this host has that file"
		return errdefs.New(errdefs.Conflict, cause, mounters[0].ID, name).
			WithHint("stop the process that has it open, or run `paddock resume --files-only %s`; then run `paddock shutdown`",
				mounters[0].ID)
	}
	return nil
}

// verifyMoved checks that the target's database is this installation's, and that it has every event of every team's
// audit log in the home. An event that it lacks means that the home was used after an earlier move.
func (s *Source) verifyMoved(ctx context.Context, targetDB *database.DB) error {
	auditKey, err := s.db.LatestWrappedKey(ctx, "", auditKeyPurpose)
	if err != nil {
		return fmt.Errorf("read the installation's audit key: %w", err)
	}
	_, err = targetDB.WrappedKey(ctx, auditKey.ID)
	if errors.Is(err, database.ErrNotFound) {
		return databaseInUseError()
	}
	if err != nil {
		return fmt.Errorf("read the cluster's audit key: %w", err)
	}

	for _, team := range s.teams {
		complete, err := s.hasAuditLog(ctx, targetDB, team.ID)
		if err != nil {
			return fmt.Errorf("compare the audit logs of the team %s: %w", team.Name, err)
		}
		if !complete {
			const cause = "this installation was moved to the database before, and the team %s has used the home since"
			return errdefs.New(errdefs.Conflict, cause, team.Name).
				WithHint("the two cannot be merged; to move it again, give an empty database and an empty prefix")
		}
	}
	return nil
}

// hasAuditLog reports whether a team's audit log in the target begins with its whole log in the home.
func (s *Source) hasAuditLog(ctx context.Context, targetDB *database.DB, team string) (bool, error) {
	sourceSize, sourceHashes, err := s.db.AuditTree(ctx, team)
	if err != nil {
		return false, err
	}
	targetSize, targetHashes, err := targetDB.AuditTree(ctx, team)
	if err != nil || targetSize < sourceSize {
		return false, err
	}

	sourceRoot, err := tlog.TreeHash(sourceSize, sourceHashes)
	if err != nil {
		return false, fmt.Errorf("hash the home's log: %w", err)
	}
	targetRoot, err := tlog.TreeHash(sourceSize, targetHashes)
	if err != nil {
		return false, fmt.Errorf("hash the cluster's log: %w", err)
	}
	return sourceRoot == targetRoot, nil
}
