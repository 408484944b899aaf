package volume

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// A pin keeps one instant of a working copy readable while the writer goes on. Making a pin takes constant time.
// It is a directory under pinsDir, with:
//
//   - a hard link to the journal, and the journal's length at that instant, which together give the tree;
//   - the pages that the writer has overwritten or cut off since, as they were before, and an index of them.
//
// The writer saves a page before it changes the page, so a reader that looks at the index after it has read a file
// always finds the old content. That also holds for a copy of the directory in which the pins were copied last.
//
// A lock on pinsDir keeps a pin from being made in the middle of an overwrite. Pins are never synced, since no reader
// outlives a loss of power.
const (
	pinsDir    = "pins"
	lengthFile = "length"
	indexFile  = "index"
	pagesFile  = "pages"

	// readerPin belongs to the process that is storing the volume or copying it to another host.
	readerPin = "reader"
	// snapshotPin is the instant of the latest snapshot of the sandbox that writes the volume.
	snapshotPin = "snapshot"
)

var pinNames = []string{readerPin, snapshotPin}

var errPinLost = errors.New("the volume's state could not be kept while it was read; the host's disk may be full")

func pinPath(dir, name string) string { return filepath.Join(dir, pinsDir, name) }

func openPinsDir(dir string) (*os.File, error) {
	path := filepath.Join(dir, pinsDir)
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Open(path)
}

func lockPins(pins *os.File) error {
	for {
		err := unix.Flock(int(pins.Fd()), unix.LOCK_EX)
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("lock the volume's pins", err)
		}
	}
}

// makePin pins the present, and replaces any pin of that name.
func makePin(dir, name string) error {
	pins, err := openPinsDir(dir)
	if err != nil {
		return err
	}
	defer pins.Close()
	path := pinPath(dir, name)
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := lockPins(pins); err != nil {
		return err
	}
	if err := fillPin(dir, path); err != nil {
		return errors.Join(fmt.Errorf("pin the volume: %w", err), os.RemoveAll(path))
	}
	return nil
}

func fillPin(dir, path string) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	if err := os.Link(filepath.Join(dir, journalFile), filepath.Join(path, journalFile)); err != nil {
		return err
	}
	journal, err := StatJournal(path)
	if err != nil {
		return err
	}
	length := strconv.AppendInt(nil, journal.Size(), 10)
	if err := os.WriteFile(filepath.Join(path, lengthFile), length, 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(path, pagesFile), nil, 0o600); err != nil {
		return err
	}
	// The index comes last, because the writer takes a pin without one for no pin.
	return os.WriteFile(filepath.Join(path, indexFile), nil, 0o600)
}

// RemovePins removes every pin of a working copy. Anyone who is still reading from one gets an error.
func RemovePins(dir string) error {
	for _, name := range pinNames {
		if err := os.RemoveAll(pinPath(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// PinSnapshot pins the present for OpenSnapshot, and returns its serial. Only the writer may call it.
func (c *WorkingCopy) PinSnapshot() (serial int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := makePin(c.options.Dir, snapshotPin); err != nil {
		return 0, err
	}
	return c.serial, nil
}

// UnpinSnapshot undoes PinSnapshot.
func (c *WorkingCopy) UnpinSnapshot() error { return os.RemoveAll(pinPath(c.options.Dir, snapshotPin)) }

// OpenSnapshot reads a working copy as it was at the writer's last PinSnapshot.
func OpenSnapshot(o Options) (*WorkingCopy, error) { return openPin(o, snapshotPin) }

// hold keeps a working copy at one instant for a reader.
type hold struct {
	dir string
	// content keeps the writer from deleting files. writers is set if the hold keeps writers out, for lack of a pin.
	content, writers *os.File
}

func (h *hold) Close() error {
	defer h.content.Close()
	if h.writers != nil {
		return h.writers.Close()
	}
	return os.RemoveAll(pinPath(h.dir, readerPin))
}

// PinForReading pins the present until the result is closed, for a caller who copies the directory to another host.
// That caller must copy the pins after the content. OpenHeld then reads the pinned instant from the copy.
func PinForReading(dir string) (io.Closer, error) {
	content, err := lockContent(dir)
	if err != nil {
		return nil, err
	}
	h := &hold{dir: dir, content: content}
	pinErr := makePin(dir, readerPin)
	if pinErr == nil {
		return h, nil
	}
	// A full disk must not keep the last writes of a sandbox that has ended from being stored elsewhere.
	h.writers, err = tryLock(dir, unix.LOCK_SH)
	if err != nil {
		_ = content.Close()
		return nil, pinErr
	}
	return h, nil
}

// OpenPinned reads the instant that HoldContent pinned. Without such a pin, it reads the working copy as it is.
func OpenPinned(o Options) (*WorkingCopy, error) {
	if _, err := os.Stat(pinPath(o.Dir, readerPin)); errors.Is(err, fs.ErrNotExist) {
		return Peek(o)
	}
	return openPin(o, readerPin)
}

// PinAndOpen reads a working copy as it is at this instant, whatever its writer does afterwards. A working copy can
// have only one such reader at a time.
func PinAndOpen(o Options) (*WorkingCopy, error) {
	held, err := PinForReading(o.Dir)
	if err != nil {
		return nil, err
	}
	c, err := OpenPinned(o)
	if err != nil {
		return nil, errors.Join(err, held.Close())
	}
	c.held = held
	return c, nil
}

func openPin(o Options, name string) (*WorkingCopy, error) {
	c, err := newReader(o)
	if err != nil {
		return nil, err
	}
	if err := c.loadPin(pinPath(o.Dir, name)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *WorkingCopy) loadPin(path string) (err error) {
	c.earlier, err = openSavedPages(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return errPinLost
	} else if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(path, lengthFile))
	if err != nil {
		return err
	}
	length, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("read the length of a pinned journal: %w", err)
	}
	return c.load(filepath.Join(path, journalFile), length)
}

// Overwritten reports whether the files of a pinned working copy have been changed since the instant of the pin.
func (c *WorkingCopy) Overwritten() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.earlier != nil && (c.earlier.refresh() != nil || c.earlier.count > 0)
}
