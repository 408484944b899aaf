package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Save writes content to a path that the user chose, with the same safeguards as [Stage.Merge]. mode applies only to a
// new file. If the path is a stream, such as /dev/null, Save writes to it instead of replacing it.
func Save(path string, content io.Reader, mode fs.FileMode, force bool) error {
	if IsStream(path) {
		return writeStream(path, content)
	}
	stage, err := NewStage(path)
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := WriteFile(stage.Path(), content, mode); err != nil {
		return stage.withTargetPath(err)
	}
	return stage.Merge(force)
}

func writeStream(path string, content io.Reader) error {
	stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(stream, content)
	return errors.Join(err, stream.Close())
}

// IsStream reports whether a path is a device, a named pipe, or one of the system's links to a file descriptor, such as
// /dev/stdout. Other symbolic links do not count, because a sandbox may have chosen their targets.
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
