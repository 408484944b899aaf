package artifacts

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// An item is stored as a compressed directory stream that is split into pieces, and an index of those pieces. The index
// is written last, so an item either is complete or does not exist.
const (
	formatVersion = 1
	pieceSize     = 8 << 20
	indexDir      = "shelf/index"
	pieceDir      = "shelf/pieces"
)

type index struct {
	Version int `json:"version"`
	// Attempt is a random string that separates the pieces of two hosts that upload the same item at once.
	Attempt string `json:"try"`
	// Sizes has the encrypted size of each piece.
	Sizes []int `json:"sizes"`
}

func indexObject(item string) string { return indexDir + "/" + item }

func (i *index) pieceObject(item string, number int) string {
	return fmt.Sprintf("%s/%s/%s-%d", pieceDir, item, i.Attempt, number)
}

func (c *Cache) upload(ctx context.Context, path string) error {
	return relay.Pipe(
		func(w io.Writer) error { return compress(w, path) },
		func(r io.Reader) error { return c.writeItem(ctx, itemName(path), r) },
	)
}

func compress(w io.Writer, path string) error {
	encoder, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
	if err != nil {
		return fmt.Errorf("set up compression: %w", err)
	}
	if err := dirstream.Send(encoder, path, nil); err != nil {
		_ = encoder.Close()
		return err
	}
	if err := encoder.Close(); err != nil {
		return fmt.Errorf("compress %s: %w", path, err)
	}
	return nil
}

// writeItem stores a stream as pieces, and then writes their index.
func (c *Cache) writeItem(ctx context.Context, item string, stream io.Reader) error {
	idx := &index{Version: formatVersion, Attempt: strings.ToLower(rand.Text())}
	var piece bytes.Buffer
	for {
		piece.Reset()
		if _, err := piece.ReadFrom(io.LimitReader(stream, pieceSize)); err != nil {
			return fmt.Errorf("read the artifact %s: %w", item, err)
		}
		size, err := c.writeObject(ctx, idx.pieceObject(item, len(idx.Sizes)), piece.Bytes())
		if err != nil {
			return err
		}
		idx.Sizes = append(idx.Sizes, size)
		if piece.Len() < pieceSize {
			break
		}
	}

	encoded, err := json.Marshal(idx)
	if err != nil {
		return fmt.Errorf("encode the index of the artifact %s: %w", item, err)
	}
	size, err := c.writeObject(ctx, indexObject(item), encoded)
	if err != nil {
		return err
	}
	c.indexSizes.Store(item, size)
	return nil
}

// writeObject encrypts and stores an object, and returns its stored size. The object's name is authenticated with it,
// so that one object cannot be substituted for another.
func (c *Cache) writeObject(ctx context.Context, object string, plaintext []byte) (int, error) {
	nonce := make([]byte, c.aead.NonceSize())
	_, _ = rand.Read(nonce) // never fails
	encrypted := c.aead.Seal(nonce, nonce, plaintext, []byte(object))
	if err := c.bucket.Put(ctx, object, encrypted); err != nil {
		return 0, chunk.WrapStorageError(ctx, err)
	}
	return len(encrypted), nil
}

func (c *Cache) download(ctx context.Context, path string) error {
	item := itemName(path)
	idx, err := c.readIndex(ctx, item)
	if err != nil {
		return err
	}
	return dirstream.Publish(path, func(staged string) error {
		return relay.Pipe(
			func(w io.Writer) error { return c.copyPieces(ctx, w, item, idx) },
			func(r io.Reader) error { return extract(r, staged) },
		)
	})
}

func extract(r io.Reader, path string) error {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return fmt.Errorf("set up decompression: %w", err)
	}
	defer decoder.Close()
	return dirstream.Receive(decoder, path, math.MaxInt64)
}

// readIndex fails with fs.ErrNotExist if the bucket does not have the item.
func (c *Cache) readIndex(ctx context.Context, item string) (*index, error) {
	if err := c.Refresh(ctx); err != nil {
		return nil, err
	}
	value, _ := c.indexSizes.Load(item)
	size, found := value.(int)
	if !found {
		return nil, fs.ErrNotExist
	}

	encoded, err := c.readObject(ctx, indexObject(item), size)
	if err != nil {
		return nil, err
	}
	var idx index
	if err := json.Unmarshal(encoded, &idx); err != nil {
		return nil, fmt.Errorf("decode the index of the artifact %s: %w", item, err)
	}
	if idx.Version > formatVersion {
		return nil, fmt.Errorf("the artifact %s has format version %d, but this release reads only version %d",
			item, idx.Version, formatVersion)
	}
	return &idx, nil
}

func (c *Cache) copyPieces(ctx context.Context, w io.Writer, item string, idx *index) error {
	for number, size := range idx.Sizes {
		piece, err := c.readObject(ctx, idx.pieceObject(item, number), size)
		if err != nil {
			return err
		}
		if _, err := w.Write(piece); err != nil {
			return fmt.Errorf("extract the artifact %s: %w", item, err)
		}
	}
	return nil
}

// readObject fetches and decrypts an object whose stored size is known.
func (c *Cache) readObject(ctx context.Context, object string, size int) ([]byte, error) {
	nonceSize := c.aead.NonceSize()
	encrypted := make([]byte, max(size, nonceSize))
	if err := c.bucket.Read(ctx, object, 0, encrypted); err != nil {
		return nil, chunk.WrapStorageError(ctx, err)
	}
	plaintext, err := c.aead.Open(nil, encrypted[:nonceSize], encrypted[nonceSize:], []byte(object))
	if err != nil {
		return nil, chunk.WrapStorageError(ctx, fmt.Errorf("the object %s is damaged", object))
	}
	return plaintext, nil
}
