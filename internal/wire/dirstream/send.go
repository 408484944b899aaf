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

	"github.com/paddock-run/paddock/internal/sys/sparse"
)

// Send writes the file or the directory tree at root as a stream. It omits the data of each file whose stamp matches
// receiverHas, which comes from Stamps on the receiving side.
//
// The tree may change meanwhile: entries that disappear are skipped. Callers can rely on a directory's own files being
// read before those of its subdirectories.
func Send(w io.Writer, root string, receiverHas map[string]Stamp) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	s := &sender{
		out:         bufio.NewWriterSize(w, maxExtent),
		root:        root,
		receiverHas: receiverHas,
		buffer:      make([]byte, maxExtent),
	}
	_, _ = s.out.WriteString(magic) // A bufio.Writer repeats its error at the next write.

	if info.IsDir() {
		err = s.sendDir(".")
	} else {
		err = s.sendFile(".")
	}
	if err != nil {
		return err
	}

	if err := s.writeHeader(header{Kind: kindEnd}, ""); err != nil {
		return err
	}
	if err := s.out.Flush(); err != nil {
		return fmt.Errorf("flush the stream of files: %w", err)
	}
	return nil
}

type sender struct {
	out         *bufio.Writer
	root        string
	receiverHas map[string]Stamp
	buffer      []byte
}

func (s *sender) sendDir(name string) error {
	entries, err := os.ReadDir(filepath.Join(s.root, name))
	if name != "." && errors.Is(err, fs.ErrNotExist) {
		return nil // The directory was removed after its parent was listed.
	}
	if err != nil {
		return err
	}
	if err := s.writeHeader(header{Kind: kindDir}, name); err != nil {
		return err
	}

	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		if err := s.sendFile(filepath.Join(name, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := s.sendDir(filepath.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) sendFile(name string) error {
	if s.receiverHas[name] == unwanted {
		return nil
	}
	f, err := os.Open(filepath.Join(s.root, name))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}

	stamp := StampOf(info)
	if stamp.Same(s.receiverHas[name]) {
		return s.writeHeader(header{Kind: kindUnchanged}, name)
	}
	executable := info.Mode()&0o100 != 0
	if err := s.writeHeader(header{Kind: kindFile, Executable: executable, Stamp: stamp}, name); err != nil {
		return err
	}

	for offset := int64(0); offset < stamp.Size; {
		start, end := sparse.NextData(int(f.Fd()), offset, stamp.Size)
		if err := s.sendRange(f, start, end); err != nil {
			return err
		}
		offset = end
	}
	return s.writeExtent(0, nil)
}

// sendRange sends the bytes of a file from start up to end, in as many extents as that takes.
func (s *sender) sendRange(f *os.File, start, end int64) error {
	for start < end {
		n, err := f.ReadAt(s.buffer[:min(end-start, maxExtent)], start)
		if n == 0 && errors.Is(err, io.EOF) {
			return nil // The file has shrunk.
		}
		if n == 0 {
			return err
		}
		if err := s.writeExtent(start, s.buffer[:n]); err != nil {
			return err
		}
		start += int64(n)
	}
	return nil
}

func (s *sender) writeHeader(h header, name string) error {
	h.NameLength = uint16(len(name))
	return s.write(h, []byte(name))
}

func (s *sender) writeExtent(offset int64, data []byte) error {
	return s.write(extent{Offset: offset, Length: int64(len(data))}, data)
}

// write writes a struct of a fixed size, and then the bytes that it describes.
func (s *sender) write(fixed any, data []byte) error {
	_ = binary.Write(s.out, binary.LittleEndian, fixed) // The next write repeats any error.
	if _, err := s.out.Write(data); err != nil {
		return fmt.Errorf("write the stream of files: %w", err)
	}
	return nil
}
