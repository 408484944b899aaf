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
	// pageSize is the unit of encryption. A page that is all zeros on disk is a hole, and is not decrypted.
	pageSize = 4096
	// MaxTransfer is the most bytes that one call can read or write.
	MaxTransfer = 1 << 20

	maxOpenFiles = 128
	// unshareTempFile is where unshare builds its copy, in the working copy's directory.
	unshareTempFile = "copying"
)

var zeroPage [pageSize]byte

func isZero(data []byte) bool { return bytes.Equal(data, zeroPage[:len(data)]) }

func roundUpToPage(size int64) int64 { return (size + pageSize - 1) / pageSize * pageSize }

// pageID identifies the page at an offset in a file, uniquely within the volume. It is also the page's XTS tweak.
func pageID(number uint32, offset int64) uint64 { return uint64(number)<<32 | uint64(offset/pageSize) }

// contentFile is the host file that has an inode's encrypted content.
type contentFile struct {
	*os.File

	// writable is set once openForWriting has prepared the file.
	writable bool
}

func contentPath(dir string, number uint32) string {
	return filepath.Join(dir, dataDir, fmt.Sprintf("%08x", number))
}

func (c *WorkingCopy) contentPath(number uint32) string { return contentPath(c.options.Dir, number) }

// openContent opens a content file anew and caches it. If the cache is full, it evicts an arbitrary file.
func (c *WorkingCopy) openContent(number uint32, flags int) (*contentFile, error) {
	c.closeContent(number)
	for other := range c.openFiles {
		if len(c.openFiles) < maxOpenFiles {
			break
		}
		c.closeContent(other)
	}

	opened, err := os.OpenFile(c.contentPath(number), flags, 0o600)
	if err != nil {
		return nil, err
	}
	file := &contentFile{File: opened}
	c.openFiles[number] = file
	return file, nil
}

func (c *WorkingCopy) closeContent(number uint32) {
	if file := c.openFiles[number]; file != nil {
		_ = file.Close()
		delete(c.openFiles, number)
	}
}

func (c *WorkingCopy) closeAllContent() {
	for number := range c.openFiles {
		c.closeContent(number)
	}
}

// readEncryptedPages reads whole pages as they are on disk, from a page-aligned offset. A page that the content file
// lacks, or has only in part, reads as a hole.
func (c *WorkingCopy) readEncryptedPages(number uint32, pages []byte, offset int64) error {
	n, err := c.readContentFile(number, pages, offset)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	clear(pages[n/pageSize*pageSize:])
	return nil
}

