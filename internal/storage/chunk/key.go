package chunk

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// ID names a chunk by its content, in a way that says nothing to anyone without the key.
type ID [sha256.Size]byte

// MaxSize bounds a chunk. Only the list of a huge file's pieces comes near it.
const MaxSize = 512 << 20

// The first byte of what is sealed.
const (
	raw byte = iota
	compressed
)

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(512<<10))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize), zstd.WithDecoderConcurrency(0))
		return d
	})
)

// Key names and seals chunks. Chunks are shared only under one key.
type Key struct {
	ID, Team string

	naming []byte
	aead   cipher.AEAD
}

// NewKey derives a key from a data key.
func NewKey(id, team string, secret []byte) (*Key, error) {
	keys, err := hkdf.Key(sha256.New, secret, nil, "paddock chunks 1", 64)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(keys[32:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Key{ID: id, Team: team, naming: keys[:32], aead: aead}, err
}

func (k *Key) name(content []byte) (id ID) {
	mac := hmac.New(sha256.New, k.naming)
	mac.Write(content)
	mac.Sum(id[:0])
	return id
}

func (k *Key) seal(id ID, content []byte) []byte {
	plain := encoder().EncodeAll(content, append(make([]byte, 0, len(content)+128), compressed))
	if len(plain) > len(content) {
		plain = append(append(plain[:0], raw), content...)
	}
	return k.aead.Seal(plain[:0], nil, plain, id[:]) //nolint:gosec // this AEAD makes its own nonce
}

// open leaves sealed as it is.
func (k *Key) open(id ID, sealed []byte) ([]byte, error) {
	plain, err := k.aead.Open(nil, nil, sealed, id[:])
	switch {
	case err != nil:
		return nil, errors.New("fails its checksum")
	case len(plain) > 0 && plain[0] == raw:
		return plain[1:], nil
	case len(plain) > 0 && plain[0] == compressed:
		return decoder().DecodeAll(plain[1:], nil)
	}
	return nil, errors.New("was written by a later release")
}
