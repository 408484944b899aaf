// Package diskspace keeps part of a disk free, so that the server can always record and carry out a deletion.
// It runs in the server and in the runner.
//
// Each kind of writer stops at its own level of free space:
//
//	automatic snapshots and pauses      a little above the reserve
//	writes in sandboxes and to volumes  the reserve
//	operations that a user asks for     half of the reserve
//	the database and garbage collection zero, after which they draw on the Ballast
package diskspace

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const (
	// maxHeadroom caps the margin that automatic work leaves above the reserve. The margin makes automatic work stop
	// before the sandboxes' own writes fail.
	maxHeadroom = 32 << 20
	// freeSpaceHint is the next step that every StorageFull error of this package suggests.
	freeSpaceHint = "free some space with `paddock rm`, `paddock snapshot rm` and `paddock storage gc`"
)

// Reserve is the number of bytes that sandboxes must leave free.
type Reserve int64

type automaticKey struct{}

// Automatic returns a context that marks work which no user asked for. Such work never uses any of the reserve.
func Automatic(ctx context.Context) context.Context {
	return context.WithValue(ctx, automaticKey{}, true)
}

// IsAutomatic reports whether ctx comes from Automatic.
func IsAutomatic(ctx context.Context) bool { return ctx.Value(automaticKey{}) != nil }

// Level is a measurement of one file system, in bytes.
type Level struct{ Free, Size, Reserve int64 }

// AboveReserve returns how many bytes sandboxes may still write. It is negative if part of the reserve is in use.
func (l Level) AboveReserve() int64 { return l.Free - l.Reserve }

// Measure measures the file system that holds path, or that will hold it once it is created.
func (r Reserve) Measure(path string) (Level, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	for errors.Is(err, unix.ENOENT) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		err = unix.Statfs(path, &stat)
	}
	if err != nil {
		return Level{}, fmt.Errorf("measure the free space of %s: %w", path, err)
	}

	level := Level{Free: int64(stat.Bavail) * stat.Bsize, Size: int64(stat.Blocks) * stat.Bsize, Reserve: int64(r)}
	if level.Reserve >= level.Size {
		// The storage may be on a small disk of its own, which the whole reserve would make useless.
		level.Reserve = level.Size / 10
	}
	return level, nil
}

// Check returns an errdefs.StorageFull error unless size more bytes may be written at path. The limit is stricter if
// ctx comes from Automatic.
func (r Reserve) Check(ctx context.Context, path string, size int64) error {
	level, err := r.Measure(path)
	if err != nil {
		return err
	}
	if level.Size == 0 {
		// Some network file systems report no sizes.
		return nil
	}

	headroom := min(level.Reserve/4, maxHeadroom)
	if IsAutomatic(ctx) && level.AboveReserve()-size < headroom {
		return errdefs.New(errdefs.StorageFull, "automatic snapshots have stopped at the disk's reserve of %s",
			sandbox.FormatBytes(level.Reserve)).WithHint(freeSpaceHint)
	}
	if level.Free-size < level.Reserve/2 {
		return errdefs.New(errdefs.StorageFull, "the disk has no room for the data, and keeps a reserve of %s",
			sandbox.FormatBytes(level.Reserve)).WithHint(freeSpaceHint)
	}
	return nil
}
