package volume

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// This file has the writer's side of pins, which pin.go describes.

// snapshotPinTTL is how long a snapshot's pin is kept for a server that may have died.
const snapshotPinTTL = 15 * time.Minute

// PinSnapshot pins the current state for OpenSnapshot, and returns its serial number. Only the writer may call it.
func (c *WorkingCopy) PinSnapshot() (serial int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := createPin(c.options.Dir, snapshotPinName); err != nil {
		return 0, err
	}
	return c.serial, nil
}

// UnpinSnapshot removes the pin that PinSnapshot made.
func (c *WorkingCopy) UnpinSnapshot() error {
	return os.RemoveAll(pinPath(c.options.Dir, snapshotPinName))
}

// overwrite saves the bytes of a file from start to end for every pin, and then calls change, which may replace or
// truncate them. No pin can be created in between.
func (c *WorkingCopy) overwrite(n *node, start, end int64, change func() error) error {
	if err := lockPins(c.pinsDir); err != nil {
		return err
	}
	defer unix.Flock(int(c.pinsDir.Fd()), unix.LOCK_UN) //nolint:errcheck // unlocking an open file cannot fail

	for _, name := range pinNames {
		if err := c.saveForPin(name, n, start, end); err == nil {
			continue
		}
		// The guest's write matters more than the pin's reader, which gets an error and can try again.
		if err := c.breakPin(name); err != nil {
			return err
		}
	}
	return change()
}

// saveForPin does nothing if there is no pin with the name.
func (c *WorkingCopy) saveForPin(name string, n *node, start, end int64) error {
	saved, err := c.currentPin(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	number := n.GetNumber()
	if _, known := saved.originalSizes[number]; !known {
		saved.originalSizes[number] = n.GetSize()
	}
	end = roundUpToPage(min(end, n.GetSize(), saved.originalSizes[number]))
	for offset := start - start%pageSize; offset < end; offset += MaxTransfer {
		pages := make([]byte, min(end-offset, MaxTransfer))
		if err := c.readEncryptedPages(number, pages, offset); err != nil {
			return err
		}
		if err := saved.add(number, pages, offset); err != nil {
			return err
		}
	}
	return nil
}

// currentPin opens the pin that has a name at this moment. It checks the disk each time, because readers create and
// remove pins without telling the writer.
func (c *WorkingCopy) currentPin(name string) (*savedPages, error) {
	dir := pinPath(c.options.Dir, name)
	indexInfo, err := os.Stat(filepath.Join(dir, pinIndexFile))
	if err != nil {
		c.closePin(name)
		return nil, err
	}
	if saved := c.pins[name]; saved != nil && os.SameFile(saved.indexInfo, indexInfo) {
		return saved, nil
	}

	c.closePin(name)
	saved, err := openSavedPages(dir, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	c.pins[name] = saved
	return saved, nil
}

func (c *WorkingCopy) closePin(name string) {
	c.pins[name].close()
	delete(c.pins, name)
}

// breakPin deletes a pin's index, which makes the pin's reader fail with errPinLost.
func (c *WorkingCopy) breakPin(name string) error {
	c.closePin(name)
	return removeIfExists(filepath.Join(pinPath(c.options.Dir, name), pinIndexFile))
}

// removeAbandonedPins removes the pins that a reader or a server has left behind, and reports whether a pin remains.
// The caller must hold the exclusive lock on the data directory, which proves that there are no readers.
func (c *WorkingCopy) removeAbandonedPins() (pinned bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.closePin(readerPinName)
	if err := os.RemoveAll(pinPath(c.options.Dir, readerPinName)); err != nil {
		return false, err
	}

	info, err := os.Stat(pinPath(c.options.Dir, snapshotPinName))
	if err == nil && time.Since(info.ModTime()) < snapshotPinTTL {
		return true, nil
	}
	c.closePin(snapshotPinName)
	return false, c.UnpinSnapshot()
}
