package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// PageChunks remembers the chunks of each page's files. Successive snapshots share nearly all their pages, so listing
// the chunks of many snapshots with one PageChunks reads each page once.
type PageChunks map[chunk.ID][]chunk.ID

// FileChunks lists the chunks of the snapshot's files, including the manifest and the pages of the tree.
func (s *Stored) FileChunks(ctx context.Context, known PageChunks) ([]chunk.ID, error) {
	pages := s.pageIDs()
	missing := slices.DeleteFunc(slices.Clone(pages), func(id chunk.ID) bool { return known[id] != nil })
	err := s.chunks.Each(ctx, missing, func(content []byte) error {
		_, known[missing[0]] = addUp(splitPage(content))
		missing = missing[1:]
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the snapshot's file tree: %w", err)
	}

	ids := append(slices.Clone(pages), s.manifestID)
	for _, page := range pages {
		ids = append(ids, known[page]...)
	}
	return ids, nil
}

// CheckpointChunks lists the chunks of the snapshot's checkpoint, if it has one.
func (s *Stored) CheckpointChunks(ctx context.Context) ([]chunk.ID, error) {
	return s.partChunks(ctx, s.GetCheckpoint().GetParts())
}

// CopyInto gives a new manifest this snapshot's files and, if withMemory is set, its checkpoint. The two snapshots
// share their chunks, so no file content is read or written.
func (s *Stored) CopyInto(ctx context.Context, w *chunk.Writer, manifest *snapshotpb.Manifest, withMemory bool) error {
	err := s.copyInto(ctx, w, manifest, withMemory)
	if errors.Is(err, chunk.ErrGone) {
		return chunk.DamagedError("some of its chunks are missing, or are in a damaged pack")
	}
	return err
}

func (s *Stored) copyInto(ctx context.Context, w *chunk.Writer, manifest *snapshotpb.Manifest, withMemory bool) error {
	manifest.Pages = s.GetPages()
	pages, err := summariesOf(ctx, s.chunks, s.pageIDs())
	if err != nil {
		return err
	}
	if err := reusePages(ctx, w, pages); err != nil || !withMemory {
		return err
	}

	manifest.Checkpoint = s.GetCheckpoint()
	ids, err := s.CheckpointChunks(ctx)
	if err != nil {
		return err
	}
	return reuseChunks(w, ids)
}

// VerifyFiles reads and authenticates everything that a start from the snapshot's files would read.
func (s *Stored) VerifyFiles(ctx context.Context) error {
	needed, err := s.FileChunks(ctx, PageChunks{})
	if err != nil {
		return err
	}
	return s.chunks.Each(ctx, needed, func([]byte) error { return nil })
}
