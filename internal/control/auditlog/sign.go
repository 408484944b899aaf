package auditlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// signInterval bounds how long an event goes without a signature. Saving a checkpoint is a synced write, so on SQLite
// it also bounds how long an event is not on disk.
const signInterval = 2 * time.Second

// SignCheckpoints signs the logs that have grown, periodically and once more when ctx is canceled.
func (s *Service) SignCheckpoints(ctx context.Context) {
	ticker := time.NewTicker(signInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		s.signGrownLogs(context.WithoutCancel(ctx))
	}
}

func (s *Service) signGrownLogs(ctx context.Context) {
	s.mu.Lock()
	teams := s.unsigned
	s.unsigned = map[string]struct{}{}
	s.mu.Unlock()

	for team := range teams {
		_, _, err := s.sign(ctx, team)
		if errdefs.Is(err, errdefs.Unavailable) {
			s.mu.Lock()
			maps.Copy(s.unsigned, teams)
			s.mu.Unlock()
			return
		}
		if err != nil {
			slog.Error("cannot sign an audit log", "team", team, "error", err)
		}
	}
}

// Checkpoint signs a team's log as it is now, and returns the checkpoint and the number of events that it covers.
func (s *Service) Checkpoint(
	ctx context.Context, caller *apikey.Key, teamRef string,
) (signed string, size int64, err error) {
	team, err := s.resolveTeam(ctx, caller, teamRef)
	if err != nil {
		return "", 0, err
	}
	s.CatchUp(ctx, team, "")
	return s.sign(ctx, team)
}

// sign returns a signed checkpoint of a team's whole log. It refuses a log that does not extend the last checkpoint, so
// someone who edits the database cannot get the result signed.
func (s *Service) sign(ctx context.Context, team string) (signed string, size int64, err error) {
	// Without the lock, an older checkpoint could replace a newer one.
	unlock, err := s.replicas.Lock(ctx, "checkpoint "+team)
	if err != nil {
		return "", 0, err
	}
	defer unlock()

	lastSigned, err := s.db.AuditCheckpoint(ctx, team)
	if err != nil {
		return "", 0, err
	}
	size, hashes, err := s.db.AuditTree(ctx, team)
	if err != nil {
		return "", 0, err
	}
	root, err := tlog.TreeHash(size, hashes)
	if err != nil {
		return "", 0, fmt.Errorf("hash the audit log: %w", err)
	}
	next := audit.Checkpoint{Team: team, Tree: tlog.Tree{N: size, Hash: root}}

	if lastSigned != "" {
		last, err := audit.VerifyCheckpoint(lastSigned, s.PublicKey)
		if err != nil {
			return "", 0, mismatchError(err)
		}
		if last == next {
			return lastSigned, size, nil
		}
		if err := checkExtends(next, last, hashes); err != nil {
			return "", 0, mismatchError(err)
		}
	}

	signed, err = next.Sign(s.signer)
	if err != nil {
		return "", 0, err
	}
	return signed, size, s.db.SaveAuditCheckpoint(ctx, team, signed)
}

func mismatchError(cause error) error {
	return errdefs.New(errdefs.Conflict, "the stored audit log does not match its last checkpoint: %v", cause).
		WithHint("the database has been changed or damaged; keep a copy of it, and restore a backup")
}

// checkExtends verifies that the events that last covers are a prefix of the events that next covers.
func checkExtends(next, last audit.Checkpoint, hashes tlog.HashReader) error {
	if last.Team != next.Team || last.N > next.N {
		return errors.New("events are missing")
	}
	if last.N == 0 {
		return nil
	}

	proof, err := tlog.ProveTree(next.N, last.N, hashes)
	if err != nil {
		return fmt.Errorf("build the consistency proof: %w", err)
	}
	if err := tlog.CheckTree(proof, next.N, next.Hash, last.N, last.Hash); err != nil {
		return fmt.Errorf("check the consistency proof: %w", err)
	}
	return nil
}
