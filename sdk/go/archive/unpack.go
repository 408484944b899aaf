package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const bufferSize = 256 << 10

// TempPrefix starts the name of a file that is still being written.
const TempPrefix = ".paddock-tmp-"

// ErrInvalid means that a stream is not a whole tar archive, or has an entry
// that would land outside the target.
var ErrInvalid = errors.New("invalid archive")

// Unpack merges a tar stream, plain or gzipped, into dir, which must exist.
//
// Nothing is written outside dir, whatever names and links the stream holds and
// whatever links dir already has. Each file appears whole or not at all. Existing
// files are replaced only after the whole stream has been read, and a failure
// before then removes what was added. Owners, set-ID bits, devices and pipes are
// dropped, the umask applies, and existing files and folders keep their modes.
func Unpack(r io.Reader, dir string) error {
	u, err := newUnpacker(dir)
	if err != nil {
		return err
	}
	defer u.close()
	if err := Walk(r, u.entry); err != nil {
		return err
	}
	return u.finish()
}

// Walk calls fn with each entry of a tar stream, plain or gzipped. It fails at a name or a hard link that leads outside the top folder.
func Walk(r io.Reader, fn func(header *tar.Header, content io.Reader) error) error {
	plain, err := decompress(r)
	for in := tar.NewReader(plain); err == nil; {
		header, nextErr := in.Next()
		if errors.Is(nextErr, io.EOF) {
			return nil
		} else if nextErr != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, nextErr)
		}
		if _, err = local(header.Name); err == nil && header.Typeflag == tar.TypeLink {
			_, err = local(header.Linkname)
		}
		if err == nil {
			err = fn(header, in)
		}
	}
	return err
}

// WriteFile writes one file as Unpack does: whole or not at all, and never through a link.
// The mode is for a new file, since an existing file keeps its own.
func WriteFile(name string, content io.Reader, mode fs.FileMode) error {
	u, err := newUnpacker(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer u.close()
	header := &tar.Header{Name: filepath.Base(name), Typeflag: tar.TypeReg, Mode: int64(mode.Perm())}
	if err := u.entry(header, content); err != nil {
		return err
	}
	return u.finish()
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(3)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.Equal(magic, []byte{0x1f, 0x8b, 8}) {
		return buffered, nil
	}
	plain, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return plain, nil
}

type unpacker struct {
	root   *os.Root
	buffer []byte
	// folders has the folders that are known to exist, and says whether this unpacker made them.
	folders map[string]bool
	// made are the archive's new folders. They get their modes last, as those may forbid writing.
	made []*tar.Header
	// added are the new names, in order, which a failure removes again.
	added []string
	// replacements has the temporary name that holds the new content of each existing name.
	replacements map[string]string
}

func newUnpacker(dir string) (*unpacker, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &unpacker{
		root:         root,
		buffer:       make([]byte, bufferSize),
		folders:      map[string]bool{".": false},
		replacements: map[string]string{},
	}, nil
}

// close undoes whatever finish has not made final. Its caller already has an error to report.
func (u *unpacker) close() {
	for _, temp := range u.replacements {
		_ = u.root.Remove(temp)
	}
	for _, name := range slices.Backward(u.added) {
		_ = u.root.Remove(name)
	}
	_ = u.root.Close()
}

func local(name string) (string, error) {
	clean := filepath.Clean(filepath.FromSlash(name))
	if !filepath.IsLocal(clean) || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%w: %q is outside the target folder", ErrInvalid, name)
	}
	return clean, nil
}

