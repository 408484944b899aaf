package cli

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// asideSuffix names the sandbox's version of a file when the local version must stay.
const asideSuffix = ".sandbox"

// reconciler edits the staged copy of an output until merging it loses nothing on either side. It removes what
// the command left alone, and renames what would overwrite the user's work. Names are paths from the working
// directory, and from the top of the stage.
type reconciler struct {
	*runCopies

	// before is the output's.
	before map[string]paddock.Entry
	staged string
	notes  []string
	// executable has the inputs whose executable bit the command set or cleared.
	executable map[string]bool
}

func (r *reconciler) stagedPath(name string) string { return filepath.Join(r.staged, name) }
func (r *reconciler) localPath(name string) string  { return filepath.Join(r.here, name) }

// lstat returns nil for a path that cannot be reached. The merge reports any reason other than absence.
func lstat(path string) fs.FileInfo {
	info, _ := os.Lstat(path)
	return info
}

// reconcile reports whether anything of a name is left to merge.
func (r *reconciler) reconcile(name string) (bool, error) {
	staged, err := os.Lstat(r.stagedPath(name))
	if err != nil {
		return false, err
	}
	if r.isWholeRepository(name, staged) {
		return r.reconcileRepository(name, staged)
	}
	if staged.IsDir() {
		return r.reconcileFolder(name, staged)
	}
	return r.reconcileFile(name, staged)
}

func (r *reconciler) reconcileFolder(name string, staged fs.FileInfo) (bool, error) {
	dir := r.stagedPath(name)
	if err := os.Chmod(dir, staged.Mode()|0o700); err != nil {
		return false, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return false, err
	}
	isNew := r.before[name].Type != paddock.TypeDirectory
	wanted := isNew || name == "."
	for _, entry := range entries {
		left, err := r.reconcile(filepath.Join(name, entry.Name()))
		if err != nil {
			return false, err
		}
		wanted = wanted || left
	}
	if !wanted {
		return false, os.Remove(dir)
	}
	if err := os.Chmod(dir, staged.Mode()); err != nil {
		return false, err
	}
	if local := lstat(r.localPath(name)); r.before != nil && local != nil && !local.IsDir() {
		return true, r.keepBoth(name, "is not a folder here")
	}
	return true, nil
}

func (r *reconciler) reconcileFile(name string, staged fs.FileInfo) (bool, error) {
	local := lstat(r.localPath(name))
	before, existed := r.before[name]
	stampWhenSent, sent := r.sentAs(name, &before)
	editedHere := stampOf(local) != stampWhenSent
	if !sent {
		editedHere = stampOf(local).changed >= r.began.UnixNano()
	}
	if sent && staged.Mode().IsRegular() && (staged.Mode()^fs.FileMode(before.Mode))&0o100 != 0 {
		r.noteExecutable(name, staged.Mode()&0o100 != 0)
	}
	untouched := r.looksUntouched(name, staged)
	if untouched && (editedHere || !sent) {
		return false, os.Remove(r.stagedPath(name))
	}
	// A command can also rewrite a file and restore its time, so an input's content has the last word.
	unrelated := existed && !sent && local != nil
	if (untouched || editedHere || unrelated) && sameContent(r.stagedPath(name), r.localPath(name)) {
		return false, os.Remove(r.stagedPath(name))
	}
	switch {
	case r.before != nil && local != nil && local.IsDir():
		return true, r.keepBoth(name, "is a folder here")
	case editedHere && local == nil:
		return true, r.keepBoth(name, "was removed here during the run")
	case editedHere:
		return true, r.keepBoth(name, "was changed here during the run")
	case unrelated:
		return true, r.keepBoth(name, "is not the file that the sandbox started with")
	}
	return true, nil
}

// looksUntouched compares a staged file or link with what the sandbox held before the command.
func (r *reconciler) looksUntouched(name string, staged fs.FileInfo) bool {
	before := r.before[name]
	if staged.Mode().IsRegular() {
		return before.Type == paddock.TypeFile && before.Size == staged.Size() &&
			before.ModifiedAt.Equal(staged.ModTime())
	}
	target, err := os.Readlink(r.stagedPath(name))
	return err == nil && before.Type == paddock.TypeSymlink && before.LinkTarget == target
}

// isWholeRepository reports whether a name is git data that comes back whole or not at all.
func (r *reconciler) isWholeRepository(name string, staged fs.FileInfo) bool {
	if r.before == nil {
		return false // the merge refuses to overwrite a repository
	}
	namedGit := archive.IsGitName(filepath.Base(name))
	if r.flags.force {
		return namedGit && lstat(r.localPath(name)) == nil
	}
	return namedGit || staged.IsDir() && r.isLocalGitData(name)
}

