package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// written has, for each file that the agent has replaced, the time of change that this left.
var written sync.Map

// Managed reports whether a file is as the agent wrote it.
func Managed(path string, stat *unix.Stat_t) bool {
	changed, ok := written.Load(path)
	return ok && changed == stat.Ctim
}

// replace writes a file where an image may have left a link to nowhere. It is
// part of every claim, so it makes the four system calls that it needs and not os's dozen.
func replace(path, content string) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o644)
	if err != nil {
		_ = os.Remove(path)
		_ = os.MkdirAll(filepath.Dir(path), 0o755) // the second try reports what is still wrong
		if fd, err = unix.Open(path, flags, 0o644); err != nil {
			return &fs.PathError{Op: "write", Path: path, Err: err}
		}
	}
	_, err = unix.Write(fd, []byte(content))
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil {
		written.Store(path, stat.Ctim)
	}
	return errors.Join(err, unix.Close(fd))
}
