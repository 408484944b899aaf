package templates

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Images and a cluster's uploads are stored as snapshots of a single file. They thereby get the encryption, the
// deduplication and the collection of snapshots.

// storedFileName is the name of that file. It is part of the stored format.
const storedFileName = "image"

// storeFile stores a local file as a snapshot, and commits changes in the same transaction.
func (s *Service) storeFile(
	ctx context.Context, snap *sandbox.Snapshot, path string, changes database.ChangeSet,
) error {
	return s.Builder.Snapshots.StoreTree(ctx, snap, changes, func(out *layerstream.Writer, _ []*snapshotpb.Entry) error {
		return writeFileTree(out, path)
	})
}

func writeFileTree(out *layerstream.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()

	root := &snapshotpb.Entry{Mode: syscall.S_IFDIR | 0o755}
	file := &snapshotpb.Entry{Path: []byte(storedFileName), Mode: syscall.S_IFREG | 0o644, Inode: 1}
	for _, entry := range []*snapshotpb.Entry{root, file} {
		if err := out.Entry(layerstream.Entry, entry); err != nil {
			return err
		}
	}
	// The struct hides the file's WriteTo method, which would ignore the buffer and so write smaller frames.
	if _, err := io.CopyBuffer(out.File(), struct{ io.Reader }{f}, make([]byte, layerstream.MaxFrame)); err != nil {
		return fmt.Errorf("store %s: %w", path, err)
	}
	return nil
}

// readStoredFile writes the content of a file that storeFile has stored.
func (s *Service) readStoredFile(ctx context.Context, w io.Writer, snap *sandbox.Snapshot) error {
	read := func(ctx context.Context, stored []*snapshot.Stored) error {
		files, err := stored[0].View(ctx, nil)
		if err != nil {
			return err
		}
		file, err := files.Find(storedFileName, false)
		if err != nil {
			return err
		}
		return files.Copy(ctx, w, file, 0, file.Size)
	}
	return s.Builder.Snapshots.Read(ctx, []*sandbox.Snapshot{snap}, read)
}