func (c *WorkingCopy) readContentFile(number uint32, into []byte, offset int64) (int, error) {
	if file := c.openFiles[number]; file != nil {
		return file.ReadAt(into, offset)
	}
	file, err := c.openContent(number, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	return file.ReadAt(into, offset)
}

// readPages reads and decrypts whole pages, from a page-aligned offset.
func (c *WorkingCopy) readPages(number uint32, pages []byte, offset int64) error {
	if err := c.readEncryptedPages(number, pages, offset); err != nil {
		return err
	}
	if c.pinnedPages != nil {
		if err := c.pinnedPages.restore(number, pages, offset); err != nil {
			return err
		}
	}

	for at := 0; at < len(pages); at += pageSize {
		page := pages[at:][:pageSize]
		if !isZero(page) {
			c.contentCipher.Decrypt(page, page, pageID(number, offset+int64(at)))
		}
	}
	return nil
}

// writePages encrypts whole pages in place, and writes them at a page-aligned offset.
func (c *WorkingCopy) writePages(file *contentFile, number uint32, pages []byte, offset int64) error {
	for at := 0; at < len(pages); at += pageSize {
		page := pages[at:][:pageSize]
		c.contentCipher.Encrypt(page, page, pageID(number, offset+int64(at)))
	}
	_, err := file.WriteAt(pages, offset)
	return err
}

// readContent returns up to length bytes of a file, from any offset.
func (c *WorkingCopy) readContent(n *node, offset, length int64) ([]byte, error) {
	length = min(length, n.GetSize()-offset)
	if length <= 0 {
		return nil, nil
	}

	skip := offset % pageSize
	pages := make([]byte, roundUpToPage(skip+length))
	if err := c.readPages(n.GetNumber(), pages, offset-skip); err != nil {
		return nil, err
	}
	return pages[skip:][:length], nil
}

// writeContent writes data to a file at any offset. The caller must update the inode.
func (c *WorkingCopy) writeContent(n *node, offset int64, data []byte) error {
	length := int64(len(data))
	if err := c.claimHostSpace(roundUpToPage(length)); err != nil {
		return err
	}
	file, err := c.openForWriting(n)
	if err != nil {
		return err
	}

	skip := offset % pageSize
	start := offset - skip
	end := offset + length
	pages := make([]byte, roundUpToPage(skip+length))

	// If data covers only part of its first or its last page, the rest of that page must be preserved.
	if skip > 0 && start < n.GetSize() {
		if err := c.readPages(n.GetNumber(), pages[:pageSize], start); err != nil {
			return err
		}
	}
	lastPage := int64(len(pages) - pageSize)
	alreadyRead := lastPage <= 0 && skip > 0
	if end%pageSize > 0 && end < n.GetSize() && !alreadyRead {
		if err := c.readPages(n.GetNumber(), pages[lastPage:], start+lastPage); err != nil {
			return err
		}
	}

	copy(pages[skip:], data)
	return c.writePages(file, n.GetNumber(), pages, start)
}

// openForWriting returns a file's content file, after making sure that no branch shares it, and that it has only zeros
// past the inode's size. A crash or a truncation may have left data there, which would reappear when the file grows.
func (c *WorkingCopy) openForWriting(n *node) (*contentFile, error) {
	number, size := n.GetNumber(), n.GetSize()
	if file := c.openFiles[number]; file != nil && file.writable {
		return file, nil
	}

	var stat syscall.Stat_t
	if err := syscall.Stat(c.contentPath(number), &stat); err != nil {
		c.dirChanges++ // the file is about to be created
	} else if stat.Nlink > 1 {
		if err := c.claimHostSpace(min(size, stat.Blocks*512)); err != nil {
			return nil, err
		}
		if err := c.unshare(number, size); err != nil {
			return nil, err
		}
	}

	file, err := c.openContent(number, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if stat.Size > roundUpToPage(size) {
		if err := file.Truncate(roundUpToPage(size)); err != nil {
			return nil, err
		}
	}
	if err := c.clearTail(file, number, size); err != nil {
		return nil, err
	}

	file.writable = true
	if len(c.written) < maxTrackedWrites {
		c.written = append(c.written, number)
	}
	return file, nil
}

// clearTail zeroes the part of a file's last page that lies past its size.
func (c *WorkingCopy) clearTail(file *contentFile, number uint32, size int64) error {
	used := size % pageSize
	if used == 0 {
		return nil
	}

	page := make([]byte, pageSize)
	if err := c.readPages(number, page, size-used); err != nil {
		return err
	}
	if isZero(page[used:]) {
		return nil
	}
	clear(page[used:])
	return c.writePages(file, number, page, size-used)
}

// unshare replaces a content file that is hard-linked to a branch with a private copy.
func (c *WorkingCopy) unshare(number uint32, size int64) error {
	tempPath := filepath.Join(c.options.Dir, unshareTempFile)
	defer os.Remove(tempPath)
	private, err := os.OpenFile(tempPath, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer private.Close()

	if size > 0 {
		shared, err := os.Open(c.contentPath(number))
		if err != nil {
			return err
		}
		defer shared.Close()
		if err := sparse.Clone(private, shared); err != nil {
			return fmt.Errorf("copy a file that is shared with another working copy: %w", err)
		}
		if err := private.Sync(); err != nil {
			return err
		}
	}
	c.dirChanges++
	return os.Rename(tempPath, c.contentPath(number))
}
