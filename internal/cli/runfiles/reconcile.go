package runfiles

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

// ConflictSuffix is added to the name of the sandbox's version of a file when the local version must be kept.
const ConflictSuffix = ".sandbox"

// reconciler edits the staged copy of an output so that merging it into the working directory loses nothing on either
// side. It removes what the command did not change, and renames what would overwrite the user's work.
//
// A name is a path relative to the working directory, and equally to the staging directory.
type reconciler struct {
	*Transfer

	// before is Output.before.
	before   map[string]paddock.Entry
	stageDir string
	warnings []string
	// executable has the new executable bit of each input in which the command changed that bit.
	executable map[string]bool
}

func (r *reconciler) stagedPath(name string) string { return filepath.Join(r.stageDir, name) }

// lstat returns nil for a path that cannot be reached. If the reason is not absence, the merge reports it later.
func lstat(path string) fs.FileInfo {
	info, _ := os.Lstat(path)
	return info
}

// reconcile handles a name and everything below it, and reports whether any of that is left to merge.
func (r *reconciler) reconcile(name string) (bool, error) {
	staged, err := os.Lstat(r.stagedPath(name))
	if err != nil {
		return false, err
	}

	switch {
	case r.isAtomicGitData(name, staged):
		return r.reconcileGitData(name, staged)
	case staged.IsDir():
		return r.reconcileDirectory(name, staged)
	default:
		return r.reconcileFile(name, staged)
	}
}

func (r *reconciler) reconcileDirectory(name string, staged fs.FileInfo) (bool, error) {
	// The directory may be read-only, and its entries are about to be removed or renamed.
	dir := r.stagedPath(name)
	if err := os.Chmod(dir, staged.Mode()|0o700); err != nil {
		return false, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return false, err
	}

	isNew := r.before[name].Type != paddock.TypeDirectory
	needed := isNew || name == "."
	for _, entry := range entries {
		remains, err := r.reconcile(filepath.Join(name, entry.Name()))
		if err != nil {
			return false, err
		}
		needed = needed || remains
	}
	if !needed {
		return false, os.Remove(dir)
	}
	if err := os.Chmod(dir, staged.Mode()); err != nil {
		return false, err
	}
	if local := lstat(r.localPath(name)); r.before != nil && local != nil && !local.IsDir() {
		return true, r.keepBoth(name, "is not a directory here")
	}
	return true, nil
}

func (r *reconciler) reconcileFile(name string, staged fs.FileInfo) (bool, error) {
	local := lstat(r.localPath(name))
	before, existed := r.before[name]
	uploadStamp, uploaded := r.stampAtUpload(name, &before)

	editedLocally := stampOf(local) != uploadStamp
	if !uploaded {
		editedLocally = stampOf(local).ctime >= r.started.UnixNano()
	}
	if uploaded && staged.Mode().IsRegular() && isExecutable(staged.Mode()) != isExecutable(fs.FileMode(before.Mode)) {
		r.executable[name] = isExecutable(staged.Mode())
	}

	unchanged := r.looksUnchanged(name, staged)
	if unchanged && (editedLocally || !uploaded) {
		return false, os.Remove(r.stagedPath(name))
	}

	// A command can rewrite a file and then restore its time, so an input that looks unchanged is compared by content.
	// So are the files that would otherwise conflict.
	unrelated := existed && !uploaded && local != nil
	if (unchanged || editedLocally || unrelated) && sameContent(r.stagedPath(name), r.localPath(name)) {
		return false, os.Remove(r.stagedPath(name))
	}

	switch {
	case r.before != nil && local != nil && local.IsDir():
		return true, r.keepBoth(name, "is a directory here")
	case editedLocally && local == nil:
		return true, r.keepBoth(name, "was removed here during the run")
	case editedLocally:
		return true, r.keepBoth(name, "was changed here during the run")
	case unrelated:
		return true, r.keepBoth(name, "is not the file that the sandbox started with")
	default:
		return true, nil
	}
}

func isExecutable(mode fs.FileMode) bool { return mode&0o100 != 0 }

// looksUnchanged compares the metadata of a staged file or link with what the sandbox held before the command.
func (r *reconciler) looksUnchanged(name string, staged fs.FileInfo) bool {
	before := r.before[name]
	if staged.Mode().IsRegular() {
		return before.Type == paddock.TypeFile && before.Size == staged.Size() && before.ModifiedAt.Equal(staged.ModTime())
	}
	target, err := os.Readlink(r.stagedPath(name))
	return err == nil && before.Type == paddock.TypeSymlink && before.LinkTarget == target
}

// isAtomicGitData reports whether name is a git repository's data that must be copied back whole or not at all.
func (r *reconciler) isAtomicGitData(name string, staged fs.FileInfo) bool {
	if r.before == nil {
		return false // the merge itself refuses to overwrite a repository
	}
	hasGitName := archive.IsGitName(filepath.Base(name))
	if r.options.Force {
		return hasGitName && lstat(r.localPath(name)) == nil
	}
	return hasGitName || (staged.IsDir() && r.isLocalGitData(name))
}

func (r *reconciler) isLocalGitData(name string) bool {
	return errors.Is(archive.CheckOutsideGit(r.localPath(name)), archive.ErrGitData)
}

