package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

var (
	errFolderInTheWay = errors.New("it is a folder, and the copy has a file there; remove it, or copy elsewhere")
	errFileInTheWay   = errors.New("it is a file, and the copy has a folder there; remove it, or copy elsewhere")
	// An earlier copy may have left the link, aimed wherever its sandbox chose.
	errLinkInTheWay = errors.New("it is a link, and nothing is copied through one; remove it, or copy elsewhere")
)

// move takes a staged file, link or whole new folder to its place, by way of a temporary name beside that place.
type move struct{ from, beside, to string }

type merger struct {
	force bool
	moves []move
}

// Merge moves the staged file to the target, or merges the staged folder into the target.
//
// It first checks every name, then moves everything beside its place, and only then renames. So a refusal, a
// folder that cannot be written or a full disk changes nothing. No link is followed. A file that is replaced
// keeps its mode and, as far as the caller may give it away, its owner. Unless force is set, a merge that would
// change an existing git repository's data fails with ErrGitData.
func (s *Stage) Merge(force bool) error {
	if !force {
		if err := CheckOutsideGit(s.target); err != nil {
			return err
		}
	}
	m := &merger{force: force}
	if err := m.plan(s.Path(), s.target); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(s.target), 0o777); err != nil { // less the umask
		return err
	}
	defer m.discard()
	for _, move := range m.moves {
		if err := relocate(move.from, move.beside); err != nil {
			return writeFailure(move.to, err)
		}
	}
	for ; len(m.moves) > 0; m.moves = m.moves[1:] {
		move := m.moves[0]
		if err := os.Rename(move.beside, move.to); err != nil {
			return writeFailure(move.to, err)
		}
	}
	return nil
}

// discard removes the temporary names of the moves that a failure has cut short.
func (m *merger) discard() {
	for _, move := range m.moves {
		_ = RemoveAll(move.beside)
	}
}

func (m *merger) plan(from, to string) error {
	staged, err := os.Lstat(from)
	if err != nil {
		return err
	}
	existing, err := os.Lstat(to)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	mayBeGit := IsGitName(filepath.Base(to)) || existing != nil && existing.IsDir()
	if mayBeGit && !m.force && isGitData(to) {
		return gitRefusal(to)
	}
	switch {
	case existing == nil:
	case staged.IsDir() && existing.IsDir():
		return m.planFolder(from, to)
	case existing.IsDir():
		return &fs.PathError{Op: "copy to", Path: to, Err: errFolderInTheWay}
	case staged.IsDir() && existing.Mode()&fs.ModeSymlink != 0:
		return &fs.PathError{Op: "copy to", Path: to, Err: errLinkInTheWay}
	case staged.IsDir():
		return &fs.PathError{Op: "copy to", Path: to, Err: errFileInTheWay}
	case staged.Mode().IsRegular():
		if err := inherit(from, to); err != nil {
			return writeFailure(to, err)
		}
	}
	m.moves = append(m.moves, move{from: from, beside: tempBeside(to), to: to})
	return nil
}

func (m *merger) planFolder(from, to string) error {
	// The staged folder is about to be emptied, and the existing folder keeps its own mode.
	if err := os.Chmod(from, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := m.plan(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// inherit gives a staged file the mode and owner of the file that readers of existing get today, even through a link.
func inherit(staged, existing string) error {
	old, err := os.Stat(existing)
	if err != nil || !old.Mode().IsRegular() {
		return nil //nolint:nilerr // a link to nothing has no mode to keep
	}
	inheritOwner(old, func(uid, gid int) error { return os.Chown(staged, uid, gid) })
	return os.Chmod(staged, old.Mode().Perm())
}

// relocate is os.Rename that also moves a read-only folder, and copies to another file system.
func relocate(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	readOnly := info.IsDir() && info.Mode()&0o200 == 0
	if readOnly { // moving a folder rewrites its ".."
		if err := os.Chmod(from, info.Mode()|0o200); err != nil {
			return err
		}
	}
	err = os.Rename(from, to)
	if errors.Is(err, syscall.EXDEV) {
		return copyAcross(from, to, info)
	}
	if err == nil && readOnly {
		return os.Chmod(to, info.Mode())
	}
	return err
}

func copyAcross(from, to string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	copyContent := copyFile
	if info.IsDir() {
		copyContent = copyFolder
	}
	if err := copyContent(from, to); err != nil {
		return err
	}
	if err := os.Chtimes(to, info.ModTime(), info.ModTime()); err != nil {
		return err
	}
	inheritOwner(info, func(uid, gid int) error { return os.Chown(to, uid, gid) })
	return os.Chmod(to, info.Mode().Perm())
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return WriteFile(to, source, 0o600)
}

func copyFolder(from, to string) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(Pack(w, from)) }()
	return Unpack(r, to)
}
