package keyring

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
)

// Rotate gives a team a new key, which is wrapped by an external key or, if that is empty, by the master key.
// The team's data keys are wrapped again, and no data is rewritten. The event is recorded in the same transaction.
func (r *Ring) Rotate(ctx context.Context, team string, external kms.Key, e *audit.Event) error {
	for {
		err := r.tryRotate(ctx, team, external, e)
		if !errors.Is(err, database.ErrStale) {
			return err
		}
	}
}

// tryRotate fails with database.ErrStale if another rotation comes first.
func (r *Ring) tryRotate(ctx context.Context, team string, external kms.Key, e *audit.Event) error {
	old, err := r.currentKey(ctx, team, teamKey, NewSecret)
	if err != nil {
		return err
	}

	next := key{id: ids.New(ids.DataKey), secret: randomBytes(len(old.secret))}
	wrapped := &database.WrappedKey{ID: next.id, Owner: team, Purpose: string(teamKey), Version: time.Now().UnixMicro()}
	if external == "" {
		wrapped.Ciphertext, err = r.master.encrypt(next.secret, wrappingLabel(wrapped))
	} else {
		wrapped.Ciphertext, err = wrapExternally(ctx, external, next.secret)
	}
	if err != nil {
		return err
	}

	rewrap := func(dataKey *database.WrappedKey) error {
		secret, err := old.decrypt(dataKey.Ciphertext, wrappingLabel(dataKey))
		if err != nil {
			return err
		}
		dataKey.Ciphertext, err = next.encrypt(secret, wrappingLabel(dataKey))
		return err
	}
	if err := r.db.ReplaceTeamKey(ctx, old.id, wrapped, string(external), rewrap, e); err != nil {
		return err
	}

	// Caching the key now lets the team's sandboxes be saved however soon the external key is revoked.
	if external != "" {
		r.resetTeamKey(team, next)
	}
	return nil
}
