package volume

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/paddock-run/paddock/internal/sys/sparse"
)

const (
	// pageSize is what is encrypted as one. A page of zeros on the disk is a hole.
	pageSize = 4096
	// MaxTransfer bounds one read or write.
	MaxTransfer = 1 << 20
	openFiles   = 128
)

var zeros [pageSize]byte

// file is the content of an inode.
type file struct {
	*os.File

	// own says that no branch shares it, and that it has nothing past the inode's size.
	own bool
}

func contentPath(dir string, number uint32) string {
	return filepath.Join(dir, dataDir, fmt.Sprintf("%08x", number))
}

func (c *WorkingCopy) path(number uint32) string { return contentPath(c.options.Dir, number) }

func (c *WorkingCopy) closeFile(number uint32) {
	if f := c.files[number]; f != nil {
		_ = f.Close()
		delete(c.files, number)
	}
}

func (c *WorkingCopy) closeFiles() {
	for number := range c.files {
		c.closeFile(number)
	}
}

func (c *WorkingCopy) openFile(number uint32, flags int) (*file, error) {
	c.closeFile(number)
	for other := range c.files {
		if len(c.files) < openFiles {
			break
		}
		c.closeFile(other)
	}
	f, err := os.OpenFile(c.path(number), flags, 0o600)
	if err != nil {
		return nil, err
	}
	c.files[number] = &file{File: f}
	return c.files[number], nil
}

// readEncrypted fills whole pages as they are on the disk.
func (c *WorkingCopy) readEncrypted(number uint32, pages []byte, offset int64) (err error) {
	f := c.files[number]
	n := 0
	if f == nil {
		f, err = c.openFile(number, os.O_RDONLY)
	}
	if err == nil {
		n, err = f.ReadAt(pages, offset)
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	clear(pages[n/pageSize*pageSize:])
	return nil
}

// readPages fills whole pages, from one on.
func (c *WorkingCopy) readPages(number uint32, pages []byte, offset int64) error {
	if err := c.readEncrypted(number, pages, offset); err != nil {
		return err
	}
	if c.earlier != nil {
		if err := c.earlier.restore(number, pages, offset); err != nil {
			return err
		}
	}
	for ; len(pages) > 0; pages, offset = pages[pageSize:], offset+pageSize {
		if page := pages[:pageSize]; !bytes.Equal(page, zeros[:]) {
			c.pages.Decrypt(page, page, sector(number, offset))
		}
	}
	return nil
}

func sector(number uint32, offset int64) uint64 { return uint64(number)<<32 | uint64(offset/pageSize) }

func (c *WorkingCopy) read(n *node, offset, length int64) ([]byte, error) {
	length = min(length, n.GetSize()-offset)
	if length <= 0 {
		return nil, nil
	}
	skip := offset % pageSize
	pages := make([]byte, room(skip+length))
	return pages[skip:][:length], c.readPages(n.GetNumber(), pages, offset-skip)
}

// writePages encrypts them in place.
func (c *WorkingCopy) writePages(f *file, number uint32, pages []byte, offset int64) error {
	for at := 0; at < len(pages); at += pageSize {
		page := pages[at:][:pageSize]
		c.pages.Encrypt(page, page, sector(number, offset+int64(at)))
	}
	_, err := f.WriteAt(pages, offset)
	return err
}

// write leaves the inode to its caller.
func (c *WorkingCopy) write(n *node, offset int64, data []byte) error {
	if err := c.takeSpace(room(int64(len(data)))); err != nil {
		return err
	}
	f, err := c.own(n)
	skip := offset % pageSize
	pages := make([]byte, room(skip+int64(len(data))))
	first := offset - skip
	last := int64(len(pages) - pageSize)
	if err == nil && skip > 0 && first < n.GetSize() {
		err = c.readPages(n.GetNumber(), pages[:pageSize], first)
	}
	if end := offset + int64(len(data)); err == nil && end%pageSize > 0 && end < n.GetSize() && (last > 0 || skip == 0) {
		err = c.readPages(n.GetNumber(), pages[last:], first+last)
	}
	if err != nil {
		return err
	}
	copy(pages[skip:], data)
	return c.writePages(f, n.GetNumber(), pages, first)
}

// own opens a file for writing. A crash or a truncation may have left bytes past its end, which must not come back.
func (c *WorkingCopy) own(n *node) (*file, error) {
	number := n.GetNumber()
	size := n.GetSize()
	if f := c.files[number]; f != nil && f.own {
		return f, nil
	}
	var stat syscall.Stat_t
	if syscall.Stat(c.path(number), &stat) != nil {
		c.made++
	} else if stat.Nlink > 1 {
		if err := c.takeSpace(min(size, stat.Blocks*512)); err != nil {
			return nil, err
		}
		if err := c.unshare(number, size); err != nil {
			return nil, err
		}
	}
	f, err := c.openFile(number, os.O_RDWR|os.O_CREATE)
	if err == nil && stat.Size > room(size) {
		err = f.Truncate(room(size))
	}
	if tail := size % pageSize; err == nil && tail > 0 {
		page := make([]byte, pageSize)
		if err = c.readPages(number, page, size-tail); err == nil && !bytes.Equal(page[tail:], zeros[tail:]) {
			clear(page[tail:])
			err = c.writePages(f, number, page, size-tail)
		}
	}
	if err != nil {
		return nil, err
	}
	f.own = true
	if len(c.written) < openFiles {
		c.written = append(c.written, number)
	}
	return f, nil
}

// unshare replaces a file that a branch has too with a copy.
func (c *WorkingCopy) unshare(number uint32, size int64) error {
	temp := filepath.Join(c.options.Dir, "copying")
	defer os.Remove(temp)
	to, err := os.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer to.Close()
	if size > 0 {
		from, err := os.Open(c.path(number))
		if err != nil {
			return err
		}
		defer from.Close()
		if err := errors.Join(sparse.Clone(to, from), to.Sync()); err != nil {
			return err
		}
	}
	c.made++
	return os.Rename(temp, c.path(number))
}
