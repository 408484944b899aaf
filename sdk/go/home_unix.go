//go:build unix

package paddock

import (
	"os"
	"syscall"
)

// isLocked reports whether another process has a write lock on the byte at an offset in a file.
func isLocked(f *os.File, offset int64) bool {
	lock := syscall.Flock_t{Type: syscall.F_RDLCK, Start: offset, Len: 1}
	return syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type != syscall.F_UNLCK
}
