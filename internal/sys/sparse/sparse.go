// Package sparse reads and copies files without filling in their holes. It runs in the server, the runner and the
// guest agent.
package sparse

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// NextData returns the first range of data at or after offset in a file of the given size. Both start and end equal
// size if only holes remain. On a file system that does not report holes, the whole file counts as data.
func NextData(fd int, offset, size int64) (start, end int64) {
	start, err := unix.Seek(fd, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err != nil || start < offset {
		return offset, size
	}

	end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
	if err != nil || end <= start {
		end = size
	}
	return min(start, size), min(end, size)
}

// Clone copies the content of from into the empty file to. The two files share their blocks if the file system
// supports reflinks.
func Clone(to, from *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return nil
	}

	for offset := int64(0); offset < info.Size(); {
		start, end := NextData(int(from.Fd()), offset, info.Size())
		if err := copyRange(to, from, start, end); err != nil {
			return err
		}
		offset = end
	}
	return to.Truncate(info.Size())
}

func copyRange(to, from *os.File, start, end int64) error {
	if _, err := from.Seek(start, io.SeekStart); err != nil {
		return err
	}
	if _, err := to.Seek(start, io.SeekStart); err != nil {
		return err
	}
	// Between two files, io.CopyN copies inside the kernel where it can.
	if _, err := io.CopyN(to, from, end-start); err != nil {
		return fmt.Errorf("copy %s: %w", from.Name(), err)
	}
	return nil
}

// CloneFile creates a file at the path to, which must not exist, and clones the file at the path from into it.
func CloneFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()

	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(Clone(target, source), target.Close())
}

// SyncTree flushes a file, or a directory and everything in it, to disk.
func SyncTree(root string) error {
	err := filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
	if err != nil {
		return fmt.Errorf("flush to disk: %w", err)
	}
	return nil
}
