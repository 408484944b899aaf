package snapshot

import (
	"context"
	"io"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Replay writes the snapshot's files as a layer stream, from which a new guest restores them. After an error the stream
// has no end frame, so its reader cannot mistake it for a complete stream.
func (s *Stored) Replay(ctx context.Context, w io.Writer) error {
	entries, err := s.Entries(ctx)
	if err != nil {
		return err
	}
	dropRepeatedContent(entries)

	var ids []chunk.ID
	for _, entry := range entries {
		ids = appendChunkIDs(ids, entry.GetPieces())
	}
	reader := s.newPieceReader(ctx, ids)
	defer reader.close()

	out := layerstream.NewWriter(w)
	for _, entry := range entries {
		if err := replayEntry(out, entry, reader); err != nil {
			return err
		}
	}
	return out.Close(nil)
}

// dropRepeatedContent leaves the content of a file with several hard links on only the first of its entries.
func dropRepeatedContent(entries []*snapshotpb.Entry) {
	seen := map[uint64]bool{}
	for _, entry := range entries {
		if !entry.GetLinked() {
			continue
		}
		if seen[entry.GetInode()] {
			entry.Pieces = nil
		}
		seen[entry.GetInode()] = true
	}
}

func replayEntry(out *layerstream.Writer, entry *snapshotpb.Entry, reader *pieceReader) error {
	// The guest gets the content, and never the chunk IDs.
	pieces := entry.GetPieces()
	entry.Pieces = nil
	if err := out.Entry(layerstream.Entry, entry); err != nil {
		return err
	}

	return reader.each(pieces, func(offset, length int64, content []byte) error {
		if content == nil {
			return out.Hole(length)
		}
		return out.Content(offset, content)
	})
}
