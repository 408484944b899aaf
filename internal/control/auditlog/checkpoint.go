package auditlog

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// signEvery bounds how long an event is covered by no signature, and is not yet synced.
const signEvery = 2 * time.Second

// SignCheckpoints signs the logs that have grown, until ctx ends.
func (s *Service) SignCheckpoints(ctx context.Context) {
	for ticker := time.NewTicker(signEvery); ctx.Err() == nil; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		s.mu.Lock()
		teams := s.unsigned
		s.unsigned = map[string]bool{}
		s.mu.Unlock()
		for team := range teams {
			if _, _, err := s.sign(context.WithoutCancel(ctx), team); errdefs.Is(err, errdefs.Unavailable) {
				s.mu.Lock()
				maps.Copy(s.unsigned, teams)
				s.mu.Unlock()
				break
			} else if err != nil {
				slog.Error("cannot sign an audit log", "team", team, "error", err)
			}
		}
	}
}

// sign returns a checkpoint of a team's whole log. It never signs one that does
// not extend the last, so whoever edits the database cannot have the result signed.
func (s *Service) sign(ctx context.Context, team string) (signed string, size int64, err error) {
	unlock, err := s.replicas.Lock(ctx, "checkpoint "+team) // else an older one could replace a newer
	if err != nil {
		return "", 0, err
	}
	defer unlock()
	if signed, err = s.store.AuditCheckpoint(ctx, team); err != nil {
		return "", 0, err
	}
	size, hashes, err := s.store.AuditTree(ctx, team)
	if err != nil {
		return "", 0, err
	}
	next := audit.Checkpoint{Team: team, Tree: tlog.Tree{N: size}}
	if next.Hash, err = tlog.TreeHash(size, hashes); err != nil {
		return "", 0, err
	}
	if signed != "" {
		last, err := audit.VerifyCheckpoint(signed, s.PublicKey)
		if last == next {
			return signed, size, err
		}
		if err == nil {
			err = extends(next, last, hashes)
		}
		if err != nil {
			return "", 0, errdefs.New(errdefs.Conflict, "the stored audit log does not match its last checkpoint: %v", err).
				WithHint("the database has been changed or damaged; keep a copy of it, and restore a backup")
		}
	}
	if signed, err = next.Sign(s.signer); err != nil {
		return "", 0, err
	}
	return signed, size, s.store.SaveAuditCheckpoint(ctx, team, signed)
}

func extends(next, last audit.Checkpoint, hashes tlog.HashReader) error {
	if last.Team != next.Team || last.N > next.N {
		return errors.New("events are missing")
	}
	if last.N == 0 {
		return nil
	}
	proof, err := tlog.ProveTree(next.N, last.N, hashes)
	if err != nil {
		return err
	}
	return tlog.CheckTree(proof, next.N, next.Hash, last.N, last.Hash)
}
