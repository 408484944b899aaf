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
	errDirInTheWay  = errors.New("a directory exists where the copy has a file; remove it, or copy elsewhere")
	errFileInTheWay = errors.New("a file exists where the copy has a directory; remove it, or copy elsewhere")
	// The link is not followed, because an earlier copy may have left it, pointing wherever a sandbox chose.
	errLinkInTheWay = errors.New("a symbolic link exists where the copy has a directory; remove it, or copy elsewhere")
)

// move takes a staged file, link or new directory to its destination, by way of a temporary name next to it.
type move struct {
	from string
	temp string
	to   string
}

// merger collects the moves that merge a stage into its target.
type merger struct {
	force bool
	moves []move
}

// Merge moves the staged file to the target, or merges the staged directory into the target.
//
// It checks every path first, then moves everything next to its destination, and only then renames it into place. A
// conflict, an unwritable directory or a full disk therefore changes nothing. Symbolic links are never followed. A file
// that is replaced keeps its permissions and, if the process may set it, its owner.
//
// Unless force is set, a merge that would change the data of an existing git repository fails with [ErrGitData].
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
	if err := os.MkdirAll(filepath.Dir(s.target), 0o777); err != nil { // the umask applies
		return err
	}
	return m.apply()
}

func (m *merger) apply() error {
	defer m.removeUnfinished()
	for _, move := range m.moves {
		if err := relocate(move.from, move.temp); err != nil {
			return writeError(move.to, err)
		}
	}
	for len(m.moves) > 0 {
		move := m.moves[0]
		if err := os.Rename(move.temp, move.to); err != nil {
			return writeError(move.to, err)
		}
		m.moves = m.moves[1:]
	}
	return nil
}

// removeUnfinished removes the temporary files of the moves that did not complete.
func (m *merger) removeUnfinished() {
	for _, move := range m.moves {
		_ = RemoveAll(move.temp)
	}
}

// plan adds the moves that merge the staged path from into the path to. It changes nothing at the target.
func (m *merger) plan(from, to string) error {
	staged, err := os.Lstat(from)
	if err != nil {
		return err
	}
	existing, err := os.Lstat(to)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	existingDir := existing != nil && existing.IsDir()
	mayBeGit := existingDir || IsGitName(filepath.Base(to))
	if mayBeGit && !m.force && isGitData(to) {
		return gitDataError(to)
	}
	if existingDir && staged.IsDir() {
		return m.planDir(from, to)
	}

	if existing != nil {
		if err := checkReplaceable(existing, staged); err != nil {
			return &fs.PathError{Op: "copy to", Path: to, Err: err}
		}
		if staged.Mode().IsRegular() {
			if err := inheritAttributes(from, to); err != nil {
				return writeError(to, err)
			}
		}
	}
	m.moves = append(m.moves, move{from: from, temp: tempBeside(to), to: to})
	return nil
}

// checkReplaceable refuses to replace a directory with anything else, or anything else with a directory.
func checkReplaceable(existing, staged fs.FileInfo) error {
	if existing.IsDir() {
		return errDirInTheWay
	}
	if !staged.IsDir() {
		return nil
	}
	if existing.Mode()&fs.ModeSymlink != 0 {
		return errLinkInTheWay
	}
	return errFileInTheWay
}

func (m *merger) planDir(from, to string) error {
	// The staged directory must be writable to be emptied. Its mode is unused: the existing directory keeps its own.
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

// inheritAttributes gives a staged file the permissions and owner of the file that it replaces. If existing is a
// symbolic link, they come from the link's target, because that is the file that readers of the path see.
func inheritAttributes(staged, existing string) error {
	old, err := os.Stat(existing)
	if err != nil || !old.Mode().IsRegular() {
		return nil //nolint:nilerr // a dangling link has no attributes to inherit
	}
	inheritOwner(old, func(uid, gid int) error { return os.Chown(staged, uid, gid) })
	return os.Chmod(staged, old.Mode().Perm())
}

// relocate is like os.Rename, but it can also move a read-only directory, and copies between file systems.
func relocate(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	// Moving a directory rewrites its ".." entry, which needs write permission.
	readOnlyDir := info.IsDir() && info.Mode()&0o200 == 0
	if readOnlyDir {
		if err := os.Chmod(from, info.Mode()|0o200); err != nil {
			return err
		}
	}

	err = os.Rename(from, to)
	if errors.Is(err, syscall.EXDEV) {
		return copyAcross(from, to, info)
	}
	if err != nil {
		return err
	}
	if readOnlyDir {
		return os.Chmod(to, info.Mode())
	}
	return nil
}

// copyAcross copies a file, link or directory to another file system, with its times, owner and permissions.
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
		copyContent = copyDir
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

func copyDir(from, to string) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(Pack(w, from)) }()
	return Unpack(r, to)
}
