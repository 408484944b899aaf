package volume

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// indexEntrySize is the size of one page ID in a pin's index. Entry N identifies page N of the pin's pages file.
const indexEntrySize = 8

// savedPages holds the old, still encrypted pages that the writer has overwritten since a pin was made. The writer
// appends to it while a reader in another process reads it.
type savedPages struct {
	index *os.File
	pages *os.File
	// indexInfo tells this pin from a later pin with the same name.
	indexInfo os.FileInfo

	// offsets has each saved page's offset in the pages file, by page ID, and count is the number of index entries.
	offsets map[uint64]int64
	count   int64
	// originalSizes has each file's size when the writer first overwrote it. Pages past that size need no saving.
	originalSizes map[uint32]int64
}

func openSavedPages(pinDir string, flags int) (*savedPages, error) {
	index, err := os.OpenFile(filepath.Join(pinDir, pinIndexFile), flags, 0)
	if err != nil {
		return nil, err
	}
	pages, err := os.OpenFile(filepath.Join(pinDir, pinPagesFile), flags, 0)
	if err != nil {
		_ = index.Close()
		return nil, err
	}

	s := &savedPages{index: index, pages: pages, offsets: map[uint64]int64{}, originalSizes: map[uint32]int64{}}
	if err := s.refresh(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// close does nothing if s is nil.
func (s *savedPages) close() {
	if s != nil {
		_ = s.index.Close()
		_ = s.pages.Close()
	}
}

// refresh reads the entries that another process has added to the index. It fails with errPinLost if the index has been
// deleted, since the writer then no longer saves pages.
func (s *savedPages) refresh() error {
	info, err := s.index.Stat()
	if err != nil {
		return err
	}
	s.indexInfo = info
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink == 0 {
		return errPinLost
	}
	total := info.Size() / indexEntrySize
	if s.count == total {
		return nil
	}

	in := bufio.NewReader(io.NewSectionReader(s.index, s.count*indexEntrySize, (total-s.count)*indexEntrySize))
	entry := make([]byte, indexEntrySize)
	for ; s.count < total; s.count++ {
		if _, err := io.ReadFull(in, entry); err != nil {
			return fmt.Errorf("read the index of a volume's pin: %w", err)
		}
		s.offsets[binary.LittleEndian.Uint64(entry)] = s.count * pageSize
	}
	return nil
}

// restore replaces the pages of a file that have been overwritten with their saved versions. The caller must read the
// current pages before the call, or it could miss a page that is overwritten in between.
func (s *savedPages) restore(number uint32, pages []byte, offset int64) error {
	if err := s.refresh(); err != nil {
		return err
	}
	for at := 0; at < len(pages); at += pageSize {
		savedAt, saved := s.offsets[pageID(number, offset+int64(at))]
		if !saved {
			continue
		}
		page := pages[at:][:pageSize]
		n, err := s.pages.ReadAt(page, savedAt)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(page[n:])
	}
	return nil
}

// add saves the given pages of a file, except those that have been saved before. It writes the index after the pages,
// so that a reader never finds an entry without its page.
func (s *savedPages) add(number uint32, pages []byte, offset int64) error {
	var entries []byte
	firstEntry := s.count
	for at := 0; at < len(pages); at += pageSize {
		id := pageID(number, offset+int64(at))
		if _, saved := s.offsets[id]; saved {
			continue
		}

		// A hole in the content file stays a hole in the pages file.
		page := pages[at:][:pageSize]
		if !isZero(page) {
			if _, err := s.pages.WriteAt(page, s.count*pageSize); err != nil {
				return err
			}
		}
		s.offsets[id] = s.count * pageSize
		s.count++
		entries = binary.LittleEndian.AppendUint64(entries, id)
	}
	_, err := s.index.WriteAt(entries, firstEntry*indexEntrySize)
	return err
}
