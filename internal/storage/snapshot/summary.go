package snapshot

import (
	"context"
	"fmt"
	"slices"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/lru"
)

const (
	// summaryCacheSize is enough for the pages of about three million files.
	summaryCacheSize = 48 << 20
	// summaryOverhead is roughly what a cached summary takes, apart from its inodes and its group.
	summaryOverhead = 250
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

// summary has what a new snapshot must know in order to reuse a page without reading it. It has no name and no content,
// so nothing readable is left in memory after a key is revoked.
type summary struct {
	totals Totals
	// inodes has the inode number of each entry.
	inodes []uint64
	// chunks has the page itself and the content of its files. It is nil if one of them could not be located.
	chunks chunk.Group
}

// summarize reads an encoded page. It leaves the summary's group empty, and lists the chunks of the page's files.
func summarize(page []byte) (*summary, []chunk.ID) {
	entries := splitPage(page)
	result := &summary{
		totals: Totals{Entries: int64(len(entries)), encodedSize: len(page)},
		inodes: make([]uint64, len(entries)),
	}
	chunks := make([]chunk.ID, 0, len(entries)+1)
	for i, entry := range entries {
		for number, value := range fieldsOf(entry.encoded) {
			switch number {
			case entryInodeField:
				result.inodes[i] = value.number
			case entryUnsettledField:
				result.totals.Unsettled++ // the field is encoded only if it is true
			case entryPiecesField:
				if id, length := readPiece(value.bytes); len(id) > 0 {
					chunks = append(chunks, toChunkID(id))
					result.totals.Size += length
				}
			}
		}
	}
	return result, chunks
}

func readPiece(piece []byte) (chunkID []byte, length int64) {
	for number, value := range fieldsOf(piece) {
		switch number {
		case pieceChunkField:
			chunkID = value.bytes
		case pieceLengthField:
			length = int64(value.number)
		}
	}
	return chunkID, length
}

// readSummaries reads pages and caches their summaries. It calls fn with each summary, and with the chunks of the
// page's files followed by the page's own.
func readSummaries(
	ctx context.Context, chunks *chunk.Reader, pages []chunk.ID, fn func(*summary, []chunk.ID) error,
) error {
	remaining := pages
	err := chunks.Each(ctx, pages, func(content []byte) error {
		id := remaining[0]
		remaining = remaining[1:]
		made, needed := summarize(content)
		needed = append(needed, id)
		made.chunks, _ = chunks.Locate(needed) // without a group, the page is read again when it is reused
		summaries.Put(id, made, summaryOverhead+8*len(made.inodes)+made.chunks.Size())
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
func reusePages(ctx context.Context, w *chunk.Writer, pages []chunk.ID) (Totals, error) {
	var totals Totals
	var missing []chunk.ID
	for _, id := range pages {
		cached := summaries.Get(id)
		if cached != nil && cached.chunks != nil && w.ReuseGroup(cached.chunks) {
			totals.add(cached.totals)
		} else {
			missing = append(missing, id)
		}
	}

	err := readSummaries(ctx, w.Reader, missing, func(made *summary, needed []chunk.ID) error {
		totals.add(made.totals)
		if made.chunks != nil && w.ReuseGroup(made.chunks) {
			return nil
		}
		return reuseChunks(w, needed) // compaction may have moved a chunk since it was located
	})
	return totals, err
}

func reuseChunks(w *chunk.Writer, ids []chunk.ID) error {
	for _, id := range ids {
		if err := w.Reuse(id); err != nil {
			return err
		}
	}
	return nil
}
