package chunk

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/storage/blob"
)

// FormatVersion is the version of the stores that this release writes.
const FormatVersion = 1

// labelName is the object that says what a store is, and whose.
const labelName, labelFormat = "paddock-store", "paddock-store %04d %32s\n"

// ErrWrongStore is a bucket that answers, and is not the one that the records are of.
var ErrWrongStore = errors.New("it is not this server's store")

// EnsureLabel makes sure that the bucket is that of owner, which is 32 characters, and labels it if both are new.
func (s *Store) EnsureLabel(ctx context.Context, owner string) error {
	ours := fmt.Sprintf(labelFormat, FormatVersion, owner)
	label := make([]byte, len(ours))
	err := s.Bucket.Read(ctx, labelName, 0, label)
	if errors.Is(err, blob.ErrNotFound) {
		packs, err := s.DB.PackIDs(ctx)
		if len(packs) > 0 {
			return fmt.Errorf("%w: it is empty, and the records name %d packs; copy the old store there whole, or go back to it", ErrWrongStore, len(packs))
		} else if err != nil {
			return err
		}
		return s.Bucket.Put(ctx, labelName, []byte(ours))
	} else if err != nil || string(label) == ours {
		return err
	}
	var version int
	_, _ = fmt.Sscanf(string(label), "paddock-store %d", &version)
	if version > FormatVersion {
		return fmt.Errorf("%w: its format is version %d, and this release knows %d; run the later release that wrote it", ErrWrongStore, version, FormatVersion)
	}
	return fmt.Errorf("%w: it belongs to another database; choose another folder or prefix", ErrWrongStore)
}

// present tells a store that is away, as a disk is when it is not mounted, from one that is empty or has lost a pack.
func (s *Store) present(ctx context.Context) error {
	err := s.Bucket.Read(ctx, labelName, 0, make([]byte, 1))
	if errors.Is(err, blob.ErrNotFound) {
		err = errors.New("its label, " + labelName + ", is gone")
	}
	return WrapStorageError(ctx, err)
}
