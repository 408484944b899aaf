package chunk

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/sys/lru"
)

const (
	// decryptBatch is how many chunks a reader holds in plaintext at once. Chunks are decompressed only when they are
	// needed, because a chunk can grow to thousands of times its stored size.
	decryptBatch = 4
	// minParallelSize is the stored size below which decrypting a chunk is quicker than starting a goroutine.
	minParallelSize = 8 << 10
)

// Reader reads the chunks of one key. It is safe for concurrent use.
type Reader struct {
	store *Store
	key   *Key
	index atomic.Pointer[index]
	cache *chunkCache
}

// NewReader returns a Reader for all the chunks that have been committed so far.
func (s *Store) NewReader(ctx context.Context, key *Key) (*Reader, error) {
	return s.newReader(ctx, key, s.caches().chunks)
}

// NewUncachedReader is like NewReader, but bypasses the store's cache. An integrity check needs that, since it must see
// what the bucket really has.
func (s *Store) NewUncachedReader(ctx context.Context, key *Key) (*Reader, error) {
	return s.newReader(ctx, key, lru.New[ID, []byte](chunkCacheSize))
}

func (s *Store) newReader(ctx context.Context, key *Key, cache *chunkCache) (*Reader, error) {
	r := &Reader{store: s, key: key, cache: cache}
	if err := r.reloadIndex(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// Salt returns the salt of the reader's key.
func (r *Reader) Salt() Salt { return r.key.salt }

func (r *Reader) reloadIndex(ctx context.Context) error {
	loaded, err := r.store.loadIndex(ctx, r.key.ID)
	if err != nil {
		return err
	}
	r.index.Store(loaded)
	return nil
}

// Each calls fn with the content of each chunk, in order. A chunk is authenticated first, so fn never sees damaged
// data.
func (r *Reader) Each(ctx context.Context, ids []ID, fn func([]byte) error) error {
	return r.each(ctx, ids, false, fn)
}

// EachCached is like Each, but caches the chunks in memory. Use it for small chunks that are read repeatedly.
func (r *Reader) EachCached(ctx context.Context, ids []ID, fn func([]byte) error) error {
	return r.each(ctx, ids, true, fn)
}

func (r *Reader) each(ctx context.Context, ids []ID, useCache bool, fn func([]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var queue []*run
	defer func() {
		for _, abandoned := range queue {
			r.store.readAhead.Add(-abandoned.charged)
		}
	}()

	for len(ids) > 0 || len(queue) > 0 {
		// Start as many fetches as the read-ahead limits allow.
		for len(ids) > 0 {
			next := r.planRun(ids, len(queue))
			if next == nil {
				break
			}
			ids = ids[len(next.ids):]
			queue = append(queue, next)
			go func() {
				defer close(next.done)
				next.chunks, next.err = r.fetch(ctx, next.ids, useCache)
			}()
		}

		if err := r.deliverRun(ctx, queue[0], useCache, fn); err != nil {
			return err
		}
		r.store.readAhead.Add(-queue[0].charged)
		queue = slices.Delete(queue, 0, 1)
	}
	return nil
}

// deliverRun waits until a run has been fetched, and calls fn with each of its chunks.
func (r *Reader) deliverRun(ctx context.Context, run *run, useCache bool, fn func([]byte) error) error {
	<-run.done
	if run.err != nil || ctx.Err() != nil {
		return errors.Join(run.err, context.Cause(ctx))
	}
	for batch := range slices.Chunk(run.chunks, decryptBatch) {
		if err := r.deliverBatch(batch, useCache, fn); err != nil {
			return err
		}
	}
	return nil
}

// deliverBatch decrypts up to decryptBatch chunks in parallel, and calls fn with each in order.
func (r *Reader) deliverBatch(batch []storedChunk, useCache bool, fn func([]byte) error) error {
	var contents [decryptBatch][]byte
	var errs [decryptBatch]error
	var decrypting sync.WaitGroup
	for i, chunk := range batch {
		decrypt := func() { contents[i], errs[i] = r.key.decrypt(chunk.id, chunk.encrypted) }
		if len(chunk.encrypted) < minParallelSize || i == len(batch)-1 {
			decrypt()
		} else {
			decrypting.Go(decrypt)
		}
	}
	decrypting.Wait()

	for i, chunk := range batch {
		if errs[i] != nil {
			return DamagedError("cannot read the chunk %x in the pack %s: %v", chunk.id[:8], objectName(chunk.packID), errs[i])
		}
		if useCache && !chunk.fromCache {
			r.addToCache(chunk.id, chunk.encrypted)
		}
		if err := fn(contents[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) addToCache(id ID, encrypted []byte) {
	// Without the copy, the cache would keep a much larger buffer alive.
	r.cache.Put(id, bytes.Clone(encrypted), cacheOverhead+len(encrypted))
}
