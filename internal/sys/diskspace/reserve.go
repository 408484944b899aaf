// Package diskspace keeps part of a disk free, so that the server can always record and carry out a deletion.
//
// Each kind of writer stops at its own level of free space:
//
//	automatic snapshots and pauses     a little above the reserve
//	writes in sandboxes and to volumes the reserve
//	operations that a user asks for    half of the reserve
//	the database and the collector     nothing left, and then they draw on the Ballast
package diskspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const (
	// maxHeadroom is the most that automatic work leaves above the reserve, so that it stops before sandboxes do.
	maxHeadroom = 32 << 20
	// measureEvery is how many bytes a guarded writer takes between two measurements of the disk.
	measureEvery = 1 << 20
)

// Reserve is the number of bytes that sandboxes must leave free.
type Reserve int64

type automaticKey struct{}

// Automatic marks work that no user asked for. Such work never takes any of the reserve.
func Automatic(ctx context.Context) context.Context {
	return context.WithValue(ctx, automaticKey{}, true)
}

// IsAutomatic reports whether ctx comes from Automatic.
func IsAutomatic(ctx context.Context) bool { return ctx.Value(automaticKey{}) != nil }

// Level is a measurement of one file system, in bytes.
type Level struct{ Free, Size, Reserve int64 }

// Spare is how much sandboxes may still write. It is negative if part of the reserve is in use.
func (l Level) Spare() int64 { return l.Free - l.Reserve }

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

// Check fails with fault.StorageFull unless the work of ctx may write size more bytes at path.
func (r Reserve) Check(ctx context.Context, path string, size int64) error {
	level, err := r.Measure(path)
	if err != nil {
		return err
	}
	const advice = "free some space with `paddock rm`, `paddock snapshot rm` and `paddock storage gc`"
	switch {
	case level.Size == 0: // some network file systems report no sizes
		return nil
	case IsAutomatic(ctx) && level.Spare()-size < min(level.Reserve/4, maxHeadroom):
		return errdefs.New(errdefs.StorageFull, "automatic snapshots have stopped at the disk's reserve of %s",
			sandbox.Bytes(level.Reserve)).WithHint(advice)
	case level.Free-size < level.Reserve/2:
		return errdefs.New(errdefs.StorageFull, "the disk has no room for the data, and keeps a reserve of %s",
			sandbox.Bytes(level.Reserve)).WithHint(advice)
	}
	return nil
}

// Writer returns a writer to file that fails where Check would.
func (r Reserve) Writer(ctx context.Context, file *os.File) io.Writer {
	check := func(size, _ int64) error { return r.Check(ctx, file.Name(), size) }
	return &guardedWriter{out: file, check: check}
}

// CopyGuard returns a writer that stores nothing. It is to be given the data that is being staged in dir,
// and fails when dir no longer has room for the second copy that will be made from the first.
func (r Reserve) CopyGuard(ctx context.Context, dir string) io.Writer {
	check := func(size, written int64) error { return r.Check(ctx, dir, written+2*size) }
	return &guardedWriter{out: io.Discard, check: check}
}

type guardedWriter struct {
	out   io.Writer
	check func(size, written int64) error
	// allowed is how many bytes the checks so far have covered.
	written, allowed int64
}

func (w *guardedWriter) Write(data []byte) (int, error) {
	size := int64(len(data))
	if w.written+size > w.allowed {
		step := max(size, measureEvery)
		if err := w.check(step, w.written); err != nil {
			return 0, err
		}
		w.allowed = w.written + step
	}
	w.written += size
	return w.out.Write(data)
}

// UsedBy returns the space that an open file takes on its disk, even if it has no name any more.
func UsedBy(file *os.File) (int64, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return 0, fmt.Errorf("measure the size of %s: %w", file.Name(), err)
	}
	return stat.Blocks * 512, nil
}

// Used returns the space that some files and directories take on their disk, which leaves out holes.
// A path that does not exist takes none.
func Used(paths ...string) (int64, error) {
	var total int64
	add := func(name string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil {
			err = unix.Lstat(name, &stat)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		total += stat.Blocks * 512
		return err
	}
	for _, path := range paths {
		if err := filepath.WalkDir(path, add); err != nil {
			return 0, fmt.Errorf("measure the size of %s: %w", path, err)
		}
	}
	return total, nil
}
