package snapshot

import (
	"context"
	"fmt"
	"io"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// A file's content is stored as a list of pieces, each of which is either a chunk or a hole.

func isHole(piece *snapshotpb.Piece) bool { return len(piece.GetChunk()) == 0 }

// logicalSize returns a file's length, including its holes.
func logicalSize(pieces []*snapshotpb.Piece) int64 {
	var size int64
	for _, piece := range pieces {
		size += piece.GetLength()
	}
	return size
}

// dataSize returns a file's length without its holes.
func dataSize(pieces []*snapshotpb.Piece) int64 {
	var size int64
	for _, piece := range pieces {
		if !isHole(piece) {
			size += piece.GetLength()
		}
	}
	return size
}

func appendChunkIDs(ids []chunk.ID, pieces []*snapshotpb.Piece) []chunk.ID {
	for _, piece := range pieces {
		if !isHole(piece) {
			ids = append(ids, toChunkID(piece.GetChunk()))
		}
	}
	return ids
}

// pieceReader reads a list of chunks in the background. The list can span many files, so that small files are fetched
// together and not with one request each.
type pieceReader struct {
	contents chan []byte
	cancel   context.CancelFunc
	// err is valid once contents is closed.
	err error
}

// newPieceReader starts to read chunks. The caller must close the result.
func (s *Stored) newPieceReader(ctx context.Context, ids []chunk.ID) *pieceReader {
	ctx, cancel := context.WithCancel(ctx)
	r := &pieceReader{contents: make(chan []byte, 2), cancel: cancel}
	go func() {
		defer close(r.contents)
		r.err = s.chunks.Each(ctx, ids, func(content []byte) error {
			select {
			case r.contents <- content:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	}()
	return r
}

func (r *pieceReader) close() { r.cancel() }

// each calls fn for each piece of one file, whose chunks must be next in the reader's list. content is nil for a hole.
func (r *pieceReader) each(pieces []*snapshotpb.Piece, fn func(offset, length int64, content []byte) error) error {
	var offset int64
	for _, piece := range pieces {
		var content []byte
		if !isHole(piece) {
			var ok bool
			content, ok = <-r.contents
			if !ok {
				return r.err
			}
			if int64(len(content)) != piece.GetLength() {
				return chunk.DamagedError("the chunk %x has the wrong length", piece.GetChunk()[:8])
			}
		}

		if err := fn(offset, piece.GetLength(), content); err != nil {
			return err
		}
		offset += piece.GetLength()
	}
	return nil
}

// copyPieces writes the content of pieces to w, with zeros for the holes.
func (s *Stored) copyPieces(ctx context.Context, w io.Writer, pieces []*snapshotpb.Piece) error {
	reader := s.newPieceReader(ctx, appendChunkIDs(nil, pieces))
	defer reader.close()
	return reader.each(pieces, func(_, length int64, content []byte) error {
		if content == nil {
			return writeZeros(w, length)
		}
		if _, err := w.Write(content); err != nil {
			return fmt.Errorf("write a file's content: %w", err)
		}
		return nil
	})
}

func writeZeros(w io.Writer, length int64) error {
	for length > 0 {
		block := zeros[:min(length, int64(len(zeros)))]
		if _, err := w.Write(block); err != nil {
			return fmt.Errorf("write a file's content: %w", err)
		}
		length -= int64(len(block))
	}
	return nil
}
