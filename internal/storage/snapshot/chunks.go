package snapshot

import (
	"context"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Chunks lists the chunks that the snapshot consists of. files includes the manifest and the pages of the tree.
func (s *Stored) Chunks(ctx context.Context) (files, checkpoint []chunk.ID, err error) {
	entries, err := s.Entries(ctx)
	if err != nil {
		return nil, nil, err
	}

	files = append(s.pageIDs(), s.manifestID)
	for _, entry := range entries {
		files = appendChunkIDs(files, entry.GetPieces())
	}
	for _, part := range s.GetCheckpoint().GetParts() {
		checkpoint = appendChunkIDs(checkpoint, part.GetPieces())
	}
	return files, checkpoint, nil
}

// CopyInto gives a new manifest this snapshot's files and, if withMemory is set, its checkpoint. The two snapshots
// share their chunks, so no file content is read or written.
func (s *Stored) CopyInto(ctx context.Context, w *chunk.Writer, manifest *snapshotpb.Manifest, withMemory bool) error {
	needed, checkpoint, err := s.Chunks(ctx)
	if err != nil {
		return err
	}

	manifest.Pages = s.GetPages()
	if withMemory {
		manifest.Checkpoint = s.GetCheckpoint()
		needed = append(needed, checkpoint...)
	}
	for _, id := range needed {
		if err := w.Reuse(id); err != nil {
			return chunk.DamagedError("the chunk %x is missing, or is in a damaged pack", id[:8])
		}
	}
	return nil
}

// Verify reads and authenticates everything that a start from the snapshot would read. That is the checkpoint if
// withMemory is set, and otherwise the files.
func (s *Stored) Verify(ctx context.Context, withMemory bool) error {
	needed, checkpoint, err := s.Chunks(ctx)
	if err != nil {
		return err
	}
	if withMemory {
		needed = checkpoint
	}
	return s.chunks.Each(ctx, needed, func([]byte) error { return nil })
}
