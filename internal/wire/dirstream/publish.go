package dirstream

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// StagePrefix starts the name of the staging directory that Publish creates beside its target. The directory is left
// behind if the process is killed.
const StagePrefix = ".staged-"

// Publish creates a file or a directory atomically, unless target already exists. It calls fill to create the content
// at a staging path, and then renames that to target.
//
// All callers for one target share a staging directory and lock it, even across processes. So concurrent callers
// make only one copy, and a crash leaves at most one partial copy behind.
func Publish(target string, fill func(staged string) error) error {
	stagingDir := filepath.Join(filepath.Dir(target), StagePrefix+filepath.Base(target))
	lock, err := lockDir(stagingDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.RemoveAll(stagingDir)

	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return err // This is nil if the target has been published already.
	}

	staged := filepath.Join(stagingDir, "content")
	if err := os.RemoveAll(staged); err != nil {
		return err
	}
	if err := fill(staged); err != nil {
		return err
	}
	if err := os.Rename(staged, target); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// lockDir creates a directory and locks it until the returned file is closed. Each holder removes the directory before
// it unlocks, so lockDir starts again whenever the directory that it opened is no longer at that path.
func lockDir(path string) (*os.File, error) {
	for {
		if err := os.MkdirAll(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		dir, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}

		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
		if err == nil && isStillAt(dir, path) {
			return dir, nil
		}
		_ = dir.Close()
		if err != nil && !errors.Is(err, unix.EINTR) {
			return nil, os.NewSyscallError("flock", err)
		}
	}
}

// isStillAt reports whether path still leads to the open file.
func isStillAt(f *os.File, path string) bool {
	opened, err := f.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(path)
	return err == nil && os.SameFile(opened, current)
}
