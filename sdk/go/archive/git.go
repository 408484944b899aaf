package archive

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrGitData means that a copy would change the .git directory of an existing repository. Such a change could discard
// commits, or install hooks and settings that git would then run on this machine.
var ErrGitData = errors.New("this would change the data of an existing git repository, so nothing was copied")

func gitDataError(path string) error {
	return &fs.PathError{Op: "copy to", Path: path, Err: ErrGitData}
}

// CheckOutsideGit returns [ErrGitData] if a path is, or is inside, the .git directory of an existing repository or a
// bare repository.
func CheckOutsideGit(path string) error {
	path, err := Resolve(path)
	if err != nil {
		return err
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if isGitData(path) {
			return gitDataError(path)
		}
		if exists(filepath.Join(path, ".git")) {
			return nil // path is a work tree, which is safe even inside a bare repository
		}
	}
	return nil
}

// IsGitName reports whether any common file system treats a name as ".git".
func IsGitName(name string) bool {
	name = strings.Map(func(r rune) rune {
		if isIgnoredByHFS(r) {
			return -1
		}
		return r
	}, name)

	// NTFS ignores a stream name and trailing dots and spaces, and gives .git the short name GIT~1.
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// isIgnoredByHFS reports whether HFS+ skips a character when it compares names.
func isIgnoredByHFS(r rune) bool {
	return (r >= 0x200c && r <= 0x200f) || (r >= 0x202a && r <= 0x202e) || (r >= 0x206a && r <= 0x206f) || r == 0xfeff
}

// isGitData reports whether writing to a resolved path would affect an existing repository. It considers only the
// path's last element.
func isGitData(path string) bool {
	if !IsGitName(filepath.Base(path)) {
		// The path may be a bare repository, or the directory that a .git file points to.
		return exists(path+"/HEAD") && exists(path+"/objects") && exists(path+"/refs")
	}
	if exists(path) {
		return true
	}

	parent := filepath.Dir(path)
	entries, _ := os.ReadDir(parent) // the parent may not exist yet
	hasSiblings := false
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), TempPrefix) {
			continue
		}
		if IsGitName(entry.Name()) {
			return true
		}
		hasSiblings = true
	}
	// A new .git among the files of a work tree would take those files away from their repository.
	return hasSiblings && inWorkTree(parent)
}

func inWorkTree(dir string) bool {
	for !exists(filepath.Join(dir, ".git")) {
		if dir == filepath.Dir(dir) {
			return false
		}
		dir = filepath.Dir(dir)
	}
	return true
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
