package chunk

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// WrapStorageError turns an error from a bucket or a disk into an error for API users. It leaves nil and an
// errdefs.Error unchanged. If ctx has ended, it returns the cause of that instead, since the storage is not to blame.
func WrapStorageError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*errdefs.Error](err); ok {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errdefs.IsOutOfSpace(err) {
		return errdefs.New(errdefs.StorageFull, "the storage is full").
			WithHint("free some space, for example with `paddock snapshot rm` and then `paddock storage gc`")
	}
	return errdefs.New(errdefs.StorageUnavailable, "the storage cannot be used: %v", err).
		WithHint("check the server's --storage setting, and try again")
}

// DamagedError returns the error for stored data that cannot be read back. The arguments describe the damage.
func DamagedError(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.SnapshotDamaged, "the snapshot is damaged: %s", fmt.Sprintf(format, args...)).
		WithHint("run `paddock storage check` to list the damage; " +
			"another snapshot, or this snapshot's files without its memory, may still be intact")
}
