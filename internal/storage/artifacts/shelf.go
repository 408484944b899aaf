// Package artifacts keeps in a bucket what one host has in its cache: built-in templates, and the runtimes that
// checkpoints need. They are no team's, and are sealed only so that whoever can write the bucket cannot run code.
package artifacts

import (
	"bytes"
	"cmp"
	"context"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/sync/singleflight"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

const (
	formatVersion = 1
	pieceSize     = 8 << 20
	// An item is pieces of a compressed stream, and an index, which is written last.
	indexes, pieces = "shelf/index", "shelf/pieces"
)

type index struct {
	Version int `json:"version"`
	// Try keeps apart the pieces of two hosts that put one item at once.
	Try   string `json:"try"`
	Sizes []int  `json:"sizes"`
}

// Cache holds items by the last step of their path in a cache, which names their content.
type Cache struct {
	bucket blob.Bucket
	sealer cipher.AEAD

	// there has the size of the index of each item that is known to be there.
	there  sync.Map
	moving singleflight.Group
}

// New takes a key of 32 bytes.
func New(bucket blob.Bucket, key []byte) (*Cache, error) {
	sealer, err := chacha20poly1305.NewX(key)
	return &Cache{bucket: bucket, sealer: sealer}, err
}

var plainly = strings.NewReplacer(".", "_", "+", "_")

func nameOf(cached string) string { return plainly.Replace(filepath.Base(cached)) }

// Refresh learns what other hosts have put.
func (s *Cache) Refresh(ctx context.Context) error {
	sizes, err := s.bucket.List(ctx, indexes)
	for object, size := range sizes {
		s.there.Store(filepath.Base(object), int(size))
	}
	return chunk.WrapStorageError(ctx, err)
}

// Has reports whether an item is known to be there.
func (s *Cache) Has(cached string) bool {
	_, known := s.there.Load(nameOf(cached))
	return known
}

func (s *Cache) look(ctx context.Context, cached string) (there bool, err error) {
	if !s.Has(cached) {
		err = s.Refresh(ctx)
	}
	return s.Has(cached), err
}

func (s *Cache) write(ctx context.Context, object string, plain []byte) (int, error) {
	nonce := make([]byte, s.sealer.NonceSize())
	_, _ = rand.Read(nonce) // it never fails
	sealed := s.sealer.Seal(nonce, nonce, plain, []byte(object))
	return len(sealed), chunk.WrapStorageError(ctx, s.bucket.Put(ctx, object, sealed))
}

func (s *Cache) read(ctx context.Context, object string, size int) ([]byte, error) {
	sealed := make([]byte, max(size, s.sealer.NonceSize()))
	if err := s.bucket.Read(ctx, object, 0, sealed); err != nil {
		return nil, chunk.WrapStorageError(ctx, err)
	}
	plain, err := s.sealer.Open(nil, sealed[:s.sealer.NonceSize()], sealed[s.sealer.NonceSize():], []byte(object))
	if err != nil {
		return nil, chunk.WrapStorageError(ctx, fmt.Errorf("its object %s is damaged", object))
	}
	return plain, nil
}

// once lets callers share a move, which goes on if they do not wait.
func (s *Cache) once(ctx context.Context, key string, move func(context.Context) error) error {
	select {
	case result := <-s.moving.DoChan(key, func() (any, error) { return nil, move(context.WithoutCancel(ctx)) }):
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Put stores a file or a folder, unless it is there. It fails with fs.ErrNotExist if it is in neither place.
func (s *Cache) Put(ctx context.Context, cached string) error {
	if _, err := os.Stat(cached); s.Has(cached) {
		return nil
	} else if err != nil {
		return err
	}
	return s.once(ctx, "put "+cached, func(ctx context.Context) error {
		if there, err := s.look(ctx, cached); there || err != nil {
			return err
		}
		return relay.Pipe(func(w io.Writer) error {
			packed, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false)) // only bad options fail
			return cmp.Or(dirstream.Send(packed, cached, nil), packed.Close())
		}, func(r io.Reader) error { return s.upload(ctx, nameOf(cached), r) })
	})
}

func (i index) piece(name string, n int) string {
	return fmt.Sprintf("%s/%s/%s-%d", pieces, name, i.Try, n)
}

func (s *Cache) upload(ctx context.Context, name string, r io.Reader) error {
	i := index{Version: formatVersion, Try: strings.ToLower(rand.Text())}
	for piece := (&bytes.Buffer{}); len(i.Sizes) == 0 || piece.Len() == pieceSize; {
		piece.Reset()
		if _, err := piece.ReadFrom(io.LimitReader(r, pieceSize)); err != nil {
			return err
		}
		size, err := s.write(ctx, i.piece(name, len(i.Sizes)), piece.Bytes())
		i.Sizes = append(i.Sizes, size)
		if err != nil {
			return err
		}
	}
	content, _ := json.Marshal(i) //nolint:errchkjson // plain values
	size, err := s.write(ctx, indexes+"/"+name, content)
	if err == nil {
		s.there.Store(name, size)
	}
	return err
}

// Get makes an item appear whole in a cache, unless it is there. It fails with fs.ErrNotExist if it is in neither place.
func (s *Cache) Get(ctx context.Context, cached string) error {
	return s.once(ctx, "get "+cached, func(ctx context.Context) error {
		if _, err := os.Stat(cached); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		i, err := s.index(ctx, nameOf(cached))
		if err != nil {
			return err
		}
		return dirstream.Publish(cached, func(staged string) error {
			return relay.Pipe(func(w io.Writer) error { return s.download(ctx, nameOf(cached), i, w) }, func(r io.Reader) error {
				plain, _ := zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // only bad options fail
				defer plain.Close()
				return dirstream.Receive(plain, staged, math.MaxInt64)
			})
		})
	})
}

func (s *Cache) index(ctx context.Context, name string) (i index, err error) {
	if err := s.Refresh(ctx); err != nil {
		return i, err
	}
	size, there := s.there.Load(name)
	if !there {
		return i, fs.ErrNotExist
	}
	content, err := s.read(ctx, indexes+"/"+name, size.(int)) //nolint:errcheck // the map holds nothing else
	if err == nil {
		err = json.Unmarshal(content, &i)
	}
	if err == nil && i.Version > formatVersion {
		err = fmt.Errorf("%s is stored in format %d, and this release reads %d", name, i.Version, formatVersion)
	}
	return i, err
}

func (s *Cache) download(ctx context.Context, name string, i index, w io.Writer) error {
	for n, size := range i.Sizes {
		piece, err := s.read(ctx, i.piece(name, n), size)
		if err == nil {
			_, err = w.Write(piece)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