func (u *unpacker) entry(header *tar.Header, content io.Reader) error {
	name, err := local(header.Name)
	if err != nil || name == "." {
		return err
	}
	if _, err := u.mkdir(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		made, err := u.mkdir(name, permissions(header)|0o700)
		if made {
			u.made = append(u.made, &tar.Header{Name: name, Mode: header.Mode, ModTime: header.ModTime})
		}
		return err
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.place(name, func(temp string, old fs.FileInfo) error { return u.write(temp, header, content, old) })
	case tar.TypeSymlink:
		return u.place(name, func(temp string, _ fs.FileInfo) error { return u.root.Symlink(header.Linkname, temp) })
	case tar.TypeLink:
		first, err := local(header.Linkname)
		if err != nil || first == name {
			return err
		}
		if temp, waiting := u.replacements[first]; waiting {
			first = temp
		}
		return u.place(name, func(temp string, _ fs.FileInfo) error { return u.root.Link(first, temp) })
	}
	return nil
}

// mkdir makes sure that a folder and its parents exist, and reports whether it made the folder.
func (u *unpacker) mkdir(name string, mode fs.FileMode) (made bool, err error) {
	if _, known := u.folders[name]; known {
		return false, nil
	}
	if _, err := u.mkdir(filepath.Dir(name), 0o755); err != nil {
		return false, err
	}
	if err := u.root.Mkdir(name, mode); err != nil {
		if info, statErr := u.root.Stat(name); statErr != nil || !info.IsDir() {
			return false, err
		}
		u.folders[name] = false
		return false, nil
	}
	u.folders[name] = true
	u.added = append(u.added, name)
	return true, nil
}

// place has create make an entry under a temporary name, and never opens name, which may be a link.
// create is told what the entry replaces, if anything.
func (u *unpacker) place(name string, create func(temp string, old fs.FileInfo) error) error {
	var old fs.FileInfo
	if inNewFolder := u.folders[filepath.Dir(name)]; !inNewFolder {
		old, _ = u.root.Lstat(name) // if the name is unusable, the rename says why
	}
	if old != nil && old.IsDir() {
		return u.failure(name, syscall.EISDIR)
	}
	temp := tempBeside(name)
	err := create(temp, old)
	if err == nil && old == nil {
		err = u.root.Rename(temp, name)
	}
	if err != nil {
		_ = u.root.Remove(temp)
		return u.failure(name, err)
	}
	if old == nil {
		u.added = append(u.added, name)
		return nil
	}
	if earlier, repeated := u.replacements[name]; repeated {
		_ = u.root.Remove(earlier)
	}
	u.replacements[name] = temp
	return nil
}

func tempBeside(name string) string { return filepath.Join(filepath.Dir(name), TempPrefix+rand.Text()) }

func (u *unpacker) failure(name string, err error) error {
	return writeFailure(filepath.Join(u.root.Name(), name), err)
}

// writeFailure names the path that the user knows, since a temporary name means nothing to them.
func writeFailure(path string, err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}

func (u *unpacker) write(name string, header *tar.Header, content io.Reader, old fs.FileInfo) error {
	replacesFile := old != nil && old.Mode().IsRegular()
	mode := permissions(header)
	if replacesFile {
		mode = 0o600 // the old file may be private
	}
	f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, u.buffer)
	if err == nil && replacesFile {
		inheritOwner(old, f.Chown)
		err = f.Chmod(old.Mode().Perm())
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return err
	}
	return u.root.Chtimes(name, header.ModTime, header.ModTime)
}

func (u *unpacker) finish() error {
	u.added = nil
	for name, temp := range u.replacements {
		if err := u.root.Rename(temp, name); err != nil {
			return u.failure(name, err)
		}
		delete(u.replacements, name)
	}
	for _, dir := range slices.Backward(u.made) {
		if err := u.root.Chtimes(dir.Name, dir.ModTime, dir.ModTime); err != nil {
			return err
		}
		if mode := permissions(dir); mode&0o700 != 0o700 {
			if err := u.root.Chmod(dir.Name, mode&^0o022); err != nil {
				return err
			}
		}
	}
	return nil
}

func permissions(header *tar.Header) fs.FileMode { return fs.FileMode(header.Mode & 0o777) }
