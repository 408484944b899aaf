package snapshot

import (
	"context"
	"io"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Replay writes the files as a stream for a new guest. Only a stream that is whole gets an end.
func (s *Stored) Replay(ctx context.Context, w io.Writer) error {
	entries, err := s.Entries(ctx)
	if err != nil {
		return err
	}
	var ids []chunk.ID
	sent := map[uint64]bool{}
	for _, e := range entries {
		if e.GetLinked() && sent[e.GetInode()] {
			e.Pieces = nil
		} else if e.GetLinked() {
			sent[e.GetInode()] = true
		}
		ids = appendIDs(ids, e.GetPieces())
	}
	out := layerstream.NewWriter(w)
	pieces := s.readPieces(ctx, ids)
	defer pieces.cancel()
	for _, e := range entries {
		if err := replay(out, e, pieces); err != nil {
			return err
		}
	}
	return out.Close(nil)
}

func replay(out *layerstream.Writer, e *snapshotpb.Entry, r *pieceReader) error {
	pieces := e.GetPieces()
	e.Pieces = nil
	if err := out.Entry(layerstream.Entry, e); err != nil {
		return err
	}
	return r.each(pieces, func(offset, length int64, content []byte) error {
		if content == nil {
			return out.Hole(length)
		}
		return out.Content(offset, content)
	})
}
