// Package keyring seals what must not be readable from the database alone.
//
// The master key, which is a file, seals each team's key. A team's key seals its
// data keys, one for each purpose, and those seal the data. Everything sealed
// names its key, so a key can be replaced without rewriting what it has sealed.
package keyring

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/store"
)

// Purpose is what a data key seals.
type Purpose string

// The purposes.
const (
	Secrets      Purpose = "secrets"
	AuditContent Purpose = "audit content"
	teamKey      Purpose = "team"
	// proof shows whether a master key is the database's.
	proof Purpose = "proof"
)

// Sealed bytes are the format's version, the ID of the key and a NUL, a nonce,
// and XChaCha20-Poly1305. The master key's ID is empty.
const formatVersion = 1

// Store is what a ring needs of the database.
type Store interface {
	InsertSealer(ctx context.Context, k *store.Sealer) error
	Sealer(ctx context.Context, id string) (*store.Sealer, error)
	LatestSealer(ctx context.Context, owner, purpose string) (*store.Sealer, error)
}

// Ring seals and opens. It keeps no key but the master, so one that is deleted is gone at once.
type Ring struct {
	store  Store
	master key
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

// Seal encrypts a team's data. Open must be given the same label, so that one record's bytes cannot pass for another's.
func (r *Ring) Seal(ctx context.Context, team string, purpose Purpose, plain []byte, label string) ([]byte, error) {
	k, err := r.latest(ctx, team, purpose, NewSecret)
	if err != nil {
		return nil, err
	}
	return k.seal(plain, label)
}

// Open decrypts. It fails with store.ErrNotFound if the key has been deleted.
func (r *Ring) Open(ctx context.Context, sealed []byte, label string) ([]byte, error) {
	rest, known := bytes.CutPrefix(sealed, []byte{formatVersion})
	id, rest, _ := bytes.Cut(rest, []byte{0})
	if !known || len(rest) < chacha20poly1305.NonceSizeX {
		return nil, errors.New("the sealed data is damaged, or from a later release")
	}
	k := r.master
	if len(id) > 0 {
		record, err := r.store.Sealer(ctx, string(id))
		if err == nil {
			k, err = r.unwrap(ctx, record)
		}
		if err != nil {
			return nil, err
		}
	}
	aead, err := chacha20poly1305.NewX(k.secret)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, rest[:aead.NonceSize()], rest[aead.NonceSize():], []byte(label))
}

// Keep returns one of the server's own secrets, which generate makes the first time.
func (r *Ring) Keep(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	k, err := r.latest(ctx, "", Purpose(name), generate)
	return k.secret, err
}

func labelOf(k *store.Sealer) string { return k.ID + " " + k.Owner + " " + k.Purpose }

func (r *Ring) unwrap(ctx context.Context, record *store.Sealer) (key, error) {
	secret, err := r.Open(ctx, record.Sealed, labelOf(record))
	return key{id: record.ID, secret: secret}, err
}

func (r *Ring) latest(ctx context.Context, owner string, purpose Purpose, generate func() ([]byte, error)) (key, error) {
	for {
		record, err := r.store.LatestSealer(ctx, owner, string(purpose))
		if err == nil {
			return r.unwrap(ctx, record)
		}
		if errors.Is(err, store.ErrNotFound) {
			err = r.create(ctx, owner, purpose, generate)
		}
		if err != nil && !errors.Is(err, store.ErrExists) {
			return key{}, err
		}
	}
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
	record := &store.Sealer{ID: ident.New(ident.Sealer), Owner: owner, Purpose: string(purpose), Version: 1}
	if record.Sealed, err = above.seal(secret, labelOf(record)); err != nil {
		return err
	}
	return r.store.InsertSealer(ctx, record)
}
