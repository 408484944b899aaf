package chunk

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/blob"
)

const (
	// A run is up to maxRun chunks of one pack that are fetched at once, with gaps of up to maxGap.
	maxRun, maxGap = 32, 64 << 10
	// ahead is how many runs are fetched beyond the one that is being used.
	ahead = 6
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
		r.places.Store(&places)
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

type fetched struct {
	contents [][]byte
	err      error
}

func (r *Reader) each(ctx context.Context, ids []ID, cached bool, fn func([]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var queue []chan fetched
	for len(ids) > 0 || len(queue) > 0 {
		for len(ids) > 0 && len(queue) <= ahead {
			run, result := r.nextRun(ids), make(chan fetched, 1)
			ids, queue = ids[len(run):], append(queue, result)
			go func() {
				contents, err := r.fetch(ctx, run, cached)
				result <- fetched{contents, err}
			}()
		}
		result := <-queue[0]
		if queue = queue[1:]; result.err != nil || ctx.Err() != nil {
			return errors.Join(result.err, context.Cause(ctx))
		}
		for _, content := range result.contents {
			if err := fn(content); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Reader) nextRun(ids []ID) []ID {
	places := *r.places.Load()
	first := places[ids[0]]
	low, high := int64(first.offset), int64(first.offset+first.length)
	for i, id := range ids {
		at := places[id]
		if i == maxRun || at.pack != first.pack || int64(at.offset) > high+maxGap || int64(at.offset+at.length) < low-maxGap {
			return ids[:i]
		}
		low, high = min(low, int64(at.offset)), max(high, int64(at.offset+at.length))
	}
	return ids
}

// fetch follows chunks that compaction has moved meanwhile.
func (r *Reader) fetch(ctx context.Context, run []ID, cached bool) (contents [][]byte, err error) {
	for len(run) > 0 {
		part := r.nextRun(run)
		pack := (*r.places.Load())[part[0]].pack
		more, err := r.read(ctx, part, cached)
		if errors.Is(err, blob.ErrNotFound) {
			if err := cmp.Or(r.store.present(ctx), r.reload(ctx)); err != nil {
				return nil, err
			}
			switch now := (*r.places.Load())[part[0]].pack; {
			case now == nil:
				return nil, Damage("the chunk %x is in no pack, as when the snapshot has just been deleted", part[0][:8])
			case pack != nil && now.ID == pack.ID:
				return nil, Damage("the pack %s is missing or cut short", objectName(pack.ID))
			}
			continue
		} else if err != nil {
			return nil, Blame(ctx, err)
		}
		contents, run = append(contents, more...), run[len(more):]
	}
	return contents, nil
}

// read returns at least the first of a run, unless it fails.
func (r *Reader) read(ctx context.Context, run []ID, cached bool) (contents [][]byte, err error) {
	places := *r.places.Load()
	pack, low, high := places[run[0]].pack, ^uint32(0), uint32(0)
	if pack == nil {
		return nil, blob.ErrNotFound
	}
	for i, id := range run {
		at := places[id]
		if at.pack != pack { // another run has reloaded the index
			run = run[:i]
			break
		}
		low, high = min(low, at.offset), max(high, at.offset+at.length)
	}
	var span []byte
	for _, id := range run {
		var sealed []byte
		if cached {
			sealed = r.recent.get(id)
		}
		fresh := sealed == nil
		if fresh && span == nil {
			span = make([]byte, high-low)
			if err := r.store.Bucket.Read(ctx, objectName(pack.ID), int64(low), span); err != nil {
				return nil, err
			}
		}
		if at := places[id]; fresh {
			sealed = span[at.offset-low:][:at.length]
		}
		content, err := r.key.open(id, sealed)
		if err != nil {
			return nil, Damage("the chunk %x in the pack %s %v", id[:8], objectName(pack.ID), err)
		}
		if contents = append(contents, content); cached && fresh {
			r.recent.put(id, bytes.Clone(sealed))
		}
	}
	return contents, nil
}
