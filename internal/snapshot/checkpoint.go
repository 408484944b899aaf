package snapshot

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/paddock-run/paddock/internal/chunk"
	"github.com/paddock-run/paddock/internal/gen/snapshotpb"
)

// StoreParts stores the files that a driver has written into a folder, and adds up their sizes.
func StoreParts(w *chunk.Writer, dir string) (parts []*snapshotpb.Part, size int64, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	files, err := os.ReadDir(dir)
	content, buffer := newContent(w), make([]byte, 1<<20)
	for _, file := range files {
		f, err := root.Open(file.Name())
		if err != nil {
			return nil, 0, err
		}
		n, err := io.CopyBuffer(content, struct{ io.Reader }{f}, buffer)
		part := &snapshotpb.Part{Name: file.Name()}
		if _ = f.Close(); err == nil {
			part.Pieces, err = content.finish()
		}
		if err != nil {
			return nil, 0, err
		}
		parts, size = append(parts, part), size+n
	}
	return parts, size, err
}

// WriteParts puts the checkpoint's files into an empty folder. After an error it must not be used.
func (s *Stored) WriteParts(ctx context.Context, dir string) error {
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
		if err := errors.Join(s.copyPieces(ctx, f, part.GetPieces()), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
