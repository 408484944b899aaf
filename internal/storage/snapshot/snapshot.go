// Package snapshot reads and writes the contents of snapshots, and decides which automatic snapshots to keep. It runs
// in the server.
//
// A snapshot consists of a manifest, a tree of the files that differ from the sandbox's template, and optionally a
// checkpoint. All of them are stored as chunks. docs/storage-format.md specifies the format.
package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// The versions of the manifest. Only a manifest that needs the later version gets it, so that during a rolling upgrade
// the earlier release can read all the others.
const (
	firstVersion = 1
	// formatVersion adds the lists of a checkpoint's pieces.
	formatVersion = 2
)

// Stored is a stored snapshot that is open for reading. Where a method allows a nil *Stored, that stands for a sandbox
// with no changes to its template.
type Stored struct {
	*snapshotpb.Manifest

	manifestID chunk.ID
	chunks     *chunk.Reader
}

// Open reads the snapshot whose manifest has the given chunk ID.
func Open(ctx context.Context, chunks *chunk.Reader, manifestID []byte) (*Stored, error) {
	s := &Stored{Manifest: &snapshotpb.Manifest{}, manifestID: toChunkID(manifestID), chunks: chunks}
	err := chunks.EachCached(ctx, []chunk.ID{s.manifestID}, func(content []byte) error {
		return proto.Unmarshal(content, s.Manifest)
	})
	if err != nil {
		return nil, fmt.Errorf("read the snapshot's manifest: %w", err)
	}
	if s.GetVersion() < firstVersion || s.GetVersion() > formatVersion {
		const cause = "the snapshot has format version %d, but this release reads only up to version %d"
		return nil, errdefs.New(errdefs.Conflict, cause, s.GetVersion(), formatVersion).
			WithHint("run the later release that wrote it")
	}
	return s, nil
}

// WriteManifest sets a manifest's version, stores it, and returns its chunk ID. Every chunk that the manifest refers to
// must have been added to w.
func WriteManifest(w *chunk.Writer, manifest *snapshotpb.Manifest) ([]byte, error) {
	manifest.Version = firstVersion
	if hasLists(manifest.GetCheckpoint()) {
		manifest.Version = formatVersion
	}
	// Equal manifests must get the same ID, whatever the order of the environment map.
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(manifest)
	if err != nil {
		return nil, fmt.Errorf("encode the snapshot's manifest: %w", err)
	}
	id, err := w.PutCached(content)
	if err != nil {
		return nil, err
	}
	return id[:], nil
}

// SameFiles reports whether a manifest has exactly this snapshot's file tree. It is false if s is nil.
func (s *Stored) SameFiles(manifest *snapshotpb.Manifest) bool {
	return s != nil && slices.EqualFunc(s.GetPages(), manifest.GetPages(), bytes.Equal)
}

// Entries reads the file tree, in depth-first order. The caller may modify the result. It is empty if s is nil.
func (s *Stored) Entries(ctx context.Context) ([]*snapshotpb.Entry, error) {
	if s == nil {
		return nil, nil
	}

	var entries []*snapshotpb.Entry
	err := s.chunks.EachCached(ctx, s.pageIDs(), func(content []byte) error {
		var page snapshotpb.Page
		if err := proto.Unmarshal(content, &page); err != nil {
			return fmt.Errorf("decode a page: %w", err)
		}
		entries = append(entries, page.GetEntries()...)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the snapshot's file tree: %w", err)
	}
	return entries, nil
}

// FilesSize returns the total size of the snapshot's files, without their holes.
func (s *Stored) FilesSize(ctx context.Context) (int64, error) {
	all, err := summariesOf(ctx, s.chunks, s.pageIDs())
	if err != nil {
		return 0, err
	}
	var size int64
	for _, page := range all {
		size += page.totals.Size
	}
	return size, nil
}

func (s *Stored) pageIDs() []chunk.ID {
	ids := make([]chunk.ID, len(s.GetPages()))
	for i, page := range s.GetPages() {
		ids[i] = toChunkID(page)
	}
	return ids
}

func toChunkID(raw []byte) chunk.ID {
	var id chunk.ID
	copy(id[:], raw)
	return id
}

// fileType returns the type bits of an entry's mode, such as S_IFDIR. They are zero for a removed or a nil entry.
func fileType(entry *snapshotpb.Entry) uint32 { return entry.GetMode() & syscall.S_IFMT }
