package dirstream

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/sys/sparse"
)

type sender struct {
	*bufio.Writer

	root   string
	has    map[string]Stamp
	buffer []byte
}

// Send writes a tree, but for the files that the receiver has. It reads a folder's files before those
// of its subfolders, and bears with a tree that is changing.
func Send(w io.Writer, root string, has map[string]Stamp) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	s := &sender{Writer: bufio.NewWriterSize(w, bufferSize), root: root, has: has, buffer: make([]byte, bufferSize)}
	_, _ = s.WriteString(magic) // an error stays for the next write
	if info.IsDir() {
		err = s.dir(".")
	} else {
		err = s.file(".")
	}
	if err != nil {
		return err
	}
	return cmp.Or(s.head(head{Kind: kindEnd}, ""), s.Flush())
}

func (s *sender) head(h head, name string) error {
	h.NameLength = uint16(len(name))
	_ = binary.Write(s, binary.LittleEndian, h)
	_, err := s.WriteString(name)
	return err
}

func (s *sender) dir(name string) error {
	entries, err := os.ReadDir(filepath.Join(s.root, name))
	if name != "." && errors.Is(err, fs.ErrNotExist) {
		return nil // it was removed after its parent was listed
	}
	err = cmp.Or(err, s.head(head{Kind: kindDir}, name))
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() {
			if err = s.file(filepath.Join(name, entry.Name())); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	for _, entry := range entries {
		if err == nil && entry.IsDir() {
			err = s.dir(filepath.Join(name, entry.Name()))
		}
	}
	return err
}

func (s *sender) file(name string) error {
	f, err := os.Open(filepath.Join(s.root, name))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	h := head{Kind: kindFile, Executable: info.Mode()&0o100 != 0, Stamp: StampOf(info)}
	if h.Same(s.has[name]) {
		return s.head(head{Kind: kindSame}, name)
	} else if err := s.head(h, name); err != nil {
		return err
	}
	for offset := int64(0); offset < h.Size; {
		start, end := sparse.Next(int(f.Fd()), offset, h.Size)
		if err := s.data(f, start, end); err != nil {
			return err
		}
		offset = end
	}
	return binary.Write(s, binary.LittleEndian, run{})
}

func (s *sender) data(f *os.File, start, end int64) error {
	for start < end {
		n, err := f.ReadAt(s.buffer[:min(end-start, bufferSize)], start)
		if n == 0 && errors.Is(err, io.EOF) {
			return nil // it has shrunk
		} else if n == 0 {
			return err
		}
		_ = binary.Write(s, binary.LittleEndian, run{start, int64(n)})
		if _, err := s.Write(s.buffer[:n]); err != nil {
			return err
		}
		start += int64(n)
	}
	return nil
}
