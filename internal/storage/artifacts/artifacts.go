// Package artifacts shares built-in templates, and the runtimes that checkpoints need, between the hosts of a cluster.
// One host uploads an item from its cache directory to the bucket, and the others download it. It runs in the server.
//
// Artifacts belong to no team and are not secret. They are encrypted only to authenticate them, so that write access to
// the bucket is not enough to run code on a host. docs/storage-format.md describes the format.
package artifacts

import (
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/sync/singleflight"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
)

// Cache is the artifact cache in a bucket. Its methods take the path of a file or directory in the local cache
// directory. The last element of that path must identify the content, because it alone names the item in the bucket.
type Cache struct {
	bucket blob.Bucket
	aead   cipher.AEAD

	// indexSizes maps the name of each item that is known to be in the bucket to the size of its index, as an int.
	indexSizes sync.Map
	transfers  singleflight.Group
}

// New returns the artifact cache in a bucket. The key must be 32 bytes long.
func New(bucket blob.Bucket, key []byte) (*Cache, error) {
	aead, err := chacha20poly1305.NewX(key)
	if err != nil {
		return nil, fmt.Errorf("set up the artifact cache's cipher: %w", err)
	}
	return &Cache{bucket: bucket, aead: aead}, nil
}

// nameReplacer removes the characters of version numbers that are not safe in an object's name.
var nameReplacer = strings.NewReplacer(".", "_", "+", "_")

func itemName(path string) string { return nameReplacer.Replace(filepath.Base(path)) }

// Refresh lists the bucket, to find the items that other hosts have uploaded.
func (c *Cache) Refresh(ctx context.Context) error {
	sizes, err := c.bucket.List(ctx, indexDir)
	if err != nil {
		return chunk.WrapStorageError(ctx, err)
	}
	for object, size := range sizes {
		c.indexSizes.Store(filepath.Base(object), int(size))
	}
	return nil
}

// Has reports whether an item is known to be in the bucket. It makes no request.
func (c *Cache) Has(path string) bool {
	_, known := c.indexSizes.Load(itemName(path))
	return known
}

// Put uploads a file or directory, unless the bucket already has it. It fails with fs.ErrNotExist if the item is
// neither at the path nor known to be in the bucket.
func (c *Cache) Put(ctx context.Context, path string) error {
	_, err := os.Stat(path)
	if c.Has(path) {
		return nil
	}
	if err != nil {
		return err
	}
	return c.shareTransfer(ctx, "put "+path, func(ctx context.Context) error { return c.uploadIfMissing(ctx, path) })
}

func (c *Cache) uploadIfMissing(ctx context.Context, path string) error {
	if c.Has(path) {
		return nil
	}
	if err := c.Refresh(ctx); err != nil {
		return err
	}
	if c.Has(path) {
		return nil
	}
	return c.upload(ctx, path)
}

// Get downloads an item to a path, unless the path already exists. The item appears atomically. Get fails with
// fs.ErrNotExist if the item is in neither place.
func (c *Cache) Get(ctx context.Context, path string) error {
	return c.shareTransfer(ctx, "get "+path, func(ctx context.Context) error {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return c.download(ctx, path)
	})
}

// shareTransfer runs one transfer for all concurrent callers with the same key. The transfer continues even if they
// all stop waiting.
func (c *Cache) shareTransfer(ctx context.Context, key string, transfer func(context.Context) error) error {
	done := c.transfers.DoChan(key, func() (any, error) { return nil, transfer(context.WithoutCancel(ctx)) })
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
