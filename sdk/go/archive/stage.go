package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Stage is a temporary location for a file or directory that is being copied to a target. The target does not change
// until [Stage.Merge]. A Stage must be closed.
type Stage struct {
	target string
	// dir is the stage's temporary directory. It is on the target's file system if possible, so that merging only renames.
	dir string
}

// NewStage returns an empty stage for a target. The target need not exist.
func NewStage(target string) (*Stage, error) {
	target, err := Resolve(target)
	if err != nil {
		return nil, err
	}
	ancestor := target
	for !isDir(ancestor) && ancestor != filepath.Dir(ancestor) {
		ancestor = filepath.Dir(ancestor)
	}
	dir, err := os.MkdirTemp(ancestor, TempPrefix)
	if errors.Is(err, fs.ErrPermission) && ancestor == target {
		dir, err = os.MkdirTemp("", TempPrefix) // the target's subdirectories may still be writable
	}
	if err != nil {
		return nil, writeError(target, err)
	}
	stage := &Stage{target: target, dir: dir}
	// Hide the stage from git, in case this process is killed and leaves the stage in a work tree.
	if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		_ = stage.Close()
		return nil, writeError(target, err)
	}
	return stage, nil
}

// Resolve returns the absolute form of a path, with every symbolic link resolved except in the last element. The path
// need not exist.
func Resolve(path string) (string, error) {
	if !isDir(path) {
		path = filepath.Clean(path)
		parent := filepath.Dir(path)
		if parent == path {
			return "", &fs.PathError{Op: "resolve", Path: path, Err: fs.ErrNotExist}
		}
		resolved, err := Resolve(parent + string(filepath.Separator) + ".")
		return filepath.Join(resolved, filepath.Base(path)), err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err //nolint:wrapcheck // a PathError names the operation and the file
	}

	// Resolve the working directory too, because a symbolic link in it would change the meaning of "..".
	workingDir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the working directory: %w", err)
	}
	workingDir, err = filepath.EvalSymlinks(workingDir)
	return filepath.Join(workingDir, resolved), err
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// Path returns the location of the staged file or directory. The caller can create and edit it there before calling
// [Stage.Merge].
func (s *Stage) Path() string { return filepath.Join(s.dir, "copy") }

// Unpack stages the directory that a tar stream contains.
func (s *Stage) Unpack(r io.Reader) error {
	if err := os.Mkdir(s.Path(), 0o777); err != nil { // the umask applies
		return s.withTargetPath(err)
	}
	return s.withTargetPath(Unpack(r, s.Path()))
}

// withTargetPath rewrites a path in an error so that it refers to the target, not to the stage.
func (s *Stage) withTargetPath(err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		if rest, staged := strings.CutPrefix(pathErr.Path, s.Path()); staged {
			pathErr.Path = s.target + rest
		}
	}
	return err
}

// Close removes the stage, including anything that has not been merged.
func (s *Stage) Close() error { return RemoveAll(s.dir) }

// RemoveAll is like [os.RemoveAll], but also removes read-only directories that the process owns.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // if this fails, the second removal reports it
		}
		return nil
	})
	return os.RemoveAll(path)
}
