package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// A team's key that is sealed by an outside key is outsideVersion, where that key is and a NUL, and what that key made of it.
const outsideVersion = 2

// outsideTimeout bounds each use of an outside key.
const outsideTimeout = 5 * time.Second

func isOutside(record *database.WrappedKey) bool {
	return bytes.HasPrefix(record.Ciphertext, []byte{outsideVersion})
}

func openOutside(ctx context.Context, record *database.WrappedKey) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outsideTimeout)
	defer cancel()
	location, sealed, _ := bytes.Cut(record.Ciphertext[1:], []byte{0})
	secret, err := kms.Key(location).Decrypt(ctx, sealed)
	if err != nil {
		return nil, errdefs.New(errdefs.KeyUnavailable, "the team's key %s cannot be used: %s", location, rpc.Sanitize(err.Error())).
			WithHint("its snapshots and secrets open again once it can")
	}
	return secret, nil
}

// Rotate gives a team a new key, sealed by an outside key or with none by the master key.
// The data keys are sealed anew, and no data is rewritten.
func (r *Ring) Rotate(ctx context.Context, team string, above kms.Key, e *audit.Event) error {
	for {
		old, err := r.latest(ctx, team, teamKey, NewSecret)
		if err != nil {
			return err
		}
		record := &database.WrappedKey{ID: ids.New(ids.DataKey), Owner: team, Purpose: string(teamKey), Version: time.Now().UnixMicro()}
		next := key{id: record.ID, secret: random(len(old.secret))}
		if err := r.sealTeamKey(ctx, record, next.secret, above); err != nil {
			return err
		}
		err = r.store.ReplaceTeamKey(ctx, old.id, record, string(above), func(below *database.WrappedKey) error {
			secret, err := old.open(below.Ciphertext, labelOf(below))
			if err == nil {
				below.Ciphertext, err = next.seal(secret, labelOf(below))
			}
			return err
		}, e)
		if err == nil && above != "" {
			r.lend(team, next)
		}
		if !errors.Is(err, database.ErrStale) {
			return err
		}
	}
}

func (r *Ring) sealTeamKey(ctx context.Context, record *database.WrappedKey, secret []byte, above kms.Key) (err error) {
	if above == "" {
		record.Ciphertext, err = r.master.seal(secret, labelOf(record))
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*outsideTimeout)
	defer cancel()
	// A key that seals and does not open would lose everything.
	var opened []byte
	sealed, err := above.Encrypt(ctx, secret)
	if err == nil {
		opened, err = above.Decrypt(ctx, sealed)
	}
	if err == nil && !bytes.Equal(opened, secret) {
		err = errors.New("it does not open what it has sealed")
	}
	if err != nil {
		return errdefs.New(errdefs.Invalid, "the key %s cannot be used: %s", above, rpc.Sanitize(err.Error())).WithHint("check that the server can reach it; nothing has been changed")
	}
	record.Ciphertext = fmt.Appendf(nil, "%c%s\x00%s", outsideVersion, above, sealed)
	return nil
}
