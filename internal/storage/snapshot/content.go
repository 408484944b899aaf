package snapshot

import (
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// minHole is the shortest run of zeros that is stored as a hole. Shorter ones compress as well.
const minHole = 64 << 10

var zeros [minHole]byte

// content turns one file after another into pieces.
type content struct {
	splitter *chunk.Splitter
	pieces   []*snapshotpb.Piece
	// skipped is the zeros since the last data.
	skipped int64
}

func newContent(w *chunk.Writer) *content {
	c := &content{}
	c.splitter = chunk.NewSplitter(func(data []byte) error {
		id, err := w.Put(data)
		c.pieces = append(c.pieces, &snapshotpb.Piece{Chunk: id[:], Length: int64(len(data))})
		return err
	})
	return c
}

func (c *content) Write(data []byte) (int, error) {
	if err := c.endHole(); err != nil {
		return 0, err
	}
	return c.splitter.Write(data)
}

func (c *content) endHole() (err error) {
	if c.skipped >= minHole {
		err = c.splitter.Flush()
		c.pieces = append(c.pieces, &snapshotpb.Piece{Length: c.skipped})
	} else {
		_, err = c.splitter.Write(zeros[:c.skipped])
	}
	c.skipped = 0
	return err
}

// finish returns a file's pieces, and is ready for the next.
func (c *content) finish() ([]*snapshotpb.Piece, error) {
	err := c.endHole()
	if err == nil {
		err = c.splitter.Flush()
	}
	pieces := c.pieces
	c.pieces = nil
	return pieces, err
}