func (r *reconciler) isLocalGitData(name string) bool {
	return errors.Is(archive.CheckOutsideGit(r.localPath(name)), archive.ErrGitData)
}

func (r *reconciler) reconcileRepository(name string, staged fs.FileInfo) (bool, error) {
	changed, err := r.repositoryChanged(name)
	if err != nil {
		return false, err
	}
	if !changed {
		return false, archive.RemoveAll(r.stagedPath(name))
	}
	if r.flags.force || !r.isLocalGitData(name) {
		return true, nil
	}
	if staged.IsDir() {
		// Without this file, git would offer to commit the second repository's files.
		err := archive.WriteFile(r.stagedPath(name+"/.gitignore"), strings.NewReader("*\n"), 0o644)
		if err != nil {
			return false, err
		}
	}
	return true, r.keepBoth(name, "is git's own data, which only --force writes to")
}

func (r *reconciler) repositoryChanged(name string) (changed bool, err error) {
	_, existed := r.before[name]
	changed = !existed
	err = filepath.WalkDir(r.stagedPath(name), func(file string, entry fs.DirEntry, err error) error {
		// Even `git status` rewrites the index.
		if err != nil || changed || entry.IsDir() || entry.Name() == "index" {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		inner := strings.TrimPrefix(file, r.staged+"/")
		changed = !r.looksUntouched(inner, info) && !sameContent(file, r.localPath(inner))
		return nil
	})
	return changed, err
}

// keepBoth gives the sandbox's version of a name another name that is free on both sides.
func (r *reconciler) keepBoth(name, why string) error {
	const longestName = 255
	dir, base := filepath.Split(name)
	stem := dir + base[:min(len(base), longestName-len(asideSuffix+"-9999"))] + asideSuffix
	aside := stem
	for n := 2; lstat(r.localPath(aside)) != nil || lstat(r.stagedPath(aside)) != nil; n++ {
		aside = fmt.Sprintf("%s-%d", stem, n)
	}
	delete(r.executable, name)
	// The sandbox's version of a private file is private too.
	local := lstat(r.localPath(name))
	staged := lstat(r.stagedPath(name))
	if local != nil && local.Mode().IsRegular() && staged != nil && staged.Mode().IsRegular() {
		if err := os.Chmod(r.stagedPath(name), local.Mode().Perm()); err != nil {
			return err
		}
	}
	r.notes = append(r.notes, fmt.Sprintf("%s %s, so the sandbox's version is saved as %s", name, why, aside))
	return os.Rename(r.stagedPath(name), r.stagedPath(aside))
}

// noteRemovals tells of the inputs that the command removed. Nothing that runs in a sandbox removes a local file.
func (r *reconciler) noteRemovals() {
	const shown = 5
	var removed []string
	for name, entry := range r.before {
		_, sent := r.sentAs(name, &entry)
		inGit := slices.ContainsFunc(strings.Split(name, "/"), archive.IsGitName)
		if !sent || inGit || entry.Type == paddock.TypeDirectory {
			continue
		}
		if lstat(r.stagedPath(name)) == nil && lstat(r.localPath(name)) != nil {
			removed = append(removed, name)
		}
	}
	if len(removed) == 0 {
		return
	}
	slices.Sort(removed)
	list := strings.Join(removed[:min(len(removed), shown)], ", ")
	if len(removed) > shown {
		list += fmt.Sprintf(" and %d more", len(removed)-shown)
	}
	r.notes = append(r.notes, "the command removed files that are kept here: "+list)
}

func (r *reconciler) noteExecutable(name string, executable bool) {
	if r.executable == nil {
		r.executable = map[string]bool{}
	}
	r.executable[name] = executable
}

// applyExecutableBits carries over the only part of a mode that git tracks. A private file stays private.
func (r *reconciler) applyExecutableBits() error {
	for name, executable := range r.executable {
		local := lstat(r.localPath(name))
		if local == nil || !local.Mode().IsRegular() {
			continue
		}
		mode := local.Mode() &^ 0o111
		if executable {
			mode |= mode & 0o444 >> 2 // for whoever may read it
		}
		if err := os.Chmod(r.localPath(name), mode); err != nil {
			return err
		}
	}
	return nil
}

// sameContent reports whether two paths are files with the same bytes, or links with the same target.
func sameContent(a, b string) bool {
	first := lstat(a)
	second := lstat(b)
	if first == nil || second == nil || first.Mode().Type() != second.Mode().Type() || first.Size() != second.Size() {
		return false
	}
	firstSum, firstErr := contentSum(a, first)
	secondSum, secondErr := contentSum(b, second)
	return firstErr == nil && secondErr == nil && bytes.Equal(firstSum, secondSum)
}

func contentSum(path string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		target, err := os.Readlink(path)
		return []byte(target), err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return sum.Sum(nil), err
}
