package dirstream

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ErrMalformed means that a stream does not follow the format, or exceeds the receiver's limit.
var ErrMalformed = errors.New("the stream of files is malformed or too large")

// These count against the receiver's limit, so that a stream cannot fill a disk with things that have little data.
const (
	// entryCost is charged for each entry, even an empty file.
	entryCost = 1024
	// minExtentCost is the least that is charged for an extent, since even one byte takes a whole disk block.
	minExtentCost = 4096
)

// Receive makes root match the stream, and removes anything under root that the stream does not mention, except for the
// files to leave. It writes at most limit bytes. If it fails, the tree may be a mixture of the old version and the new.
//
// The stream need not be trusted. Receive creates only directories and regular files, so no name can lead outside
// root. It replaces a file instead of overwriting it, so other links to the file keep the old content.
func Receive(in io.Reader, root string, limit int64, leave ...string) error {
	r := &receiver{
		in:        bufio.NewReaderSize(in, 64<<10),
		root:      root,
		remaining: limit,
		received:  map[string]bool{},
		buffer:    make([]byte, maxExtent),
	}
	for _, name := range leave {
		r.received[filepath.Join(root, name)] = true
	}
	err := r.receiveAll()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	return r.removeUnmentioned()
}

type receiver struct {
	in   *bufio.Reader
	root string
	// remaining is what is left of the limit.
	remaining int64
	// received has the full path of each entry so far.
	received map[string]bool
	buffer   []byte
}

func (r *receiver) receiveAll() error {
	if err := os.MkdirAll(filepath.Dir(r.root), 0o700); err != nil {
		return err
	}
	start, err := r.read(len(magic))
	if err != nil {
		return err
	}
	if string(start) != magic {
		return ErrMalformed
	}

	for {
		var h header
		if err := binary.Read(r.in, binary.LittleEndian, &h); err != nil {
			return fmt.Errorf("read an entry's header: %w", err)
		}
		if h.Kind == kindEnd {
			return nil
		}
		if err := r.receiveEntry(h); err != nil {
			return err
		}
	}
}

// read returns the next size bytes of the stream. They are valid until the next call.
func (r *receiver) read(size int) ([]byte, error) {
	data := r.buffer[:size]
	if _, err := io.ReadFull(r.in, data); err != nil {
		return nil, fmt.Errorf("read the stream of files: %w", err)
	}
	return data, nil
}

func (r *receiver) receiveEntry(h header) error {
	name, err := r.read(int(h.NameLength))
	if err != nil {
		return err
	}
	r.remaining -= entryCost + int64(len(name))
	if r.remaining < 0 || !filepath.IsLocal(string(name)) {
		return ErrMalformed
	}
	path := filepath.Join(r.root, string(name))
	r.received[path] = true

	switch h.Kind {
	case kindDir:
		return os.MkdirAll(path, 0o755)
	case kindFile:
		return r.receiveFile(path, h)
	case kindUnchanged:
		_, err := os.Stat(path)
		return err
	default:
		return ErrMalformed
	}
}

func (r *receiver) receiveFile(path string, h header) error {
	mode := fs.FileMode(0o644)
	if h.Executable {
		mode = 0o755
	}
	_ = os.Remove(path) // If the old file remains, O_EXCL reports that.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}

	err = r.receiveExtents(f, h.Size)
	if err := errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Unix(0, h.Modified))
}

// receiveExtents writes a file's data, and then sets its size, which creates any hole at its end.
func (r *receiver) receiveExtents(f *os.File, size int64) error {
	for {
		var next extent
		if err := binary.Read(r.in, binary.LittleEndian, &next); err != nil {
			return fmt.Errorf("read an extent's header: %w", err)
		}
		if next.Length == 0 {
			return f.Truncate(size)
		}

		r.remaining -= max(next.Length, minExtentCost)
		valid := next.Length > 0 && next.Length <= maxExtent && next.Offset >= 0 && next.Offset <= size-next.Length
		if r.remaining < 0 || !valid {
			return fmt.Errorf("%w: %s", ErrMalformed, filepath.Base(f.Name()))
		}
		data, err := r.read(int(next.Length))
		if err != nil {
			return err
		}
		if _, err := f.WriteAt(data, next.Offset); err != nil {
			return err
		}
	}
}

func (r *receiver) removeUnmentioned() error {
	err := filepath.WalkDir(r.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || r.received[path] {
			return err
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("remove the files that the sender no longer has: %w", err)
	}
	return nil
}
