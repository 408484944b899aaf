package chunk

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// ID is a keyed hash of a chunk's content. It reveals nothing about the content to anyone who lacks the key.
type ID [sha256.Size]byte

// maxChunkSize bounds a decompressed chunk. Only the tree page that lists a huge file's pieces comes near it.
const maxChunkSize = 512 << 20

// The first byte of a chunk's plaintext says how the content after it is encoded.
const (
	encodingRaw  byte = 0
	encodingZstd byte = 1
)

// Creating the encoder and the decoder fails only if their options are invalid.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(512<<10),
		)
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxChunkSize), zstd.WithDecoderConcurrency(0))
		return d
	})
)

// Salt is a secret that is derived from a Key, for hashes that stay in memory and must mean nothing without the key.
type Salt [16]byte

// Key names and encrypts chunks. Identical content is deduplicated only among the chunks of one key.
type Key struct {
	// ID identifies the data key that this key is derived from.
	ID   string
	Team string

	namingKey []byte
	aead      cipher.AEAD
	salt      Salt
}

// NewKey derives a Key from the secret of a data key.
func NewKey(id, team string, secret []byte) (*Key, error) {
	derived, err := hkdf.Key(sha256.New, secret, nil, "paddock chunks 1", 80)
	if err != nil {
		return nil, fmt.Errorf("derive the chunk keys: %w", err)
	}
	namingKey, encryptionKey := derived[:32], derived[32:64]

	block, err := aes.NewCipher(encryptionKey)
	if err != nil {
		return nil, fmt.Errorf("set up AES: %w", err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, fmt.Errorf("set up GCM: %w", err)
	}
	return &Key{ID: id, Team: team, namingKey: namingKey, aead: aead, salt: Salt(derived[64:])}, nil
}

func (k *Key) chunkID(content []byte) ID {
	var id ID
	mac := hmac.New(sha256.New, k.namingKey)
	mac.Write(content)
	mac.Sum(id[:0])
	return id
}

// encrypt returns a chunk in its stored form. It compresses the content first, if that makes it smaller.
func (k *Key) encrypt(id ID, content []byte) []byte {
	// The spare capacity lets the chunk be encrypted in place.
	plaintext := append(make([]byte, 0, len(content)+128), encodingZstd)
	plaintext = encoder().EncodeAll(content, plaintext)
	if len(plaintext) > len(content) {
		plaintext = append(plaintext[:0], encodingRaw)
		plaintext = append(plaintext, content...)
	}
	return k.aead.Seal(plaintext[:0], nil, plaintext, id[:]) //nolint:gosec // this AEAD generates its own nonce
}

// decrypt returns the content of a stored chunk. It does not modify encrypted, which may be cached.
func (k *Key) decrypt(id ID, encrypted []byte) ([]byte, error) {
	plaintext, err := k.aead.Open(nil, nil, encrypted, id[:])
	if err != nil {
		return nil, errors.New("its checksum does not match")
	}

	switch {
	case len(plaintext) > 0 && plaintext[0] == encodingRaw:
		return plaintext[1:], nil
	case len(plaintext) > 0 && plaintext[0] == encodingZstd:
		content, err := decoder().DecodeAll(plaintext[1:], nil)
		if err != nil {
			return nil, fmt.Errorf("decompress it: %w", err)
		}
		return content, nil
	default:
		return nil, errors.New("it was written by a later release")
	}
}

// verify reports whether a stored chunk decrypts to content that has its ID.
func (k *Key) verify(id ID, encrypted []byte) bool {
	content, err := k.decrypt(id, encrypted)
	return err == nil && k.chunkID(content) == id
}
