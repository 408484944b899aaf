// Package sparse reads and copies files without filling their holes.
package sparse

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Next returns the first run of data at or after offset. Both ends are size if
// there is none. On a file system that does not tell, all is data.
func Next(fd int, offset, size int64) (start, end int64) {
	start, err := unix.Seek(fd, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	} else if err != nil || start < offset {
		return offset, size
	}
	if end, err = unix.Seek(fd, start, unix.SEEK_HOLE); err != nil || end <= start {
		end = size
	}
	return min(start, size), min(end, size)
}

// Clone gives an empty file the content of another. They share their blocks where the file system can reflink.
func Clone(to, from *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return nil
	}
	for offset := int64(0); offset < info.Size(); {
		start, end := Next(int(from.Fd()), offset, info.Size())
		if err := copyRange(to, from, start, end); err != nil {
			return err
		}
		offset = end
	}
	return to.Truncate(info.Size())
}

func copyRange(to, from *os.File, start, end int64) error {
	_, fromErr := from.Seek(start, io.SeekStart)
	_, toErr := to.Seek(start, io.SeekStart)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	_, err := io.CopyN(to, from, end-start) // in the kernel, where it can be
	return err
}

// CloneFile is Clone by name.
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

// Sync makes a file durable, or a folder with all that it holds.
func Sync(root string) error {
	return filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}
