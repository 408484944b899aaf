package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"syscall"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/lru"
)

const (
	// summaryCacheSize is enough for the pages of about two million files.
	summaryCacheSize = 64 << 20
	// summaryOverhead is roughly what a cached summary takes, apart from its marks and its group.
	summaryOverhead = 300
	markSize        = 24
)

// summaries is keyed by a page's chunk ID. All teams can share it, because nobody can know a chunk's ID without having
// its key.
var summaries = lru.New[chunk.ID, *summary](summaryCacheSize)

// Totals adds up some of a tree's entries.
type Totals struct {
	Entries int64
	// Size is the total size of the files, without their holes.
	Size int64
	// Unsettled is how many files kept changing while they were read.
	Unsettled int64

	encodedSize int
}

func (t *Totals) add(other Totals) {
	t.Entries += other.Entries
	t.Size += other.Size
	t.Unsettled += other.Unsettled
	t.encodedSize += other.encodedSize
}

// addUp returns the totals of a page's entries, and the chunks of their content.
func addUp(entries []rawEntry) (Totals, []chunk.ID) {
	totals := Totals{Entries: int64(len(entries))}
	chunks := make([]chunk.ID, 0, len(entries)+1)
	for _, entry := range entries {
		totals.encodedSize += len(entry.encoded)
		for number, value := range fieldsOf(entry.encoded) {
			switch number { //nolint:exhaustive // Field numbers are not an enumeration.
			case entryUnsettledField:
				totals.Unsettled++ // the field is encoded only if it is true
			case entryPiecesField:
				if id, length := readPiece(value.bytes); len(id) > 0 {
					chunks = append(chunks, toChunkID(id))
					totals.Size += length
				}
			}
		}
	}
	return totals, chunks
}

func readPiece(piece []byte) (chunkID []byte, length int64) {
	for number, value := range fieldsOf(piece) {
		switch number { //nolint:exhaustive // Field numbers are not an enumeration.
		case pieceChunkField:
			chunkID = value.bytes
		case pieceLengthField:
			length = int64(value.number)
		}
	}
	return chunkID, length
}

// summary has what a new snapshot must know in order to reuse a page without reading it. It has no name and no content,
// so nothing readable is left in memory after a key is revoked. It must not be modified.
type summary struct {
	id     chunk.ID
	totals Totals
	marks  []mark
	// minDepth is the least depth of any of the marks.
	minDepth uint32
	// chunks has the page itself and the content of its files. It is nil if one of them could not be located.
	chunks chunk.Group
}

// mark is enough to recognize an entry, and to see where it stands in its tree.
type mark struct {
	inode    uint64
	pathHash uint64
	// depth is the number of names in the path.
	depth   uint32
	isDir   bool
	removed bool
}

var hashSeed = maphash.MakeSeed()

// hashPath takes a salt so that a guess at a path cannot be checked against the hash once the key is gone.
func hashPath(salt chunk.Salt, path []byte) uint64 {
	type salted struct {
		salt chunk.Salt
		hash uint64
	}
	return maphash.Comparable(hashSeed, salted{salt: salt, hash: maphash.Bytes(hashSeed, path)})
}

func markOf(salt chunk.Salt, entry rawEntry) mark {
	m := mark{pathHash: hashPath(salt, entry.path)}
	if len(entry.path) > 0 {
		m.depth = 1 + uint32(bytes.Count(entry.path, []byte("/")))
	}
	for number, value := range fieldsOf(entry.encoded) {
		switch number { //nolint:exhaustive // Field numbers are not an enumeration.
		case entryInodeField:
			m.inode = value.number
		case entryModeField:
			m.isDir = value.number&syscall.S_IFMT == syscall.S_IFDIR
		case entryRemovedField:
			m.removed = value.number != 0
		}
	}
	return m
}

// readSummaries reads pages and caches their summaries. It calls fn with each summary, and with the chunks of the
// page's files followed by the page's own.
func readSummaries(
	ctx context.Context, chunks *chunk.Reader, pages []chunk.ID, fn func(*summary, []chunk.ID) error,
) error {
	remaining := pages
	err := chunks.Each(ctx, pages, func(content []byte) error {
		entries := splitPage(content)
		made := &summary{id: remaining[0], marks: make([]mark, len(entries)), minDepth: math.MaxUint32}
		remaining = remaining[1:]
		for i, entry := range entries {
			made.marks[i] = markOf(chunks.Salt(), entry)
			made.minDepth = min(made.minDepth, made.marks[i].depth)
		}

		var needed []chunk.ID
		made.totals, needed = addUp(entries)
		needed = append(needed, made.id)
		made.chunks, _ = chunks.Locate(needed) // without a group, the page is read again when it is reused
		summaries.Put(made.id, made, summaryOverhead+markSize*len(made.marks)+made.chunks.Size())
		return fn(made, needed)
	})
	if err != nil {
		return fmt.Errorf("read the snapshot's file tree: %w", err)
	}
	return nil
}

// summariesOf returns the summary of each page.
func summariesOf(ctx context.Context, chunks *chunk.Reader, pages []chunk.ID) ([]*summary, error) {
	all := make([]*summary, len(pages))
	var missing []chunk.ID
	for i, id := range pages {
		all[i] = summaries.Get(id)
		if all[i] == nil {
			missing = append(missing, id)
		}
	}

	next := 0
	err := readSummaries(ctx, chunks, missing, func(made *summary, _ []chunk.ID) error {
		next += slices.Index(all[next:], nil)
		all[next] = made
		return nil
	})
	return all, err
}

// reusePages adds stored pages, and the content of their files, to a new snapshot. It fails with chunk.ErrGone if the
// store lacks some of the content.
func reusePages(ctx context.Context, w *chunk.Writer, pages []*summary) error {
	reuse := func(page *summary) bool { return page.chunks != nil && w.ReuseGroup(page.chunks) }
	var moved []chunk.ID
	for _, page := range pages {
		if !reuse(page) {
			moved = append(moved, page.id)
		}
	}

	return readSummaries(ctx, w.Reader, moved, func(page *summary, needed []chunk.ID) error {
		if reuse(page) {
			return nil
		}
		return reuseChunks(w, needed) // compaction may have moved a chunk again since it was located
	})
}

func reuseChunks(w *chunk.Writer, ids []chunk.ID) error {
	for _, id := range ids {
		if err := w.Reuse(id); err != nil {
			return err
		}
	}
	return nil
}
