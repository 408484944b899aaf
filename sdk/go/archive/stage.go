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

// Stage holds a file or folder on its way to a target, which does not change until Merge. It must be closed.
type Stage struct {
	target string
	// dir is private to the stage. It is on the target's file system if possible, so that merging only renames.
	dir string
}

// NewStage returns an empty stage for a target, which need not exist.
func NewStage(target string) (*Stage, error) {
	target, err := Resolve(target)
	if err != nil {
		return nil, err
	}
	near := target
	for !isFolder(near) && near != filepath.Dir(near) {
		near = filepath.Dir(near)
	}
	dir, err := os.MkdirTemp(near, TempPrefix)
	if errors.Is(err, fs.ErrPermission) && near == target {
		dir, err = os.MkdirTemp("", TempPrefix) // the folders below the target may still be writable
	}
	if err != nil {
		return nil, writeFailure(target, err)
	}
	stage := &Stage{target: target, dir: dir}
	// If this process is killed, git must not offer to commit what it leaves behind.
	if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		_ = stage.Close()
		return nil, writeFailure(target, err)
	}
	return stage, nil
}

// Resolve returns the absolute form of a path, with no links before its last step. The path need not exist.
func Resolve(path string) (string, error) {
	if !isFolder(path) {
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
		return resolved, err
	}
	// The working directory may be spelled with links, after which ".." means something else.
	workingDir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the working directory: %w", err)
	}
	workingDir, err = filepath.EvalSymlinks(workingDir)
	return filepath.Join(workingDir, resolved), err
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// Path is where the staged file or folder is. A caller may create it there, and edit it before Merge.
func (s *Stage) Path() string { return filepath.Join(s.dir, "copy") }

// Unpack stages the folder that a tar stream holds.
func (s *Stage) Unpack(r io.Reader) error {
	if err := os.Mkdir(s.Path(), 0o777); err != nil { // less the umask, as mkdir does
		return s.atTarget(err)
	}
	return s.atTarget(Unpack(r, s.Path()))
}

// atTarget has an error name the path at the target, and not the stage's.
func (s *Stage) atTarget(err error) error {
	var failure *fs.PathError
	if errors.As(err, &failure) {
		if rest, staged := strings.CutPrefix(failure.Path, s.Path()); staged {
			failure.Path = s.target + rest
		}
	}
	return err
}

// Close removes whatever has not been merged.
func (s *Stage) Close() error { return RemoveAll(s.dir) }

// RemoveAll is os.RemoveAll for a copy of the caller's own, whose folders may forbid writing.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // the second removal reports what is still wrong
		}
		return nil
	})
	return os.RemoveAll(path)
}
