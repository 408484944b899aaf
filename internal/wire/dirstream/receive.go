package dirstream

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ErrMalformed is a stream that Send did not write, or that is over its limit.
var ErrMalformed = errors.New("the stream of files is malformed or too large")

// entryCost counts against the limit, so that empty files cannot use up a disk.
const entryCost = 1024

type receiver struct {
	*bufio.Reader

	left   int64
	buffer []byte
}

// Receive makes root what the stream describes, and writes at most limit bytes. It makes only folders and plain
// files, so no name can lead out. A file is replaced and never written over. After a failure the tree is of no version.
func Receive(in io.Reader, root string, limit int64) error {
	r := &receiver{Reader: bufio.NewReaderSize(in, 64<<10), left: limit, buffer: make([]byte, bufferSize)}
	named := map[string]bool{}
	_, err := io.ReadFull(r, r.buffer[:len(magic)])
	if err == nil && string(r.buffer[:len(magic)]) != magic {
		err = ErrMalformed
	}
	err = cmp.Or(err, os.MkdirAll(filepath.Dir(root), 0o700))
	for more := true; more && err == nil; {
		more, err = r.entry(root, named)
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || named[path] {
			return err
		} else if err = os.RemoveAll(path); err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

func (r *receiver) entry(root string, named map[string]bool) (more bool, err error) {
	var h head
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil || h.Kind == kindEnd {
		return false, err
	}
	name := r.buffer[:h.NameLength]
	if _, err := io.ReadFull(r, name); err != nil {
		return false, err
	} else if r.left -= entryCost + int64(len(name)); r.left < 0 || !filepath.IsLocal(string(name)) {
		return false, ErrMalformed
	}
	path := filepath.Join(root, string(name))
	named[path] = true
	switch h.Kind {
	case kindDir:
		return true, os.MkdirAll(path, 0o755)
	case kindFile:
		return true, r.file(path, h)
	case kindSame:
		_, err := os.Stat(path)
		return true, err
	}
	return false, ErrMalformed
}

func (r *receiver) file(path string, h head) error {
	mode := fs.FileMode(0o644)
	_ = os.Remove(path)
	if h.Executable {
		mode = 0o755
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = r.data(f, h.Size); err == nil {
		err = f.Truncate(h.Size)
	}
	if err := errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Unix(0, h.Modified))
}

func (r *receiver) data(f *os.File, size int64) error {
	for {
		var next run
		if err := binary.Read(r, binary.LittleEndian, &next); err != nil || next.Length == 0 {
			return err
		}
		// A byte alone in its block takes all of that.
		r.left -= max(next.Length, 4096)
		if r.left < 0 || next.Length < 0 || next.Length > bufferSize || next.Offset < 0 || next.Offset > size-next.Length {
			return fmt.Errorf("%w: %s", ErrMalformed, filepath.Base(f.Name()))
		} else if _, err := io.ReadFull(r, r.buffer[:next.Length]); err != nil {
			return err
		} else if _, err := f.WriteAt(r.buffer[:next.Length], next.Offset); err != nil {
			return err
		}
	}
}
