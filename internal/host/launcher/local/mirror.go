package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// mirror makes the file or directory from appear atomically at to, unless to exists. It uses hard links where it can,
// and copies otherwise.
//
// A copy may not use any of the reserve, because the first snapshot that needs a pin may be an automatic snapshot.
func mirror(from, to string, reserve diskspace.Reserve) error {
	if _, err := os.Stat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(from); err != nil {
		return err
	}
	return dirstream.Publish(to, func(staged string) error { return linkOrCopyTree(from, staged, reserve) })
}

func linkOrCopyTree(from, to string, reserve diskspace.Reserve) error {
	//nolint:wrapcheck // WalkDir only returns the errors of the callback and of package os
	return filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + name[len(from):]
		if entry.IsDir() {
			return os.Mkdir(target, 0o755)
		}
		if os.Link(name, target) == nil {
			return nil
		}
		return copyFile(name, target, reserve)
	})
}

func copyFile(from, to string, reserve diskspace.Reserve) error {
	size, err := diskspace.Used(from)
	if err != nil {
		return err
	}
	level, err := reserve.Measure(to)
	if err != nil {
		return err
	}
	if level.Size > 0 && level.AboveReserve() < size {
		return errdefs.New(errdefs.StorageFull, "the disk has no room above its reserve for a copy of %s", from).
			WithHint("free some space, or keep the cache and the home on one file system")
	}

	if err := sparse.CloneFile(to, from); err != nil {
		return err
	}
	if err := os.Chmod(to, 0o755); err != nil {
		return err
	}
	return sparse.SyncTree(to)
}
