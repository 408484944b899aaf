package snapshot

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// CopyInto gives a manifest the snapshot's files, and with memory its checkpoint. The chunks are shared, and not read.
func (s *Stored) CopyInto(ctx context.Context, w *chunk.Writer, manifest *snapshotpb.Manifest, memory bool) error {
	needed, checkpoint, err := s.Chunks(ctx)
	if err != nil {
		return fmt.Errorf("listing the snapshot's chunks: %w", err)
	}
	manifest.Pages = s.GetPages()
	if memory {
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

// FilesSize adds up the sizes of the snapshot's files, without their holes.
func (s *Stored) FilesSize(ctx context.Context) (int64, error) {
	entries, err := s.Entries(ctx)
	if err != nil {
		return 0, fmt.Errorf("reading the snapshot's tree: %w", err)
	}
	var size int64
	for _, entry := range entries {
		for _, piece := range entry.GetPieces() {
			if len(piece.GetChunk()) > 0 {
				size += piece.GetLength()
			}
		}
	}
	return size, nil
}

// Verify reads all that a start from the snapshot would read: its checkpoint, or without memory its files.
func (s *Stored) Verify(ctx context.Context, memory bool) error {
	needed, checkpoint, err := s.Chunks(ctx)
	if err != nil {
		return fmt.Errorf("listing the snapshot's chunks: %w", err)
	}
	if memory {
		needed = checkpoint
	}
	return s.chunks.Each(ctx, needed, func([]byte) error { return nil })
}
