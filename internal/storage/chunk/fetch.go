package chunk

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/storage/blob"
)

// A run is a series of chunks that lie close together in one pack, and are fetched with one request.
const (
	maxRunChunks = 256
	maxRunGap    = 64 << 10
	// Every reader may hold ownRuns of up to smallRun bytes. Larger and further runs come out of sharedReadAhead,
	// which all readers share. So readers that stall hold little memory, and can never stop another reader.
	ownRuns         = 2
	smallRun        = 512 << 10
	maxRuns         = 7
	largeRun        = 4 << 20
	sharedReadAhead = 32 << 20
)

// sealedChunk is a chunk as it is stored, still compressed and encrypted.
type sealedChunk struct {
	id     ID
	pack   string
	sealed []byte
	// fresh says that it came from the bucket and not from the cache.
	fresh bool
}

// run is being fetched until done closes.
type run struct {
	ids []ID
	// borrowed is its part of sharedReadAhead.
	borrowed int64

	done   chan struct{}
	chunks []sealedChunk
	err    error
}

// planRun returns the next run for a reader that holds some already, or nil if the reader must use those first.
func (r *Reader) planRun(ids []ID, held int) *run {
	if held >= maxRuns {
		return nil
	}
	large, size := r.nextRun(ids, largeRun)
	if r.store.readAhead.Add(size) <= sharedReadAhead {
		return &run{ids: large, borrowed: size, done: make(chan struct{})}
	}
	r.store.readAhead.Add(-size)
	if held >= ownRuns {
		return nil
	}
	small, _ := r.nextRun(ids, smallRun)
	return &run{ids: small, done: make(chan struct{})}
}

// nextRun returns the first of ids and those that follow it within limit bytes of its pack, and their span.
func (r *Reader) nextRun(ids []ID, limit int64) (run []ID, span int64) {
	places := *r.places.Load()
	first := places[ids[0]]
	low := int64(first.offset)
	high := int64(first.offset + first.length)
	for i, id := range ids {
		at := places[id]
		start := int64(at.offset)
		end := int64(at.offset + at.length)
		near := at.pack == first.pack && start <= high+maxRunGap && end >= low-maxRunGap
		if i > 0 && (i == maxRunChunks || !near || max(high, end)-min(low, start) > limit) {
			return ids[:i], high - low
		}
		low = min(low, start)
		high = max(high, end)
	}
	return ids, high - low
}

// fetch follows chunks that compaction has moved meanwhile.
func (r *Reader) fetch(ctx context.Context, ids []ID, cached bool) (chunks []sealedChunk, err error) {
	for len(ids) > 0 {
		part, _ := r.nextRun(ids, largeRun)
		pack := (*r.places.Load())[part[0]].pack
		more, err := r.read(ctx, part, cached)
		if errors.Is(err, blob.ErrNotFound) {
			if err := r.store.present(ctx); err != nil {
				return nil, err
			}
			if err := r.reload(ctx); err != nil {
				return nil, err
			}
			switch now := (*r.places.Load())[part[0]].pack; {
			case now == nil:
				return nil, DamagedError("the chunk %x is in no pack, as when the snapshot has just been deleted", part[0][:8])
			case pack != nil && now.ID == pack.ID:
				return nil, DamagedError("the pack %s is missing or cut short", objectName(pack.ID))
			}
			continue
		} else if err != nil {
			return nil, WrapStorageError(ctx, err)
		}
		chunks = append(chunks, more...)
		ids = ids[len(more):]
	}
	return chunks, nil
}

// read returns at least the first of a run, unless it fails.
func (r *Reader) read(ctx context.Context, ids []ID, cached bool) (chunks []sealedChunk, err error) {
	places := *r.places.Load()
	pack := places[ids[0]].pack
	if pack == nil {
		return nil, blob.ErrNotFound
	}
	low := ^uint32(0)
	high := uint32(0)
	for i, id := range ids {
		at := places[id]
		if at.pack != pack { // another run has reloaded the index
			ids = ids[:i]
			break
		}
		low = min(low, at.offset)
		high = max(high, at.offset+at.length)
	}
	var span []byte
	for _, id := range ids {
		c := sealedChunk{id: id, pack: pack.ID}
		if cached {
			c.sealed = r.recent.get(id)
		}
		c.fresh = c.sealed == nil
		if c.fresh && span == nil {
			span = make([]byte, high-low)
			if err := r.store.Bucket.Read(ctx, objectName(pack.ID), int64(low), span); err != nil {
				return nil, err
			}
		}
		if c.fresh {
			at := places[id]
			c.sealed = span[at.offset-low:][:at.length]
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}
