package volume

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// indexEntrySize is the size of one sector number in a pin's index. Entry N describes page N of the pages file.
	indexEntrySize = 8
	// snapshotPinLife is how long a snapshot's pin waits for a server that may have died.
	snapshotPinLife = 15 * time.Minute
)

// savedPages are the pages of one pin, still encrypted.
type savedPages struct {
	index, pages *os.File
	identity     os.FileInfo
	// places gives the position in the pages file of each sector that has been saved, and count is the index's length.
	places map[uint64]int64
	count  int64
	// sizes has the size of each file when the writer first changed it. No later page belongs to the pinned instant.
	sizes map[uint32]int64
}

func openSavedPages(path string, flags int) (*savedPages, error) {
	index, err := os.OpenFile(filepath.Join(path, indexFile), flags, 0)
	if err != nil {
		return nil, err
	}
	s := &savedPages{index: index, places: map[uint64]int64{}, sizes: map[uint32]int64{}}
	s.pages, err = os.OpenFile(filepath.Join(path, pagesFile), flags, 0)
	if err == nil {
		err = s.refresh()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *savedPages) close() {
	if s != nil {
		_ = s.index.Close()
		_ = s.pages.Close()
	}
}

// refresh reads the entries that another process has added to the index.
func (s *savedPages) refresh() (err error) {
	s.identity, err = s.index.Stat()
	if err != nil {
		return err
	}
	if stat, ok := s.identity.Sys().(*syscall.Stat_t); ok && stat.Nlink == 0 {
		return errPinLost
	}
	total := s.identity.Size() / indexEntrySize
	if s.count == total {
		return nil
	}
	in := bufio.NewReader(io.NewSectionReader(s.index, s.count*indexEntrySize, (total-s.count)*indexEntrySize))
	entry := make([]byte, indexEntrySize)
	for ; s.count < total; s.count++ {
		if _, err := io.ReadFull(in, entry); err != nil {
			return err
		}
		s.places[binary.LittleEndian.Uint64(entry)] = s.count * pageSize
	}
	return nil
}

// restore replaces those of a file's pages that have been saved. The caller must have read the pages already.
func (s *savedPages) restore(number uint32, pages []byte, offset int64) error {
	if err := s.refresh(); err != nil {
		return err
	}
	for at := 0; at < len(pages); at += pageSize {
		place, saved := s.places[sector(number, offset+int64(at))]
		if !saved {
			continue
		}
		page := pages[at:][:pageSize]
		n, err := s.pages.ReadAt(page, place)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(page[n:])
	}
	return nil
}

// add saves those of a file's pages that have not been saved yet.
func (s *savedPages) add(number uint32, pages []byte, offset int64) error {
	var entries []byte
	first := s.count
	for at := 0; at < len(pages); at += pageSize {
		id := sector(number, offset+int64(at))
		if _, saved := s.places[id]; saved {
			continue
		}
		// A page of zeros is a hole in the volume's file, and stays one here.
		if page := pages[at:][:pageSize]; !bytes.Equal(page, zeros[:]) {
			if _, err := s.pages.WriteAt(page, s.count*pageSize); err != nil {
				return err
			}
		}
		s.places[id] = s.count * pageSize
		s.count++
		entries = binary.LittleEndian.AppendUint64(entries, id)
	}
	_, err := s.index.WriteAt(entries, first*indexEntrySize)
	return err
}

// overwrite calls change, which replaces or cuts off the bytes of a file from one offset to another, after it has saved
// those bytes for every pin.
func (c *WorkingCopy) overwrite(n *node, from, to int64, change func() error) error {
	if err := lockPins(c.pinsLock); err != nil {
		return err
	}
	defer syscall.Flock(int(c.pinsLock.Fd()), syscall.LOCK_UN) //nolint:errcheck // unlocking an open file cannot fail
	for _, name := range pinNames {
		if c.saveFor(name, n, from, to) == nil {
			continue
		}
		// The guest's write matters more than the reader, which gets an error and can try again.
		c.forgetPin(name)
		err := os.Remove(filepath.Join(pinPath(c.options.Dir, name), indexFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return change()
}

func (c *WorkingCopy) saveFor(name string, n *node, from, to int64) error {
	saved, err := c.currentPin(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	number := n.GetNumber()
	if _, known := saved.sizes[number]; !known {
		saved.sizes[number] = n.GetSize()
	}
	end := room(min(to, n.GetSize(), saved.sizes[number]))
	for offset := from - from%pageSize; offset < end; offset += MaxTransfer {
		pages := make([]byte, min(end-offset, MaxTransfer))
		if err := c.readEncrypted(number, pages, offset); err != nil {
			return err
		}
		if err := saved.add(number, pages, offset); err != nil {
			return err
		}
	}
	return nil
}

// currentPin returns the pin that has a name now. Readers make and remove pins without telling the writer.
func (c *WorkingCopy) currentPin(name string) (*savedPages, error) {
	path := pinPath(c.options.Dir, name)
	identity, err := os.Stat(filepath.Join(path, indexFile))
	if saved := c.pins[name]; saved != nil && err == nil && os.SameFile(saved.identity, identity) {
		return saved, nil
	}
	c.forgetPin(name)
	if err != nil {
		return nil, err
	}
	saved, err := openSavedPages(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	c.pins[name] = saved
	return saved, nil
}

func (c *WorkingCopy) forgetPin(name string) {
	c.pins[name].close()
	delete(c.pins, name)
}

// sweepPins removes the pins that a reader or a server has left behind, and reports whether a pin remains. The caller
// must have found that nobody is reading the working copy, and must still be keeping readers out.
func (c *WorkingCopy) sweepPins() (pinned bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetPin(readerPin)
	if err := os.RemoveAll(pinPath(c.options.Dir, readerPin)); err != nil {
		return false, err
	}
	made, err := os.Stat(pinPath(c.options.Dir, snapshotPin))
	if err == nil && time.Since(made.ModTime()) < snapshotPinLife {
		return true, nil
	}
	c.forgetPin(snapshotPin)
	return false, c.UnpinSnapshot()
}
