package snapshot

import (
	"syscall"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// After a change, the splitter usually finds one of the base's boundaries again within a chunk or two, and the file
// then has the pieces that splitting all of it would give. With some content it never does. So after maxResplitChunks a
// boundary is forced, which adds at most one short chunk to that many of ordinary length.
const maxResplitChunks = 4

// keptFile is the base's version of a file for which the stream has Keep frames.
type keptFile struct {
	base *pageReader
	// pieces has the base's pieces from the one that begins at offset, and size is the base's whole length.
	pieces []*snapshotpb.Piece
	offset int64
	size   int64
	// content is that of pieces[0], if it has been read.
	content []byte

	// start and end give the range that is kept, but has not been written yet.
	start, end int64
}

// keep appends the base's bytes from start to end to the pending file.
func (b *builder) keep(start, end int64) error {
	if b.kept == nil {
		kept, err := b.findKeptFile()
		if err != nil {
			return err
		}
		b.kept = kept
	}
	if end > b.kept.size {
		return ErrUnusableBase
	}

	// The range is written only once the next frame is known, so that consecutive Keep frames count as one.
	if b.kept.start == b.kept.end {
		b.kept.start = start
	}
	b.kept.end = end
	return nil
}

func (b *builder) findKeptFile() (*keptFile, error) {
	at, _, err := b.base.find(b.pending, b.unchanged.end)
	if err != nil {
		return nil, err
	}
	if err := b.take(b.pending.GetInode()); err != nil {
		return nil, err
	}
	entry, err := b.base.decode(at)
	if err != nil {
		return nil, err
	}
	if fileType(entry) != syscall.S_IFREG {
		return nil, ErrUnusableBase
	}
	return &keptFile{base: b.base.pageReader, pieces: entry.GetPieces(), size: logicalSize(entry.GetPieces())}, nil
}

// flush writes the kept range, if there is one. endsFile says that nothing follows the range. k may be nil.
func (k *keptFile) flush(w *contentWriter, endsFile bool) error {
	if k == nil {
		return nil
	}

	resplit := 0
	for k.start < k.end {
		piece := k.pieceAt(k.start)
		pieceEnd := k.offset + piece.GetLength()
		end := min(pieceEnd, k.end)
		// A chunk that new content follows is split again, or each append to a log would add a short chunk.
		isWhole := k.start == k.offset && (pieceEnd < k.end || (pieceEnd == k.end && endsFile))

		var err error
		switch {
		case isHole(piece):
			w.skip(end - k.start)
		case isWhole && (w.atBoundary() || resplit >= maxResplitChunks):
			err = w.addPiece(piece)
		default:
			resplit++
			err = k.copyBytes(w, end)
		}
		if err != nil {
			return err
		}
		k.start = end
	}
	return nil
}

// pieceAt moves on to the piece that has an offset.
func (k *keptFile) pieceAt(offset int64) *snapshotpb.Piece {
	for offset >= k.offset+k.pieces[0].GetLength() {
		k.offset += k.pieces[0].GetLength()
		k.pieces = k.pieces[1:]
		k.content = nil
	}
	return k.pieces[0]
}

// copyBytes reads the current piece back, and writes its bytes from k.start to end.
func (k *keptFile) copyBytes(w *contentWriter, end int64) error {
	if k.content == nil {
		err := k.base.chunks.Each(k.base.ctx, []chunk.ID{toChunkID(k.pieces[0].GetChunk())}, func(content []byte) error {
			k.content = content
			return nil
		})
		if err != nil {
			return baseError(err)
		}
		if int64(len(k.content)) != k.pieces[0].GetLength() {
			return ErrUnusableBase
		}
	}
	_, err := w.Write(k.content[k.start-k.offset : end-k.offset])
	return err
}
