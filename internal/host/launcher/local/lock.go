package local

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/pidfd"
)

// A runner holds a POSIX lock on a file for as long as it lives. The kernel
// names a lock's holder, so unlike a PID file this is never stale or missing.

// hold takes the lock, and fails if the runner is already being removed.
func hold(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return nil, err
	}
	return f, checkHeld(f)
}

func checkHeld(f *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil {
		return err
	}
	if stat.Nlink == 0 {
		return errors.New("the runner's folder has been removed")
	}
	return nil
}

// findHolder returns the runner that holds the lock, or nil. It unlinks the
// file first, so that a runner which has yet to lock it gives up.
func findHolder(name string) (*pidfd.Process, error) {
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // no runner
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	_ = os.Remove(name)
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
		return nil, err
	}
	process, err := pidfd.Open(int(lock.Pid))
	if errors.Is(err, unix.ESRCH) {
		return nil, nil //nolint:nilnil // it has just ended
	}
	return process, err
}
