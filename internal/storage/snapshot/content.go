package snapshot

import (
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// minHoleSize is the shortest run of zeros that is stored as a hole. Compression deals with shorter runs just as well.
const minHoleSize = 64 << 10

var zeros [minHoleSize]byte

// contentWriter stores the content of one file after another as pieces.
type contentWriter struct {
	splitter *chunk.Splitter
	pieces   []*snapshotpb.Piece
	// pendingZeros is the length of the run of zeros since the last data.
	pendingZeros int64
}

func newContentWriter(chunks *chunk.Writer) *contentWriter {
	w := &contentWriter{}
	w.splitter = chunk.NewSplitter(func(data []byte) error {
		id, err := chunks.Put(data)
		if err != nil {
			return err
		}
		w.pieces = append(w.pieces, &snapshotpb.Piece{Chunk: id[:], Length: int64(len(data))})
		return nil
	})
	return w
}

// Write appends data to the current file.
func (w *contentWriter) Write(data []byte) (int, error) {
	if err := w.flushZeros(); err != nil {
		return 0, err
	}
	return w.splitter.Write(data)
}

// skip appends zeros to the current file.
func (w *contentWriter) skip(length int64) { w.pendingZeros += length }

// flushZeros stores the pending zeros, as a hole if there are enough of them and otherwise as data.
func (w *contentWriter) flushZeros() error {
	length := w.pendingZeros
	w.pendingZeros = 0
	if length < minHoleSize {
		_, err := w.splitter.Write(zeros[:length])
		return err
	}

	if err := w.splitter.Flush(); err != nil {
		return err
	}
	w.pieces = append(w.pieces, &snapshotpb.Piece{Length: length})
	return nil
}

// atBoundary reports whether the next data would begin a chunk.
func (w *contentWriter) atBoundary() bool {
	return w.pendingZeros >= minHoleSize || (w.pendingZeros == 0 && w.splitter.AtBoundary())
}

// addPiece appends a chunk that is already stored to the current file.
func (w *contentWriter) addPiece(piece *snapshotpb.Piece) error {
	if err := w.flush(); err != nil {
		return err
	}
	w.pieces = append(w.pieces, piece)
	return nil
}

// flush turns everything that has been written into pieces.
func (w *contentWriter) flush() error {
	if err := w.flushZeros(); err != nil {
		return err
	}
	return w.splitter.Flush()
}

// finishFile returns the pieces of the current file, and starts the next file.
func (w *contentWriter) finishFile() ([]*snapshotpb.Piece, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	pieces := w.pieces
	w.pieces = nil
	return pieces, nil
}
