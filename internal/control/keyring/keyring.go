// Package keyring seals what must not be readable from the database alone.
//
// The master key, which is a file, seals each team's key, unless the team has brought
// a key of its own to do that. A team's key seals its data keys, one for each purpose,
// and those seal the data. Everything sealed names its key, so a key can be replaced without rewriting what it has sealed.
package keyring

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Purpose is what a data key seals.
type Purpose string

// The purposes.
const (
	Secrets      Purpose = "secrets"
	AuditContent Purpose = "audit content"
	BuildLogs    Purpose = "build logs"
	Jobs         Purpose = "jobs"
	teamKey      Purpose = "team"
	// records is for the variables in the records of sandboxes, templates and builds.
	records Purpose = "records"
	// proof shows whether a master key is the database's.
	proof Purpose = "proof"
)

// Sealed bytes are the format's version, the ID of the key and a NUL, a nonce,
// and XChaCha20-Poly1305. The master key's ID is empty.
const formatVersion = 1

// Database is what a ring needs of the database.
type Database interface {
	InsertWrappedKey(ctx context.Context, k *database.WrappedKey, above string) error
	ReplaceTeamKey(ctx context.Context, old string, next *database.WrappedKey, url string, reseal func(*database.WrappedKey) error, events ...*audit.Event) error
	WrappedKeys(ctx context.Context, purpose string) ([]*database.WrappedKey, error)
	WrappedKey(ctx context.Context, id string) (*database.WrappedKey, error)
	LatestWrappedKey(ctx context.Context, owner, purpose string) (*database.WrappedKey, error)
	UseCipher(ctx context.Context, cipher database.Cipher) error
	EncryptPlaintextRecords(ctx context.Context) (done bool, err error)
}

// Ring seals and opens. It keeps only the master key, the keys that it has on loan and the keys of records,
// so any other key that is deleted is gone at once.
type Ring struct {
	store  Database
	master key

	mu sync.Mutex
	// loans has each team key that is sealed by an outside key, by its team.
	loans map[string]*loan
	// recordKeys has the data key of each team's records.
	recordKeys map[string]key

	earlierSealed atomic.Bool
}

type key struct {
	id     string
	secret []byte
}

func random(size int) []byte {
	secret := make([]byte, size)
	_, _ = rand.Read(secret) // it never fails
	return secret
}

// NewSecret returns a random key, for Keep.
func NewSecret() ([]byte, error) { return random(chacha20poly1305.KeySize), nil }

func (k key) seal(plain []byte, label string) ([]byte, error) {
	aead, err := chacha20poly1305.NewX(k.secret)
	if err != nil {
		return nil, err
	}
	nonce := random(aead.NonceSize())
	return aead.Seal(fmt.Appendf(nil, "%c%s\x00%s", formatVersion, k.id, nonce), nonce, plain, []byte(label)), nil
}

// Encrypt encrypts a team's data. Open must be given the same label, so that one record's bytes cannot pass for another's.
func (r *Ring) Encrypt(ctx context.Context, team string, purpose Purpose, plain []byte, label string) ([]byte, error) {
	k, err := r.latest(ctx, team, purpose, NewSecret)
	if err != nil {
		return nil, err
	}
	return k.seal(plain, label)
}

// Decrypt decrypts. It fails with store.ErrNotFound if the key has been deleted.
func (r *Ring) Decrypt(ctx context.Context, sealed []byte, label string) ([]byte, error) {
	id := keyID(sealed)
	k := r.master
	err := error(nil)
	if len(id) > 0 && sealed[0] == formatVersion {
		k, err = r.byID(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	return k.open(sealed, label)
}

// keyID returns the ID of the key that sealed some data.
func keyID(sealed []byte) string {
	id, _, _ := bytes.Cut(sealed[min(1, len(sealed)):], []byte{0})
	return string(id)
}

// ErrDamaged says that the key is there, and the data does not open with it.
var ErrDamaged = errors.New("the sealed data is damaged, or from a later release")

func (k key) open(sealed []byte, label string) ([]byte, error) {
	rest, known := bytes.CutPrefix(sealed, fmt.Appendf(nil, "%c%s\x00", formatVersion, k.id))
	if !known || len(rest) < chacha20poly1305.NonceSizeX {
		return nil, ErrDamaged
	}
	aead, err := chacha20poly1305.NewX(k.secret)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, rest[:aead.NonceSize()], rest[aead.NonceSize():], []byte(label))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return plain, nil
}

func (r *Ring) byID(ctx context.Context, id string) (key, error) {
	return r.find(ctx, func() (*database.WrappedKey, error) { return r.store.WrappedKey(ctx, id) })
}

// find reads a record again if the key above it is replaced in between.
func (r *Ring) find(ctx context.Context, read func() (*database.WrappedKey, error)) (k key, err error) {
	for range 3 {
		record, readErr := read()
		if readErr != nil {
			return k, readErr
		}
		if k, err = r.unwrap(ctx, record); !errors.Is(err, database.ErrNotFound) {
			break
		}
	}
	return k, err
}

// LineageKey returns the ID and the secret of the key of a lineage's snapshots.
func (r *Ring) LineageKey(ctx context.Context, team, lineage string) (string, []byte, error) {
	k, err := r.latest(ctx, team, Purpose(database.LineagePurpose+lineage), NewSecret)
	return k.id, k.secret, err
}

// ServerSecret returns one of the server's own secrets, which generate makes the first time.
func (r *Ring) ServerSecret(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	k, err := r.latest(ctx, "", Purpose(name), generate)
	return k.secret, err
}

func labelOf(k *database.WrappedKey) string { return k.ID + " " + k.Owner + " " + k.Purpose }

func (r *Ring) unwrap(ctx context.Context, record *database.WrappedKey) (key, error) {
	if isOutside(record) {
		return r.borrow(ctx, record)
	}
	secret, err := r.Decrypt(ctx, record.Ciphertext, labelOf(record))
	return key{id: record.ID, secret: secret}, err
}

func (r *Ring) latest(ctx context.Context, owner string, purpose Purpose, generate func() ([]byte, error)) (key, error) {
	read := func() (*database.WrappedKey, error) { return r.store.LatestWrappedKey(ctx, owner, string(purpose)) }
	k, err := r.find(ctx, read)
	for tries := 0; errors.Is(err, database.ErrNotFound) && tries < 5; tries++ {
		if err = r.create(ctx, owner, purpose, generate); err == nil || errors.Is(err, database.ErrExists) || errors.Is(err, database.ErrStale) {
			k, err = r.find(ctx, read)
		}
	}
	return k, err
}

func (r *Ring) create(ctx context.Context, owner string, purpose Purpose, generate func() ([]byte, error)) error {
	secret, err := generate()
	above := r.master
	if err == nil && owner != "" && purpose != teamKey {
		above, err = r.latest(ctx, owner, teamKey, NewSecret)
	}
	if err != nil {
		return err
	}
	record := &database.WrappedKey{ID: ids.New(ids.DataKey), Owner: owner, Purpose: string(purpose), Version: 1}
	if record.Ciphertext, err = above.seal(secret, labelOf(record)); err != nil {
		return err
	}
	return r.store.InsertWrappedKey(ctx, record, above.id)
}
