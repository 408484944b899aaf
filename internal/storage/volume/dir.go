package volume

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// lockPollInterval is how often lockDir tries again.
const lockPollInterval = 10 * time.Millisecond

// ErrBusy means that another writer or reader has the working copy locked.
var ErrBusy = errors.New("the volume is in use")

func journalPath(dir string) string { return filepath.Join(dir, journalFile) }

// StatJournal describes the journal of the working copy in dir. Every change to the volume modifies the journal, so
// this is a cheap way to detect changes, and it needs no key.
func StatJournal(dir string) (os.FileInfo, error) { return os.Stat(journalPath(dir)) }

// MaxDiskUsage returns an upper bound on the disk space that the working copy of a volume of some size can use. It
// allows for the journal, and for removed files that await deletion.
func MaxDiskUsage(size int64) int64 { return 2*size + 16<<30 }

// Invalidate removes the journal in dir, so that the directory can no longer be opened as a working copy. It leaves the
// content files in place.
func Invalidate(dir string) {
	if err := os.Remove(journalPath(dir)); err == nil {
		_ = syncPath(dir)
	}
}

// Remove deletes the working copy in dir. If it is interrupted, what remains cannot be opened.
func Remove(dir string) error {
	Invalidate(dir)
	return os.RemoveAll(dir)
}

// resetDir replaces whatever is in dir with the empty directories of a working copy.
func resetDir(dir string) error {
	if err := Remove(dir); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(dir, dataDir), 0o700)
}

// lockDir locks a directory with flock until the returned file is closed. mode is LOCK_EX or LOCK_SH. It tries at least
// once, and fails with ErrBusy when ctx ends.
func lockDir(ctx context.Context, dir string, mode int) (*os.File, error) {
	for {
		lock, err := tryLockDir(dir, mode)
		if !errors.Is(err, ErrBusy) {
			return lock, err
		}
		select {
		case <-time.After(lockPollInterval):
		case <-ctx.Done():
			return nil, ErrBusy
		}
	}
}

func tryLockDir(dir string, mode int) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), mode|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		return nil, ErrBusy
	}
	return lock, nil
}