func (r *reconciler) reconcileGitData(name string, staged fs.FileInfo) (bool, error) {
	changed, err := r.gitDataChanged(name)
	if err != nil {
		return false, err
	}
	if !changed {
		return false, archive.RemoveAll(r.stagedPath(name))
	}
	if r.options.Force || !r.isLocalGitData(name) {
		return true, nil
	}

	if staged.IsDir() {
		// Without this file, git would offer to commit the renamed repository's files.
		if err := archive.WriteFile(r.stagedPath(name+"/.gitignore"), strings.NewReader("*\n"), 0o644); err != nil {
			return false, err
		}
	}
	return true, r.keepBoth(name, "is git's own data, which is only overwritten with --force")
}

func (r *reconciler) gitDataChanged(name string) (bool, error) {
	_, existed := r.before[name]
	changed := !existed
	err := filepath.WalkDir(r.stagedPath(name), func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// The index does not count, because even `git status` rewrites it.
		if changed || entry.IsDir() || entry.Name() == "index" {
			return nil
		}

		info, err := os.Lstat(file)
		if err != nil {
			return err
		}
		fileName := strings.TrimPrefix(file, r.stageDir+"/")
		changed = !r.looksUnchanged(fileName, info) && !sameContent(file, r.localPath(fileName))
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("compare %s with the local repository: %w", name, err)
	}
	return changed, nil
}

// keepBoth renames the sandbox's version of name, so that the merge leaves the local version alone. The reason
// completes a sentence that begins with the name.
func (r *reconciler) keepBoth(name, reason string) error {
	renamed := r.unusedConflictName(name)
	delete(r.executable, name)

	// The sandbox's version of a private file must be private too.
	local := lstat(r.localPath(name))
	staged := lstat(r.stagedPath(name))
	if local != nil && local.Mode().IsRegular() && staged != nil && staged.Mode().IsRegular() {
		if err := os.Chmod(r.stagedPath(name), local.Mode().Perm()); err != nil {
			return err
		}
	}

	r.warnings = append(r.warnings, fmt.Sprintf("%s %s, so the sandbox's version is saved as %s", name, reason, renamed))
	return os.Rename(r.stagedPath(name), r.stagedPath(renamed))
}

// unusedConflictName returns NAME.sandbox, or NAME.sandbox-2 and so on if either side already has that name.
func (r *reconciler) unusedConflictName(name string) string {
	const maxBaseLength = 255 - len(ConflictSuffix+"-9999")
	dir, base := filepath.Split(name)
	stem := dir + base[:min(len(base), maxBaseLength)] + ConflictSuffix

	candidate := stem
	for n := 2; lstat(r.localPath(candidate)) != nil || lstat(r.stagedPath(candidate)) != nil; n++ {
		candidate = fmt.Sprintf("%s-%d", stem, n)
	}
	return candidate
}

// warnOfRemovals names the inputs that the command removed. They stay on this machine, because nothing that runs in a
// sandbox may remove a local file.
func (r *reconciler) warnOfRemovals() {
	var removed []string
	for name, entry := range r.before {
		_, uploaded := r.stampAtUpload(name, &entry)
		inGit := slices.ContainsFunc(strings.Split(name, "/"), archive.IsGitName)
		if !uploaded || inGit || entry.Type == paddock.TypeDirectory {
			continue
		}
		if lstat(r.stagedPath(name)) == nil && lstat(r.localPath(name)) != nil {
			removed = append(removed, name)
		}
	}
	if len(removed) == 0 {
		return
	}

	const maxListed = 5
	slices.Sort(removed)
	list := strings.Join(removed[:min(len(removed), maxListed)], ", ")
	if len(removed) > maxListed {
		list += fmt.Sprintf(" and %d more", len(removed)-maxListed)
	}
	r.warnings = append(r.warnings, "the command removed these files in the sandbox, but they are kept here: "+list)
}

// applyExecutableBits copies back the only part of a mode that git tracks. A private file stays private.
func (r *reconciler) applyExecutableBits() error {
	for name, executable := range r.executable {
		local := lstat(r.localPath(name))
		if local == nil || !local.Mode().IsRegular() {
			continue
		}

		mode := local.Mode() &^ 0o111
		if executable {
			mode |= (mode & 0o444) >> 2 // whoever may read the file may execute it
		}
		if err := os.Chmod(r.localPath(name), mode); err != nil {
			return err
		}
	}
	return nil
}

// sameContent reports whether two paths are files with the same bytes, or links with the same target.
func sameContent(pathA, pathB string) bool {
	infoA := lstat(pathA)
	infoB := lstat(pathB)
	if infoA == nil || infoB == nil || infoA.Mode().Type() != infoB.Mode().Type() || infoA.Size() != infoB.Size() {
		return false
	}
	sumA, errA := fingerprint(pathA, infoA)
	sumB, errB := fingerprint(pathB, infoB)
	return errA == nil && errB == nil && bytes.Equal(sumA, sumB)
}

// fingerprint returns a file's hash or a link's target.
func fingerprint(path string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		target, err := os.Readlink(path)
		return []byte(target), err
	}

	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil, fmt.Errorf("hash %s: %w", path, err)
	}
	return hash.Sum(nil), nil
}
