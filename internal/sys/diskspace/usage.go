package diskspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// blockSize is the unit of a file's block count in stat(2), whatever the file system.
const blockSize = 512

// UsedBy returns the space that an open file occupies on disk, even if the file has been unlinked.
func UsedBy(file *os.File) (int64, error) {
	// Unlike fstat on the raw descriptor, File.Stat is safe while another goroutine closes the file.
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // always this type on Linux
	return stat.Blocks * blockSize, nil
}

// Used returns the space that the given files and directory trees occupy on disk. Holes in sparse files do not
// count, and a path that does not exist counts as zero.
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
		if err != nil {
			return fmt.Errorf("measure %s: %w", name, err)
		}
		total += stat.Blocks * blockSize
		return nil
	}

	for _, path := range paths {
		if err := filepath.WalkDir(path, add); err != nil {
			return 0, fmt.Errorf("measure the size of %s: %w", path, err)
		}
	}
	return total, nil
}
