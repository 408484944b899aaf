package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// StoreCheckpoint stores each file that a driver has written to a directory as one part of a checkpoint. It also
// returns the total size of the files without their holes.
func StoreCheckpoint(w *chunk.Writer, dir string) (parts []*snapshotpb.Part, size int64, err error) {
	// Opening the files through a Root keeps a symbolic link from leading out of the directory.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, 0, err
	}

	content := newContentWriter(w)
	buffer := make([]byte, 1<<20)
	for _, file := range files {
		fileSize, err := copySparseFile(content, root, file.Name(), buffer)
		if err != nil {
			return nil, 0, err
		}
		pieces, err := content.finishFile()
		if err != nil {
			return nil, 0, err
		}
		parts = append(parts, &snapshotpb.Part{Name: file.Name(), Pieces: pieces})
		size += fileSize
	}
	return parts, size, nil
}

// copySparseFile copies a file to content, and returns how many bytes it read. It skips holes without reading them,
// since a microVM's memory and disks consist mostly of holes.
func copySparseFile(content *contentWriter, root *os.Root, name string, buffer []byte) (int64, error) {
	file, err := root.Open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}

	var total int64
	for offset := int64(0); offset < info.Size(); {
		start, end := sparse.NextData(int(file.Fd()), offset, info.Size())
		content.skip(start - offset)
		copied, err := io.CopyBuffer(content, io.NewSectionReader(file, start, end-start), buffer)
		if err == nil && copied != end-start {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return 0, fmt.Errorf("store the checkpoint's file %s: %w", name, err)
		}
		total += copied
		offset = end
	}
	return total, nil
}

// CheckpointSize returns the disk space that WriteCheckpoint needs.
func (s *Stored) CheckpointSize() int64 {
	var size int64
	for _, part := range s.GetCheckpoint().GetParts() {
		size += dataSize(part.GetPieces())
	}
	return size
}

// WriteCheckpoint writes the checkpoint's files, with their holes, to an empty directory. After an error the files are
// incomplete, and the caller must discard the directory.
func (s *Stored) WriteCheckpoint(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	for _, part := range s.GetCheckpoint().GetParts() {
		file, err := root.OpenFile(part.GetName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		writeErr := s.writeSparseFile(ctx, file, part.GetPieces())
		if err := errors.Join(writeErr, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stored) writeSparseFile(ctx context.Context, file *os.File, pieces []*snapshotpb.Piece) error {
	reader := s.newPieceReader(ctx, appendChunkIDs(nil, pieces))
	defer reader.close()

	if err := file.Truncate(logicalSize(pieces)); err != nil {
		return err
	}
	return reader.each(pieces, func(offset, _ int64, content []byte) error {
		if content == nil {
			return nil
		}
		_, err := file.WriteAt(content, offset)
		return err
	})
}
