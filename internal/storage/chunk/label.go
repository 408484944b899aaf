package chunk

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/storage/blob"
)

// The label is a one-line object that gives the store's format version, and identifies the database that the store
// belongs to.
const (
	labelObject   = "paddock-store"
	labelFormat   = "paddock-store %04d %32s\n"
	formatVersion = 1
)

// ErrWrongStore means that a bucket can be read, but does not hold the store that the database describes.
var ErrWrongStore = errors.New("it is not this server's store")

// EnsureLabel checks that the bucket belongs to the database that owner identifies in 32 characters. If neither the
// bucket nor the database has been used yet, it writes the label. Any mismatch is an ErrWrongStore.
func (s *Store) EnsureLabel(ctx context.Context, owner string) error {
	want := fmt.Sprintf(labelFormat, formatVersion, owner)
	label := make([]byte, len(want))
	err := s.Bucket.Read(ctx, labelObject, 0, label)
	if errors.Is(err, blob.ErrNotFound) {
		return s.writeLabel(ctx, want)
	}
	if err != nil {
		return fmt.Errorf("read the store's label: %w", err)
	}
	if string(label) == want {
		return nil
	}

	var version int
	_, _ = fmt.Sscanf(string(label), "paddock-store %d", &version) // a malformed label counts as another database's
	if version > formatVersion {
		return fmt.Errorf("%w: it has format version %d, but this release reads only version %d; "+
			"run the later release that wrote it", ErrWrongStore, version, formatVersion)
	}
	return fmt.Errorf("%w: it belongs to another database; choose another directory or prefix", ErrWrongStore)
}

// writeLabel labels a new bucket, unless the database has packs, which must then be in some other bucket.
func (s *Store) writeLabel(ctx context.Context, label string) error {
	packs, err := s.DB.PackIDs(ctx)
	if err != nil {
		return fmt.Errorf("list the packs in the database: %w", err)
	}
	if len(packs) > 0 {
		return fmt.Errorf("%w: it is empty, but the database refers to %d packs; "+
			"copy the whole previous store there, or switch back to the previous store", ErrWrongStore, len(packs))
	}
	if err := s.Bucket.Put(ctx, labelObject, []byte(label)); err != nil {
		return fmt.Errorf("write the store's label: %w", err)
	}
	return nil
}

// checkAvailable fails unless the label can be read. That distinguishes a store that is unavailable, such as a disk
// that is not mounted, from a store that has lost a pack.
func (s *Store) checkAvailable(ctx context.Context) error {
	err := s.Bucket.Read(ctx, labelObject, 0, make([]byte, 1))
	if errors.Is(err, blob.ErrNotFound) {
		err = fmt.Errorf("its label, the object %s, is missing", labelObject)
	}
	return WrapStorageError(ctx, err)
}
