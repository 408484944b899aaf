// Package keyring encrypts what must not be readable from the database alone. It runs in the server, and in the CLI
// commands that open a server's data directly.
//
// The keys form a tree. The master key is a file. It wraps each team's key, unless the team has an external key for
// that. A team's key wraps the team's data keys, one for each purpose, and those encrypt the data. Every ciphertext
// names its key, so a team's key can be replaced without rewriting any data.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Purpose says what a key encrypts. The values are stored.
type Purpose string

// The purposes of data keys.
const (
	Secrets      Purpose = "secrets"
	AuditContent Purpose = "audit content"
	BuildLogs    Purpose = "build logs"
	Jobs         Purpose = "jobs"
	// records is for the variables in the records of sandboxes, templates and builds.
	records Purpose = "records"
)

// teamKey is the purpose of the key that wraps a team's data keys.
const teamKey Purpose = "team"

// server is the owner of the keys that belong to no team.
const server = ""

// Database is what a ring needs of the database.
type Database interface {
	InsertWrappedKey(ctx context.Context, k *database.WrappedKey, parentID string) error
	ReplaceTeamKey(ctx context.Context, oldID string, next *database.WrappedKey, externalKey string,
		rewrap func(*database.WrappedKey) error, events ...*audit.Event) error
	WrappedKeys(ctx context.Context, purpose string) ([]*database.WrappedKey, error)
	WrappedKey(ctx context.Context, id string) (*database.WrappedKey, error)
	LatestWrappedKey(ctx context.Context, owner, purpose string) (*database.WrappedKey, error)
	UseCipher(ctx context.Context, cipher database.Cipher) error
	EncryptPlaintextRecords(ctx context.Context) (done bool, err error)
}

// Ring encrypts and decrypts. It keeps in memory only the master key, the team keys that external keys have unwrapped,
// and the data keys of records. Any other key is unusable from the moment that it is deleted from the database.
type Ring struct {
	db     Database
	master key

	mu sync.Mutex
	// teams has the state of each team's external key.
	teams map[string]*teamState
	// recordKeys has the data key of each team's records.
	recordKeys map[string]key

	// plaintextEncrypted says that no records of an earlier release are left in plain text.
	plaintextEncrypted atomic.Bool
}

// Encrypt encrypts a team's data. Decrypt must be given the same label, which keeps one record's ciphertext from being
// passed off as another's.
func (r *Ring) Encrypt(
	ctx context.Context, team string, purpose Purpose, plaintext []byte, label string,
) ([]byte, error) {
	k, err := r.currentKey(ctx, team, purpose, NewSecret)
	if err != nil {
		return nil, err
	}
	return k.encrypt(plaintext, label)
}

// Decrypt reverses Encrypt. It fails with database.ErrNotFound if the key has been deleted, with errdefs.KeyUnavailable
// if the team's external key has been revoked, and with ErrDamaged if the ciphertext or the label is wrong.
func (r *Ring) Decrypt(ctx context.Context, ciphertext []byte, label string) ([]byte, error) {
	id := keyIDOf(ciphertext)
	if id == r.master.id || ciphertext[0] != formatVersion {
		return r.master.decrypt(ciphertext, label)
	}

	k, err := r.loadKey(ctx, func() (*database.WrappedKey, error) { return r.db.WrappedKey(ctx, id) })
	if err != nil {
		return nil, err
	}
	return k.decrypt(ciphertext, label)
}

// LineageKey returns the ID and the secret of the key that encrypts a lineage's snapshots.
func (r *Ring) LineageKey(ctx context.Context, team, lineage string) (id string, secret []byte, err error) {
	k, err := r.currentKey(ctx, team, Purpose(database.LineagePurpose+lineage), NewSecret)
	return k.id, k.secret, err
}

// ServerSecret returns one of the server's own secrets by name. The first call stores the result of generate.
func (r *Ring) ServerSecret(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	k, err := r.currentKey(ctx, server, Purpose(name), generate)
	return k.secret, err
}

// currentKey returns an owner's key for a purpose, and creates the key if there is none.
func (r *Ring) currentKey(
	ctx context.Context, owner string, purpose Purpose, generate func() ([]byte, error),
) (key, error) {
	const maxCreations = 5
	read := func() (*database.WrappedKey, error) { return r.db.LatestWrappedKey(ctx, owner, string(purpose)) }
	for creations := 0; ; creations++ {
		k, err := r.loadKey(ctx, read)
		if !errors.Is(err, database.ErrNotFound) || creations == maxCreations {
			return k, err
		}

		// Another caller may create the key first, or replace its parent meanwhile. The next read sorts that out.
		err = r.createKey(ctx, owner, purpose, generate)
		lostRace := errors.Is(err, database.ErrExists) || errors.Is(err, database.ErrStale) ||
			errors.Is(err, database.ErrNotFound)
		if err != nil && !lostRace {
			return key{}, err
		}
	}
}

// loadKey reads a wrapped key and unwraps it. If a rotation deletes the parent between those two steps, it starts over.
func (r *Ring) loadKey(ctx context.Context, read func() (*database.WrappedKey, error)) (key, error) {
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		wrapped, err := read()
		if err != nil {
			return key{}, err
		}
		k, err := r.unwrap(ctx, wrapped)
		if !errors.Is(err, database.ErrNotFound) || attempt == maxAttempts {
			return k, err
		}
	}
}

func (r *Ring) unwrap(ctx context.Context, wrapped *database.WrappedKey) (key, error) {
	if isExternallyWrapped(wrapped) {
		return r.cachedTeamKey(ctx, wrapped)
	}
	secret, err := r.Decrypt(ctx, wrapped.Ciphertext, wrappingLabel(wrapped))
	return key{id: wrapped.ID, secret: secret}, err
}

func (r *Ring) createKey(ctx context.Context, owner string, purpose Purpose, generate func() ([]byte, error)) error {
	secret, err := generate()
	if err != nil {
		return fmt.Errorf("generate the key %q: %w", purpose, err)
	}

	parent := r.master
	if owner != server && purpose != teamKey {
		parent, err = r.currentKey(ctx, owner, teamKey, NewSecret)
		if err != nil {
			return err
		}
	}

	wrapped := &database.WrappedKey{ID: ids.New(ids.DataKey), Owner: owner, Purpose: string(purpose), Version: 1}
	wrapped.Ciphertext, err = parent.encrypt(secret, wrappingLabel(wrapped))
	if err != nil {
		return err
	}
	return r.db.InsertWrappedKey(ctx, wrapped, parent.id)
}

// wrappingLabel ties a wrapped key to its row, so that editing the database cannot give it another owner or purpose.
func wrappingLabel(k *database.WrappedKey) string { return k.ID + " " + k.Owner + " " + k.Purpose }
