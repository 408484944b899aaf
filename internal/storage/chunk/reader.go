package chunk

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// openAtOnce is how many chunks a reader has in plain text. They are decompressed only when they are needed,
	// because a chunk may then be thousands of times its stored size.
	openAtOnce = 4
	// A chunk below parallelSize is opened in less time than a goroutine takes to start.
	parallelSize = 8 << 10
)

// Reader reads the chunks of one key.
type Reader struct {
	store  *Store
	key    *Key
	places atomic.Pointer[index]
	recent *cache
}

// NewReader sees all that has been committed so far.
func (s *Store) NewReader(ctx context.Context, key *Key) (*Reader, error) {
	r := &Reader{store: s, key: key, recent: &s.recent}
	return r, r.reload(ctx)
}

// NewUncachedReader is NewReader for a check, which must read what the bucket has now.
func (s *Store) NewUncachedReader(ctx context.Context, key *Key) (*Reader, error) {
	r := &Reader{store: s, key: key, recent: &cache{}}
	return r, r.reload(ctx)
}

func (r *Reader) reload(ctx context.Context) error {
	places, err := r.store.load(ctx, r.key.ID)
	if err == nil {
		r.places.Store(places)
	}
	return err
}

// Each calls fn with the content of each chunk, in order. What fn gets is what was stored, or it is not called.
func (r *Reader) Each(ctx context.Context, ids []ID, fn func([]byte) error) error {
	return r.each(ctx, ids, false, fn)
}

// EachCached is Each for small chunks that are read again and again.
func (r *Reader) EachCached(ctx context.Context, ids []ID, fn func([]byte) error) error {
	return r.each(ctx, ids, true, fn)
}

func (r *Reader) each(ctx context.Context, ids []ID, cached bool, fn func([]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var queue []*run
	defer func() {
		for _, unused := range queue {
			r.store.readAhead.Add(-unused.borrowed)
		}
	}()
	for len(ids) > 0 || len(queue) > 0 {
		for len(ids) > 0 {
			next := r.planRun(ids, len(queue))
			if next == nil {
				break
			}
			ids = ids[len(next.ids):]
			queue = append(queue, next)
			go func() {
				defer close(next.done)
				next.chunks, next.err = r.fetch(ctx, next.ids, cached)
			}()
		}
		first := queue[0]
		<-first.done
		if first.err != nil || ctx.Err() != nil {
			return errors.Join(first.err, context.Cause(ctx))
		}
		for batch := range slices.Chunk(first.chunks, openAtOnce) {
			if err := r.deliver(batch, cached, fn); err != nil {
				return err
			}
		}
		r.store.readAhead.Add(-first.borrowed)
		queue = slices.Delete(queue, 0, 1)
	}
	return nil
}

// deliver opens up to openAtOnce chunks side by side, and calls fn with each in order.
func (r *Reader) deliver(batch []sealedChunk, cached bool, fn func([]byte) error) error {
	var contents [openAtOnce][]byte
	var errs [openAtOnce]error
	var opening sync.WaitGroup
	for i, c := range batch {
		open := func() { contents[i], errs[i] = r.key.open(c.id, c.sealed) }
		if len(c.sealed) < parallelSize || i == len(batch)-1 {
			open()
		} else {
			opening.Go(open)
		}
	}
	opening.Wait()
	for i, c := range batch {
		if errs[i] != nil {
			return DamagedError("the chunk %x in the pack %s %v", c.id[:8], objectName(c.pack), errs[i])
		}
		if cached && c.fresh {
			r.recent.put(c.id, bytes.Clone(c.sealed))
		}
		if err := fn(contents[i]); err != nil {
			return err
		}
	}
	return nil
}
