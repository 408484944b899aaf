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
// whatever links dir already has. Each file appears whole or not at all. Owners,
// set-ID bits, devices and pipes are dropped, the umask applies, and folders that
// already exist keep their modes.
func Unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, buffer: make([]byte, bufferSize)}
	err = Walk(r, func(header *tar.Header, content io.Reader) error {
		u.in = content
		return u.entry(header)
	})
	if err != nil {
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
func WriteFile(name string, content io.Reader, mode fs.FileMode) error {
	root, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, in: content, buffer: make([]byte, bufferSize)}
	return u.entry(&tar.Header{Name: filepath.Base(name), Typeflag: tar.TypeReg, Mode: int64(mode.Perm())})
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
	in     io.Reader
	buffer []byte
	// parent is the last folder known to exist.
	parent string
	// made are new folders. They get their modes last, as those may forbid writing.
	made []*tar.Header
}

func local(name string) (string, error) {
	clean := filepath.Clean(filepath.FromSlash(name))
	if !filepath.IsLocal(clean) || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%w: %q is outside the target folder", ErrInvalid, name)
	}
	return clean, nil
}

func (u *unpacker) entry(header *tar.Header) error {
	name, err := local(header.Name)
	if err != nil || name == "." {
		return err
	}
	if parent := filepath.Dir(name); parent != u.parent {
		if err := u.root.MkdirAll(parent, 0o755); err != nil {
			return err
		}
		u.parent = parent
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return u.mkdir(name, header)
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.replace(name, func(temp string) error { return u.write(temp, header) })
	case tar.TypeSymlink:
		return u.replace(name, func(temp string) error { return u.root.Symlink(header.Linkname, temp) })
	case tar.TypeLink:
		first, err := local(header.Linkname)
		if err != nil {
			return err
		}
		return u.replace(name, func(temp string) error { return u.root.Link(first, temp) })
	}
	return nil
}

func (u *unpacker) mkdir(name string, header *tar.Header) error {
	err := u.root.Mkdir(name, permissions(header)|0o700)
	if err == nil {
		u.made = append(u.made, &tar.Header{Name: name, Mode: header.Mode, ModTime: header.ModTime})
	} else if info, statErr := u.root.Stat(name); statErr == nil && info.IsDir() {
		return nil
	}
	return err
}

// replace renames over name and never opens it, since it may be a link.
func (u *unpacker) replace(name string, create func(temp string) error) error {
	temp := filepath.Join(filepath.Dir(name), TempPrefix+rand.Text())
	err := create(temp)
	if err == nil {
		err = u.root.Rename(temp, name)
	}
	if err != nil {
		_ = u.root.Remove(temp)
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // the temporary name means nothing to the user
		}
		return &fs.PathError{Op: "write", Path: filepath.Join(u.root.Name(), name), Err: err}
	}
	return nil
}

func (u *unpacker) write(name string, header *tar.Header) error {
	f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions(header))
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, u.in, u.buffer)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return err
	}
	return u.root.Chtimes(name, header.ModTime, header.ModTime)
}

func (u *unpacker) finish() error {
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
