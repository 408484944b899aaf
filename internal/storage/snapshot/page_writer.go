package snapshot

import (
	"context"
	"fmt"
	"hash/crc32"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// The server may hold a whole tree in memory while it works on it, so a tree's size is limited.
const (
	// MaxEntries is the most entries that a snapshot's file tree can have.
	MaxEntries = 1_000_000
	// maxTreeSize bounds the encoded tree. Its pieces reach this size at about 500 GB of file content.
	maxTreeSize = 256 << 20
	// encodedPieceSize is roughly how much each piece adds to the encoded tree.
	encodedPieceSize = 40
)

// A page ends after any path whose checksum is a multiple of averagePageEntries. The boundaries therefore do not shift
// when entries are added or removed, and an edit rewrites only its own page.
const (
	averagePageEntries = 64
	maxPageSize        = 128 << 10
)

// pageWriter stores a series of entries as the pages of a tree.
type pageWriter struct {
	tree   Tree
	chunks *chunk.Writer
	// page is the encoding of the current page so far.
	page []byte
	// reused has the base's pages that are in the tree. Their chunks are added to the snapshot in finish.
	reused []*summary
	// encoded is reused for encoding entries.
	encoded []byte
}

func (p *pageWriter) add(entry *snapshotpb.Entry) error {
	encoded, err := proto.MarshalOptions{}.MarshalAppend(p.encoded[:0], entry)
	if err != nil {
		return fmt.Errorf("encode an entry of the file tree: %w", err)
	}
	p.encoded = encoded
	return p.addRaw(rawEntry{encoded: encoded, path: entry.GetPath()})
}

func (p *pageWriter) addRaw(entry rawEntry) error {
	p.page = protowire.AppendTag(p.page, pageEntriesField, protowire.BytesType)
	p.page = protowire.AppendBytes(p.page, entry.encoded)
	if len(p.page) >= maxPageSize || crc32.ChecksumIEEE(entry.path)%averagePageEntries == 0 {
		return p.storePage()
	}
	return nil
}

// atPageStart reports whether the next entry would begin a page.
func (p *pageWriter) atPageStart() bool { return len(p.page) == 0 }

// reuse adds a whole page of the base, which must be just what adding its entries one by one would give.
func (p *pageWriter) reuse(page *summary) {
	p.tree.Pages = append(p.tree.Pages, page.id[:])
	p.tree.add(page.totals)
	p.reused = append(p.reused, page)
}

func (p *pageWriter) storePage() error {
	if p.atPageStart() {
		return nil
	}
	totals, chunks := addUp(splitPage(p.page))
	p.tree.add(totals)
	if err := p.checkLimits(0); err != nil {
		return err
	}
	// Some of the entries may have come from the base, whose content is not yet part of the snapshot.
	if err := reuseChunks(p.chunks, chunks); err != nil {
		return baseError(err)
	}

	id, err := p.chunks.PutCached(p.page)
	if err != nil {
		return err
	}
	p.tree.Pages = append(p.tree.Pages, id[:])
	p.page = p.page[:0]
	return nil
}

// checkLimits fails if the tree would be too large with some more pieces.
func (p *pageWriter) checkLimits(morePieces int) error {
	if p.tree.Entries <= MaxEntries && p.tree.encodedSize+encodedPieceSize*morePieces <= maxTreeSize {
		return nil
	}
	const cause = "the sandbox is too large for a snapshot, which can hold %d new or changed files, or about 500 GB"
	return errdefs.New(errdefs.TooLarge, cause, MaxEntries).WithHint("remove some files, or put them in a template")
}

func (p *pageWriter) finish(ctx context.Context) (*Tree, error) {
	if err := p.storePage(); err != nil {
		return nil, err
	}
	if err := p.checkLimits(0); err != nil {
		return nil, err
	}
	if err := reusePages(ctx, p.chunks, p.reused); err != nil {
		return nil, baseError(err)
	}
	return &p.tree, nil
}
