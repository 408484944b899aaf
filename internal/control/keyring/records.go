package keyring

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// recordKey returns the data key of a team's records. It stays in memory until the team's key is revoked,
// because every call about a sandbox reads a record, and looking the key up would cost two more queries.
func (r *Ring) recordKey(ctx context.Context, team string) (key, error) {
	r.mu.Lock()
	k, found := r.recordKeys[team]
	r.mu.Unlock()
	if found {
		return k, nil
	}
	k, err := r.latest(ctx, team, records, NewSecret)
	if err != nil {
		return key{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recordKeys[team] = k
	return k, nil
}

// EncryptRecord implements store.Cipher.
func (r *Ring) EncryptRecord(ctx context.Context, team string, plain []byte, label string) ([]byte, error) {
	k, err := r.recordKey(ctx, team)
	if err != nil {
		return nil, err
	}
	return k.seal(plain, label)
}

// DecryptRecord implements store.Cipher.
func (r *Ring) DecryptRecord(ctx context.Context, team string, sealed []byte, label string) ([]byte, error) {
	k, err := r.recordKey(ctx, team)
	if err == nil && keyID(sealed) == k.id {
		return k.open(sealed, label)
	}
	return r.Decrypt(ctx, sealed, label)
}

// sealEarlierRecords encrypts what an earlier release stored in plain text, as far as that can be done now.
// A failure does not stop the server, since the records can be read either way, and keepSealing tries again.
func (r *Ring) sealEarlierRecords(ctx context.Context) (failed bool) {
	done, err := r.store.EncryptPlaintextRecords(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Warn("cannot yet encrypt the variables that an earlier release stored", "error", err)
	}
	r.earlierSealed.Store(done)
	return err != nil
}

// keepSealing finishes what had to wait for the end of a rolling upgrade, a revoked key or free space.
func (r *Ring) keepSealing(ctx context.Context, interval time.Duration) {
	for wait := interval; !r.earlierSealed.Load(); {
		select {
		case <-time.After(wait):
			// Rewriting the database holds up other writes, so a full disk must not cause that every few seconds.
			if r.sealEarlierRecords(ctx) {
				wait = min(2*wait, time.Hour)
			}
		case <-ctx.Done():
			return
		}
	}
}
