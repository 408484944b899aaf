package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// A checkpoint has a part for each of its files. A generation is a file that later checkpoints have too. Its part does
// not hold its pieces, but names chunks that list them, so that a manifest stays short however large the guest is.

const (
	// piecesPerList makes a list of pieces about as large as any other chunk.
	piecesPerList = 2048
	pageSize      = 4096
)

// StoreCheckpoint stores each file that a driver has written to a directory as one part of a checkpoint.
//
// generations has the names of the checkpoint's generations. Each comes with its part in an earlier checkpoint, or with
// nil if it is new. A generation that has a part is not read, and need not be in the directory, unless some of its
// chunks are gone. If it is not there then, the error is ErrUnusableBase.
func StoreCheckpoint(
	ctx context.Context, w *chunk.Writer, dir string, generations map[string]*snapshotpb.Part,
) ([]*snapshotpb.Part, error) {
	// Opening the files through a Root keeps a symbolic link from leading out of the directory.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(generations))
	for _, file := range files {
		names = append(names, file.Name())
	}
	slices.Sort(names)

	c := &checkpointWriter{chunks: w, content: newContentWriter(w), root: root, buffer: make([]byte, 256<<10)}
	var parts []*snapshotpb.Part
	for _, name := range slices.Compact(names) {
		var part *snapshotpb.Part
		if earlier, isGeneration := generations[name]; isGeneration {
			part, err = c.storeGeneration(ctx, name, earlier)
		} else {
			part, err = c.storeFile(name)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

type checkpointWriter struct {
	chunks  *chunk.Writer
	content *contentWriter
	root    *os.Root
	buffer  []byte
}

func (c *checkpointWriter) storeGeneration(
	ctx context.Context, name string, earlier *snapshotpb.Part,
) (*snapshotpb.Part, error) {
	if earlier != nil {
		err := c.reuse(ctx, earlier)
		if !errors.Is(err, chunk.ErrGone) && !errdefs.Is(err, errdefs.SnapshotDamaged) {
			return earlier, err
		}
	}
	if _, err := c.root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrUnusableBase
	}

	whole, err := c.storeFile(name)
	if err != nil {
		return nil, err
	}
	part := &snapshotpb.Part{Name: name, Size: dataSize(whole.GetPieces())}
	for pieces := range slices.Chunk(whole.GetPieces(), piecesPerList) {
		list, err := proto.Marshal(&snapshotpb.PieceList{Pieces: pieces})
		if err != nil {
			return nil, fmt.Errorf("encode a list of pieces: %w", err)
		}
		id, err := c.chunks.PutCached(list)
		if err != nil {
			return nil, err
		}
		part.Lists = append(part.Lists, id[:])
	}
	return part, nil
}

// reuse adds the chunks of a stored part to the snapshot.
func (c *checkpointWriter) reuse(ctx context.Context, part *snapshotpb.Part) error {
	pieces, err := piecesOf(ctx, c.chunks.Reader, part)
	if err != nil {
		return err
	}
	return reuseChunks(c.chunks, appendChunkIDs(listIDs(part), pieces))
}

// storeFile skips a file's holes without reading them, since a guest's memory and disks consist mostly of holes.
func (c *checkpointWriter) storeFile(name string) (*snapshotpb.Part, error) {
	file, err := c.root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}

	for offset := int64(0); offset < info.Size(); {
		start, end := sparse.NextData(int(file.Fd()), offset, info.Size())
		c.content.skip(start - offset)
		copied, err := io.CopyBuffer(c.content, io.NewSectionReader(file, start, end-start), c.buffer)
		if err == nil && copied != end-start {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, fmt.Errorf("store the checkpoint's file %s: %w", name, err)
		}
		offset = end
	}
	pieces, err := c.content.finishFile()
	if err != nil {
		return nil, err
	}
	return &snapshotpb.Part{Name: name, Pieces: pieces}, nil
}

func listIDs(part *snapshotpb.Part) []chunk.ID {
	var ids []chunk.ID
	for _, list := range part.GetLists() {
		ids = append(ids, toChunkID(list))
	}
	return ids
}

// piecesOf returns a part's pieces, whether the part holds them or names their lists.
func piecesOf(ctx context.Context, chunks *chunk.Reader, part *snapshotpb.Part) ([]*snapshotpb.Piece, error) {
	all := &snapshotpb.PieceList{Pieces: slices.Clip(part.GetPieces())}
	err := chunks.EachCached(ctx, listIDs(part), func(list []byte) error {
		return proto.UnmarshalOptions{Merge: true}.Unmarshal(list, all)
	})
	if err != nil {
		return nil, fmt.Errorf("list the pieces of the checkpoint's file %s: %w", part.GetName(), err)
	}
	return all.GetPieces(), nil
}

// hasLists reports whether any part of a checkpoint has its pieces in lists.
func hasLists(checkpoint *snapshotpb.Checkpoint) bool {
	return slices.ContainsFunc(checkpoint.GetParts(), func(part *snapshotpb.Part) bool {
		return len(part.GetLists()) > 0
	})
}

// PartsSize returns the total size of some of a checkpoint's files, without their holes.
func PartsSize(parts []*snapshotpb.Part) int64 {
	var size int64
	for _, part := range parts {
		size += part.GetSize() + dataSize(part.GetPieces())
	}
	return size
}

// partChunks lists the chunks of some parts of the checkpoint.
func (s *Stored) partChunks(ctx context.Context, parts []*snapshotpb.Part) ([]chunk.ID, error) {
	var ids []chunk.ID
	for _, part := range parts {
		pieces, err := piecesOf(ctx, s.chunks, part)
		if err != nil {
			return nil, err
		}
		ids = appendChunkIDs(append(ids, listIDs(part)...), pieces)
	}
	return ids, nil
}

// VerifyParts reads and authenticates some parts of the checkpoint.
func (s *Stored) VerifyParts(ctx context.Context, parts []*snapshotpb.Part) error {
	ids, err := s.partChunks(ctx, parts)
	if err != nil {
		return err
	}
	return s.chunks.Each(ctx, ids, func([]byte) error { return nil })
}

// WritePart creates one of the checkpoint's files in a directory, with its holes. After an error the file may be
// incomplete, and the caller must discard the directory.
func (s *Stored) WritePart(ctx context.Context, part *snapshotpb.Part, dir string, mode os.FileMode) error {
	pieces, err := piecesOf(ctx, s.chunks, part)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.OpenFile(part.GetName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	writeErr := s.writeSparseFile(ctx, file, pieces)
	return errors.Join(writeErr, file.Close())
}

func (s *Stored) writeSparseFile(ctx context.Context, file *os.File, pieces []*snapshotpb.Piece) error {
	reader := s.newPieceReader(ctx, appendChunkIDs(nil, pieces))
	defer reader.close()

	if err := file.Truncate(logicalSize(pieces)); err != nil {
		return err
	}
	return reader.each(pieces, func(offset, _ int64, content []byte) error {
		return writeNonZeroPages(file, offset, content)
	})
}

// writeNonZeroPages leaves out the pages that have only zeros. Short holes are stored as data, and a generation of
// scattered pages would otherwise come back many times as large.
func writeNonZeroPages(file *os.File, offset int64, content []byte) error {
	// The bytes from start to end are still to be written.
	start, end := 0, 0
	flush := func() error {
		if start == end {
			return nil
		}
		_, err := file.WriteAt(content[start:end], offset+int64(start))
		return err
	}
	for end < len(content) {
		length := min(pageSize-int((offset+int64(end))%pageSize), len(content)-end)
		if bytes.Equal(content[end:end+length], zeros[:length]) {
			if err := flush(); err != nil {
				return err
			}
			start = end + length
		}
		end += length
	}
	return flush()
}
