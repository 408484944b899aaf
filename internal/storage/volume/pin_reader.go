package volume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// This file has the readers' side of pins, which pin.go describes.

// readerPin keeps a working copy at one instant for a reader.
type readerPin struct {
	dir string
	// contentLock keeps the writer from deleting content files.
	contentLock *os.File
	// dirLock is set if no pin could be created, and writers are locked out instead.
	dirLock *os.File
}

func (p *readerPin) Close() error {
	defer p.contentLock.Close()
	if p.dirLock != nil {
		return p.dirLock.Close()
	}
	return os.RemoveAll(pinPath(p.dir, readerPinName))
}

// PinForReading pins the current state of the working copy in dir, until the result is closed. It needs no key. It is
// for a caller that copies the directory to another host, where OpenPinned then reads the pinned state. That caller
// must copy the pins after the content.
func PinForReading(dir string) (io.Closer, error) {
	contentLock, err := lockDir(context.Background(), filepath.Join(dir, dataDir), unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	pin := &readerPin{dir: dir, contentLock: contentLock}
	pinErr := createPin(dir, readerPinName)
	if pinErr == nil {
		return pin, nil
	}

	// A full disk must not prevent storing the last writes of a sandbox that has stopped. With no writer, a lock is as
	// good as a pin.
	pin.dirLock, err = tryLockDir(dir, unix.LOCK_SH)
	if err != nil {
		_ = contentLock.Close()
		return nil, pinErr
	}
	return pin, nil
}

// OpenPinned opens the state that PinForReading pinned. If there is no such pin, it is the same as Peek.
func OpenPinned(options Options) (*WorkingCopy, error) {
	if _, err := os.Stat(pinPath(options.Dir, readerPinName)); errors.Is(err, fs.ErrNotExist) {
		return Peek(options)
	}
	return openPin(options, readerPinName)
}

// PinAndOpen opens a working copy for reading as it is at this instant, whatever its writer does afterwards. A working
// copy can have only one such reader at a time.
func PinAndOpen(options Options) (*WorkingCopy, error) {
	pin, err := PinForReading(options.Dir)
	if err != nil {
		return nil, err
	}
	c, err := OpenPinned(options)
	if err != nil {
		return nil, errors.Join(err, pin.Close())
	}
	c.ownPin = pin
	return c, nil
}

// OpenSnapshot opens a working copy for reading as it was at the writer's last PinSnapshot.
func OpenSnapshot(options Options) (*WorkingCopy, error) { return openPin(options, snapshotPinName) }

func openPin(options Options, name string) (*WorkingCopy, error) {
	c, err := newReader(options)
	if err != nil {
		return nil, err
	}
	if err := c.loadPin(pinPath(options.Dir, name)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *WorkingCopy) loadPin(pinDir string) error {
	saved, err := openSavedPages(pinDir, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return errPinLost
	}
	if err != nil {
		return err
	}
	c.pinnedPages = saved

	text, err := os.ReadFile(filepath.Join(pinDir, pinLengthFile))
	if err != nil {
		return err
	}
	length, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("parse the length of a pinned journal: %w", err)
	}
	return c.loadJournal(journalPath(pinDir), length)
}

// Overwritten reports whether any content file may differ from the pinned state that c reads. It is false if c does not
// read from a pin.
func (c *WorkingCopy) Overwritten() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinnedPages == nil {
		return false
	}
	if err := c.pinnedPages.refresh(); err != nil {
		return true
	}
	return c.pinnedPages.count > 0
}
