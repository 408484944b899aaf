package chunk

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// This file works out which chunks of which packs a writer's snapshot needs.

// maxRecordAttempts bounds how often a commit follows chunks that compaction keeps moving.
const maxRecordAttempts = 5

// ErrGone means that a chunk which a writer meant to reuse has been collected, or is in a damaged pack. A new writer
// that is given the content will store the chunk again.
var ErrGone = errors.New("a reused chunk is no longer stored")

// Group is a set of stored chunks that later writers can reuse at once, without looking each chunk up. It holds only
// positions in packs, so it reveals nothing about the chunks' content.
type Group []groupPart

// groupPart is a group's chunks in one pack.
type groupPart struct {
	pack string
	// chunks is the part of a database.ChunkSet that follows skipped bytes of zeros.
	skipped int
	chunks  []byte
}

// Size returns roughly how much memory the group takes.
func (g Group) Size() int {
	size := 0
	for _, part := range g {
		size += cacheOverhead/2 + len(part.chunks)
	}
	return size
}

// Locate makes a group of committed chunks. It fails with ErrGone if the store has no usable copy of one of them.
func (r *Reader) Locate(ids []ID) (Group, error) {
	byPack := map[string]database.ChunkSet{}
	index := r.index.Load()
	for _, id := range ids {
		if err := addLocation(byPack, index.find(id)); err != nil {
			return nil, err
		}
	}

	group := make(Group, 0, len(byPack))
	for pack, chunks := range byPack {
		skipped := slices.IndexFunc(chunks, func(bits byte) bool { return bits != 0 })
		group = append(group, groupPart{pack: pack, skipped: skipped, chunks: slices.Clone(chunks[skipped:])})
	}
	return group, nil
}

func addLocation(byPack map[string]database.ChunkSet, loc location) error {
	if !loc.usable() {
		return ErrGone
	}
	chunks := byPack[loc.pack.ID]
	chunks.Set(int(loc.row))
	byPack[loc.pack.ID] = chunks
	return nil
}

// ReuseGroup adds a group's chunks to the snapshot. It adds nothing and returns false if one of the group's packs has
// been replaced or damaged. The caller should then locate the chunks again.
func (w *Writer) ReuseGroup(group Group) bool {
	index := w.index.Load()
	for _, part := range group {
		if index.usablePack(part.pack) == nil {
			return false
		}
	}

	for _, part := range group {
		pack := index.packs[part.pack]
		chunks := w.grouped[pack]
		if chunks == nil {
			chunks = make(database.ChunkSet, (chunkCount(pack)+7)/8)
			w.grouped[pack] = chunks
		}
		for i, bits := range part.chunks {
			chunks[part.skipped+i] |= bits
		}
	}
	return true
}

// Reuse adds a chunk that is already stored to the snapshot, without reading it. It fails with ErrGone if the store has
// no usable copy.
func (w *Writer) Reuse(id ID) error {
	if !w.needed[id] && !w.index.Load().find(id).usable() {
		return ErrGone
	}
	w.needed[id] = true
	return nil
}

// Identify names the writer's snapshot and its parent, which may be empty. The database can then record only how the
// chunks that the snapshot needs differ from those that its parent needs.
func (w *Writer) Identify(snapshotID, parentID string) {
	w.snapshotID = snapshotID
	w.parentID = parentID
}

// Commit calls Flush and then Record.
func (w *Writer) Commit(record func(usage *database.PackUsage, addedBytes int64) error) error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.Record(record)
}

// Record commits the flushed chunks. It calls record, which must save usage in the same transaction as the snapshot.
//
// record must fail with database.ErrCondemned if one of the packs is marked for deletion. Record then looks the chunks
// up again, since compaction has probably moved them, and calls record again. If a chunk is gone, it returns ErrGone.
func (w *Writer) Record(record func(usage *database.PackUsage, addedBytes int64) error) error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}

	for range maxRecordAttempts {
		usage, err := w.packUsage()
		if err != nil {
			return err
		}
		var addedBytes int64
		for _, pack := range usage.Written {
			addedBytes += pack.Size
		}

		err = record(usage, addedBytes)
		if err == nil {
			w.committed = true
			if w.snapshotID != "" {
				w.store.caches().usage.Put(w.snapshotID, usage.Chunks, usageSize(usage.Chunks))
			}
		}
		if !errors.Is(err, database.ErrCondemned) {
			return err
		}
		if err := w.reloadIndex(w.ctx); err != nil {
			return err
		}
	}
	return ErrGone
}

func (w *Writer) packUsage() (*database.PackUsage, error) {
	index := w.index.Load()
	usage := &database.PackUsage{Written: w.finishedPacks(), Chunks: map[string]database.ChunkSet{}}
	loose := slices.Collect(maps.Keys(w.needed))
	for pack, chunks := range w.grouped {
		if index.usablePack(pack.ID) == nil {
			loose = appendIDs(loose, pack, chunks)
			continue
		}
		merged := usage.Chunks[pack.ID]
		merged.Merge(chunks)
		usage.Chunks[pack.ID] = merged
	}

	for _, id := range loose {
		loc, isNew := w.newChunks[id]
		if !isNew {
			loc = index.find(id)
		}
		if err := addLocation(usage.Chunks, loc); err != nil {
			return nil, err
		}
	}

	if chunks := w.parentUsage(index); chunks != nil {
		usage.Base = w.parentID
		usage.BaseChunks = chunks
	}
	return usage, nil
}

// parentUsage returns the chunks that the parent needs. It returns nil if this process did not write the parent, or if
// compaction has since moved some of the parent's chunks.
func (w *Writer) parentUsage(index *index) map[string]database.ChunkSet {
	usage := w.store.caches().usage.Get(w.parentID)
	for pack := range usage {
		if index.packs[pack] == nil {
			return nil
		}
	}
	return usage
}

func appendIDs(ids []ID, pack *database.Pack, chunks database.ChunkSet) []ID {
	for id, loc := range chunksOf(pack) {
		if chunks.Has(int(loc.row)) {
			ids = append(ids, id)
		}
	}
	return ids
}
