package keyring

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"
)

// formatVersion is the first byte of a ciphertext. After it come the key's ID, a NUL, the nonce, and the output of
// XChaCha20-Poly1305.
const formatVersion = 1

// ErrDamaged says that the key was found, but does not decrypt the data.
var ErrDamaged = errors.New("the encrypted data is damaged, or was written by a later release")

// key is an unwrapped key. The master key's ID is empty.
type key struct {
	id     string
	secret []byte
}

// NewSecret returns a random key. It has the signature that ServerSecret asks for, and never fails.
func NewSecret() ([]byte, error) { return randomBytes(chacha20poly1305.KeySize), nil }

func randomBytes(size int) []byte {
	random := make([]byte, size)
	_, _ = rand.Read(random) // It never fails.
	return random
}

// keyIDOf returns the ID of the key that a ciphertext names.
func keyIDOf(ciphertext []byte) string {
	if len(ciphertext) == 0 {
		return ""
	}
	id, _, _ := bytes.Cut(ciphertext[1:], []byte{0})
	return string(id)
}

func (k key) header() []byte { return fmt.Appendf(nil, "%c%s\x00", formatVersion, k.id) }

func (k key) aead() (cipher.AEAD, error) {
	aead, err := chacha20poly1305.NewX(k.secret)
	if err != nil {
		return nil, fmt.Errorf("use the key %q: %w", k.id, err)
	}
	return aead, nil
}

func (k key) encrypt(plaintext []byte, label string) ([]byte, error) {
	aead, err := k.aead()
	if err != nil {
		return nil, err
	}
	nonce := randomBytes(aead.NonceSize())
	return aead.Seal(append(k.header(), nonce...), nonce, plaintext, []byte(label)), nil
}

func (k key) decrypt(ciphertext []byte, label string) ([]byte, error) {
	const nonceSize = chacha20poly1305.NonceSizeX
	body, ok := bytes.CutPrefix(ciphertext, k.header())
	if !ok || len(body) < nonceSize {
		return nil, ErrDamaged
	}

	aead, err := k.aead()
	if err != nil {
		return nil, err
	}
	plaintext, err := aead.Open(nil, body[:nonceSize], body[nonceSize:], []byte(label))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return plaintext, nil
}
