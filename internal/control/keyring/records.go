package keyring

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// EncryptRecord implements database.Cipher.
func (r *Ring) EncryptRecord(ctx context.Context, team string, plaintext []byte, label string) ([]byte, error) {
	k, err := r.recordKey(ctx, team)
	if err != nil {
		return nil, err
	}
	return k.encrypt(plaintext, label)
}

// DecryptRecord implements database.Cipher.
func (r *Ring) DecryptRecord(ctx context.Context, team string, ciphertext []byte, label string) ([]byte, error) {
	k, err := r.recordKey(ctx, team)
	if err == nil && keyIDOf(ciphertext) == k.id {
		return k.decrypt(ciphertext, label)
	}
	// The record may be under the server's key, which works even while the team's key is revoked.
	return r.Decrypt(ctx, ciphertext, label)
}

// recordKey returns the data key of a team's records. The key stays in memory until the team's key is revoked,
// because every request about a sandbox reads a record, and looking the key up would cost two more queries.
func (r *Ring) recordKey(ctx context.Context, team string) (key, error) {
	r.mu.Lock()
	k, found := r.recordKeys[team]
	r.mu.Unlock()
	if found {
		return k, nil
	}

	k, err := r.currentKey(ctx, team, records, NewSecret)
	if err != nil {
		return key{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recordKeys[team] = k
	return k, nil
}

// encryptPlaintext encrypts what an earlier release stored in plain text, as far as that is possible now.
// A failure is only logged, since the records can be read either way and finishEncryptingPlaintext tries again.
func (r *Ring) encryptPlaintext(ctx context.Context) (ok bool) {
	done, err := r.db.EncryptPlaintextRecords(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Warn("cannot yet encrypt the variables that an earlier release stored", "error", err)
	}
	r.plaintextEncrypted.Store(done)
	return err == nil
}

// finishEncryptingPlaintext does what had to wait for the end of a rolling upgrade, a revoked key or free disk space.
func (r *Ring) finishEncryptingPlaintext(ctx context.Context, interval time.Duration) {
	// Rewriting the database blocks other writes, so failures, as on a full disk, are retried ever more rarely, down to
	// once an hour.
	afterFailure := backoff.ExponentialBackOff{
		InitialInterval:     2 * interval,
		MaxInterval:         48 * time.Minute,
		Multiplier:          2,
		RandomizationFactor: 0.25,
	}
	delay := interval
	for !r.plaintextEncrypted.Load() {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
		if !r.encryptPlaintext(ctx) {
			delay = afterFailure.NextBackOff()
		}
	}
}
