package chunk

import (
	"context"
	"errors"
	"math"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// A run is a series of chunks that lie close together in one pack, so that one request can fetch them all.
//
// A reader fetches several runs ahead of its caller. It can always have guaranteedRuns small runs. Any larger or
// further run is charged to a budget that all the store's readers share. As a result, readers whose callers have
// stalled hold a bounded amount of memory, and can never block another reader.
const (
	maxRunChunks = 256
	// maxRunGap is the most unwanted data that a run may have between two of its chunks.
	maxRunGap = 64 << 10

	smallRunSize    = 512 << 10
	largeRunSize    = 4 << 20
	guaranteedRuns  = 2
	maxRuns         = 7
	sharedReadAhead = 32 << 20
)

// storedChunk is a chunk that is still compressed and encrypted.
type storedChunk struct {
	id        ID
	packID    string
	encrypted []byte
	fromCache bool
}

type run struct {
	ids []ID
	// charged is the run's part of sharedReadAhead.
	charged int64

	// done is closed once chunks and err are set.
	done   chan struct{}
	chunks []storedChunk
	err    error
}

// planRun returns the run at the start of ids, for a reader that already has some runs queued. It returns nil if the
// reader must consume a queued run first.
func (r *Reader) planRun(ids []ID, queued int) *run {
	if queued >= maxRuns {
		return nil
	}

	large, size := r.nextRun(ids, largeRunSize)
	if r.store.readAhead.Add(size) <= sharedReadAhead {
		return &run{ids: large, charged: size, done: make(chan struct{})}
	}
	r.store.readAhead.Add(-size)

	if queued >= guaranteedRuns {
		return nil
	}
	small, _ := r.nextRun(ids, smallRunSize)
	return &run{ids: small, done: make(chan struct{})}
}

// nextRun returns the longest prefix of ids that forms a run of at most maxSize bytes, and that run's size. The prefix
// always includes the first ID, however large its chunk is.
func (r *Reader) nextRun(ids []ID, maxSize int64) (prefix []ID, size int64) {
	index := r.index.Load()
	first := index.find(ids[0])
	runStart, runEnd := int64(first.offset), int64(first.end())
	for i := 1; i < len(ids); i++ {
		loc := index.find(ids[i])
		start, end := int64(loc.offset), int64(loc.end())
		near := loc.pack == first.pack && start <= runEnd+maxRunGap && end >= runStart-maxRunGap
		if i == maxRunChunks || !near || max(runEnd, end)-min(runStart, start) > maxSize {
			return ids[:i], runEnd - runStart
		}
		runStart = min(runStart, start)
		runEnd = max(runEnd, end)
	}
	return ids, runEnd - runStart
}

// fetch returns chunks in order. It finds them even if compaction has moved them since the index was loaded.
func (r *Reader) fetch(ctx context.Context, ids []ID, useCache bool) ([]storedChunk, error) {
	var chunks []storedChunk
	for len(ids) > 0 {
		next, _ := r.nextRun(ids, largeRunSize)
		pack := r.index.Load().find(next[0]).pack
		fetched, err := r.readRun(ctx, next, useCache)
		if errors.Is(err, blob.ErrNotFound) {
			if err := r.relocate(ctx, next[0], pack); err != nil {
				return nil, err
			}
			continue
		}
		if err != nil {
			return nil, WrapStorageError(ctx, err)
		}
		chunks = append(chunks, fetched...)
		ids = ids[len(fetched):]
	}
	return chunks, nil
}

// relocate reloads the index after a chunk could not be read from oldPack, which is nil if the index lacked the chunk.
// It returns nil if the chunk is in another pack by now.
func (r *Reader) relocate(ctx context.Context, id ID, oldPack *database.Pack) error {
	if err := r.store.checkAvailable(ctx); err != nil {
		return err
	}
	if err := r.reloadIndex(ctx); err != nil {
		return err
	}

	pack := r.index.Load().find(id).pack
	if pack == nil {
		return DamagedError("no pack has the chunk %x; the snapshot may have just been deleted", id[:8])
	}
	if oldPack != nil && pack.ID == oldPack.ID {
		return DamagedError("the pack %s is missing or truncated", objectName(pack.ID))
	}
	return nil
}

// readRun reads a run with at most one request. It may return only a prefix of the run, but never an empty prefix.
func (r *Reader) readRun(ctx context.Context, ids []ID, useCache bool) ([]storedChunk, error) {
	index := r.index.Load()
	pack := index.find(ids[0]).pack
	if pack == nil {
		return nil, blob.ErrNotFound
	}

	start, end := uint32(math.MaxUint32), uint32(0)
	for i, id := range ids {
		loc := index.find(id)
		if loc.pack != pack { // another run has reloaded the index since this run was planned
			ids = ids[:i]
			break
		}
		start = min(start, loc.offset)
		end = max(end, loc.end())
	}

	chunks := make([]storedChunk, 0, len(ids))
	var data []byte // read only when some chunk is not in the cache
	for _, id := range ids {
		chunk := storedChunk{id: id, packID: pack.ID}
		if useCache {
			chunk.encrypted = r.cache.Get(id)
			chunk.fromCache = chunk.encrypted != nil
		}
		if !chunk.fromCache {
			if data == nil {
				data = make([]byte, end-start)
				if err := r.store.Bucket.Read(ctx, objectName(pack.ID), int64(start), data); err != nil {
					return nil, err
				}
			}
			loc := index.find(id)
			chunk.encrypted = data[loc.offset-start:][:loc.length]
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}
