package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Save writes content to a path that the user named, by the rules of Stage.Merge. The mode is for a new file.
// A stream, such as /dev/null, is written to and not replaced.
func Save(path string, content io.Reader, mode fs.FileMode, force bool) error {
	if IsStream(path) {
		stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = io.Copy(stream, content)
		return errors.Join(err, stream.Close())
	}
	stage, err := NewStage(path)
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := WriteFile(stage.Path(), content, mode); err != nil {
		return stage.atTarget(err)
	}
	return stage.Merge(force)
}

// IsStream reports whether a path is a device, a named pipe, or one of the system's links to a descriptor, such as
// /dev/stdout. Any other link does not count, since a sandbox may have chosen its target.
func IsStream(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		return slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, filepath.Dir(path))
	}
	return info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe) != 0
}
