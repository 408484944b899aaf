package archive

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ErrGitData means that a copy would change the data of an existing git repository. That could discard
// commits, and install hooks or settings that git would then run on this machine.
var ErrGitData = errors.New("this would change the data of an existing git repository, so nothing was copied")

func gitRefusal(path string) error { return &fs.PathError{Op: "copy to", Path: path, Err: ErrGitData} }

// CheckOutsideGit fails with ErrGitData if a path is, or lies in, the data of an existing git repository.
func CheckOutsideGit(path string) error {
	path, err := Resolve(path)
	if err != nil {
		return err
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if isGitData(path) {
			return gitRefusal(path)
		}
		if exists(filepath.Join(path, ".git")) {
			return nil // a work tree, which may itself lie in a bare repository
		}
	}
	return nil
}

// IsGitName reports whether some file system takes a name for ".git".
func IsGitName(name string) bool {
	name = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
			return -1 // HFS+ ignores these
		}
		return r
	}, name)
	// NTFS ignores a stream's name and trailing dots and spaces, and has short names.
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// isGitData judges the last step of a resolved path.
func isGitData(path string) bool {
	if !IsGitName(filepath.Base(path)) {
		// A bare repository, or the folder that a .git file points to.
		return exists(path+"/HEAD") && exists(path+"/objects") && exists(path+"/refs")
	}
	parent := filepath.Dir(path)
	siblings, _ := os.ReadDir(parent) // a folder that does not exist yet has none
	siblings = slices.DeleteFunc(siblings, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), TempPrefix) })
	if exists(path) || slices.ContainsFunc(siblings, func(e fs.DirEntry) bool { return IsGitName(e.Name()) }) {
		return true
	}
	// A new .git among the files of a work tree would take them over from their repository.
	return len(siblings) > 0 && inWorkTree(parent)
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
