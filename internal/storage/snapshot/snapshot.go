// Package snapshot is the format of a snapshot: a manifest, a tree of the files
// that lie over the template, and perhaps a checkpoint, all as chunks.
package snapshot

import (
	"bytes"
	"context"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// FormatVersion is the version of the manifests that this release writes.
const FormatVersion = 1

// Stored is a snapshot that is open for reading.
type Stored struct {
	*snapshotpb.Manifest

	id     chunk.ID
	chunks *chunk.Reader
}

// Open reads a manifest.
func Open(ctx context.Context, chunks *chunk.Reader, manifest []byte) (*Stored, error) {
	s := &Stored{Manifest: &snapshotpb.Manifest{}, id: idOf(manifest), chunks: chunks}
	err := chunks.EachCached(ctx, []chunk.ID{s.id}, func(content []byte) error { return proto.Unmarshal(content, s.Manifest) })
	if err == nil && s.GetVersion() != FormatVersion {
		err = errdefs.New(errdefs.Conflict, "the snapshot's format is version %d, and this release reads %d", s.GetVersion(), FormatVersion).
			WithHint("run the later release that wrote it")
	}
	return s, err
}

// WriteManifest stores a manifest whose other chunks w has, and returns its ID.
func WriteManifest(w *chunk.Writer, m *snapshotpb.Manifest) ([]byte, error) {
	m.Version = FormatVersion
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	id, err := w.Put(content)
	return id[:], err
}

func idOf(raw []byte) (id chunk.ID) {
	copy(id[:], raw)
	return id
}

// SameFiles reports whether a manifest has this very tree.
func (s *Stored) SameFiles(m *snapshotpb.Manifest) bool {
	return s != nil && slices.EqualFunc(s.GetPages(), m.GetPages(), bytes.Equal)
}

func (s *Stored) pageIDs() []chunk.ID {
	ids := make([]chunk.ID, len(s.GetPages()))
	for i, page := range s.GetPages() {
		ids[i] = idOf(page)
	}
	return ids
}

// Entries reads the tree. A nil snapshot has none.
func (s *Stored) Entries(ctx context.Context) (entries []*snapshotpb.Entry, err error) {
	if s == nil {
		return nil, nil
	}
	err = s.chunks.EachCached(ctx, s.pageIDs(), func(content []byte) error {
		var page snapshotpb.Page
		err := proto.Unmarshal(content, &page)
		entries = append(entries, page.GetEntries()...)
		return err
	})
	return entries, err
}

// Chunks lists all that the files need, and all that the checkpoint needs besides.
func (s *Stored) Chunks(ctx context.Context) (files, checkpoint []chunk.ID, err error) {
	entries, err := s.Entries(ctx)
	files = append(s.pageIDs(), s.id)
	for _, e := range entries {
		files = appendIDs(files, e.GetPieces())
	}
	for _, part := range s.GetCheckpoint().GetParts() {
		checkpoint = appendIDs(checkpoint, part.GetPieces())
	}
	return files, checkpoint, err
}

func appendIDs(ids []chunk.ID, pieces []*snapshotpb.Piece) []chunk.ID {
	for _, piece := range pieces {
		if len(piece.GetChunk()) > 0 {
			ids = append(ids, idOf(piece.GetChunk()))
		}
	}
	return ids
}

func sizeOf(pieces []*snapshotpb.Piece) (size int64) {
	for _, piece := range pieces {
		size += piece.GetLength()
	}
	return size
}

// pieceReader hands out the content of a list of chunks one at a time, while more are being fetched.
type pieceReader struct {
	contents chan []byte
	cancel   context.CancelFunc
	err      error
}

func (s *Stored) readPieces(ctx context.Context, ids []chunk.ID) *pieceReader {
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

// each calls fn with the next pieces, whose chunks must be the next in the list. A hole has no content.
func (r *pieceReader) each(pieces []*snapshotpb.Piece, fn func(offset, length int64, content []byte) error) error {
	offset := int64(0)
	for _, piece := range pieces {
		var content []byte
		if len(piece.GetChunk()) > 0 {
			var open bool
			if content, open = <-r.contents; !open {
				return r.err
			} else if int64(len(content)) != piece.GetLength() {
				return chunk.DamagedError("the chunk %x is not as long as its file says", piece.GetChunk()[:8])
			}
		}
		if err := fn(offset, piece.GetLength(), content); err != nil {
			return err
		}
		offset += piece.GetLength()
	}
	return nil
}

// copyPieces writes some content whole, with zeros for its holes.
func (s *Stored) copyPieces(ctx context.Context, w io.Writer, pieces []*snapshotpb.Piece) error {
	r := s.readPieces(ctx, appendIDs(nil, pieces))
	defer r.cancel()
	return r.each(pieces, func(_, length int64, content []byte) (err error) {
		for ; content == nil && length > 0 && err == nil; length -= int64(len(zeros)) {
			_, err = w.Write(zeros[:min(length, int64(len(zeros)))])
		}
		if content != nil {
			_, err = w.Write(content)
		}
		return err
	})
}
