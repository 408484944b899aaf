package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// StoreCheckpoint stores the files that a driver has written into a folder, and adds up their sizes but for holes.
func StoreCheckpoint(w *chunk.Writer, dir string) (parts []*snapshotpb.Part, size int64, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	files, err := os.ReadDir(dir)
	content := newContent(w)
	buffer := make([]byte, 1<<20)
	for _, file := range files {
		f, err := root.Open(file.Name())
		if err != nil {
			return nil, 0, err
		}
		n, err := content.read(f, buffer)
		part := &snapshotpb.Part{Name: file.Name()}
		_ = f.Close()
		if err == nil {
			part.Pieces, err = content.finish()
		}
		if err != nil {
			return nil, 0, err
		}
		parts = append(parts, part)
		size = size + n
	}
	return parts, size, err
}

// CheckpointSize is the disk space that WriteParts takes.
func (s *Stored) CheckpointSize() (size int64) {
	for _, part := range s.GetCheckpoint().GetParts() {
		for _, piece := range part.GetPieces() {
			if len(piece.GetChunk()) > 0 {
				size += piece.GetLength()
			}
		}
	}
	return size
}

// WriteCheckpoint puts the checkpoint's files into an empty folder. After an error it must not be used.
func (s *Stored) WriteCheckpoint(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, part := range s.GetCheckpoint().GetParts() {
		f, err := root.OpenFile(part.GetName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(s.writeSparse(ctx, f, part.GetPieces()), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// read takes a whole file, and never reads its holes: a microVM's memory and disks are little else.
func (c *content) read(f *os.File, buffer []byte) (size int64, err error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	for offset := int64(0); offset < info.Size(); {
		start, end := sparse.NextData(int(f.Fd()), offset, info.Size())
		c.skipped += start - offset
		if n, err := io.CopyBuffer(c, io.NewSectionReader(f, start, end-start), buffer); err != nil || n != end-start {
			return 0, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		size = size + end - start
		offset = end
	}
	return size, nil
}

func (s *Stored) writeSparse(ctx context.Context, f *os.File, pieces []*snapshotpb.Piece) error {
	r := s.readPieces(ctx, appendIDs(nil, pieces))
	defer r.cancel()
	return cmp.Or(f.Truncate(sizeOf(pieces)), r.each(pieces, func(offset, _ int64, content []byte) error {
		_, err := f.WriteAt(content, offset)
		return err
	}))
}
