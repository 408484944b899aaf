package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/pidfd"
)

// A runner holds a POSIX lock on its lock file for as long as it lives. The kernel reports the PID of a lock's holder,
// so unlike a PID file the lock is never stale or missing.

// acquireLock takes the runner's lock, which lasts while the returned file is open. It fails if the runner is already
// being removed.
func acquireLock(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return nil, fmt.Errorf("lock %s: %w", name, err)
	}
	return f, checkNotRevoked(f)
}

// checkNotRevoked returns an error if the lock file has been unlinked.
func checkNotRevoked(lock *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(lock.Fd()), &stat); err != nil {
		return fmt.Errorf("stat %s: %w", lock.Name(), err)
	}
	if stat.Nlink == 0 {
		return errors.New("the runner's directory has been removed")
	}
	return nil
}

// revokeLock unlinks a lock file, and returns the runner that holds the lock, or nil if none does. The file is unlinked
// first, so that a runner which has not yet taken the lock will exit by itself.
//
//nolint:nilnil // it is no error that no runner holds the lock
func revokeLock(name string) (*pidfd.Process, error) {
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_ = os.Remove(name)

	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock); err != nil {
		return nil, fmt.Errorf("find the holder of %s: %w", name, err)
	}
	if lock.Type == unix.F_UNLCK {
		return nil, nil
	}

	process, err := pidfd.Open(int(lock.Pid))
	if errors.Is(err, unix.ESRCH) {
		// The runner has just exited.
		return nil, nil
	}
	return process, err
}
