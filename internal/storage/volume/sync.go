package volume

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

func syncPath(name string) error {
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Sync makes an inode's content durable, and every name and attribute. Other calls go on meanwhile.
func (c *WorkingCopy) Sync(number uint32) error {
	if c.options.ReadOnly {
		return nil
	}
	dir := c.options.Dir
	if err := cmp.Or(syncPath(c.path(number)), syncPath(filepath.Join(dir, journalFile))); err != nil {
		return err
	}
	c.mu.Lock()
	made := c.made
	behind := c.made > c.madeDurable
	c.mu.Unlock()
	if !behind {
		return nil
	}
	if err := cmp.Or(c.data.Sync(), syncPath(dir), syncPath(filepath.Dir(dir))); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.madeDurable = max(c.madeDurable, made)
	return nil
}

// SyncAll is Sync of every file that has been written, for a caller who makes one call at a time.
func (c *WorkingCopy) SyncAll() error { return cmp.Or(c.syncContent(), c.Sync(RootInode)) }

// syncContent syncs the host's whole file system if there may be too many files to sync each.
func (c *WorkingCopy) syncContent() (err error) {
	if len(c.written) == openFiles {
		return unix.Syncfs(int(c.data.Fd()))
	}
	for _, number := range c.written {
		err = cmp.Or(err, syncPath(c.path(number)))
	}
	return cmp.Or(err, c.data.Sync())
}

func (c *WorkingCopy) doom(number uint32, size int64) {
	c.closeFile(number)
	c.doomed[number], c.dooming = room(size), c.dooming+room(size)
}

// doomStrays finds the content that an earlier writer did not live to delete.
func (c *WorkingCopy) doomStrays() error {
	names, err := c.data.Readdirnames(-1)
	for _, name := range names {
		if number, err := strconv.ParseUint(name, 16, 32); err == nil && c.nodes[uint32(number)] == nil {
			c.doom(uint32(number), 0)
		}
	}
	return err
}

// ReclaimSpace deletes the content of removed files, unless a reader or a pin may need it, and the pins that have been left
// behind. A writer calls it now and then.
func (c *WorkingCopy) ReclaimSpace() error {
	c.mu.Lock()
	numbers := slices.Collect(maps.Keys(c.doomed))
	saving := len(c.pins) > 0
	c.mu.Unlock()
	if len(numbers) == 0 && !saving {
		return nil
	}
	// A reader or a pin that comes after this has a journal without those files.
	probe, err := tryLock(c.data.Name(), unix.LOCK_EX)
	if errors.Is(err, ErrBusy) {
		return nil
	} else if err != nil {
		return err
	}
	pinned, err := c.sweepPins()
	_ = probe.Close()
	if err != nil || pinned || len(numbers) == 0 {
		return err
	}
	// Else a loss of power could bring back a name and not its content.
	if err := c.Sync(RootInode); err != nil {
		return err
	}
	for _, number := range numbers {
		if err := os.Remove(c.path(number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		c.mu.Lock()
		c.dooming -= c.doomed[number]
		delete(c.doomed, number)
		c.mu.Unlock()
	}
	return nil
}

// Branch makes a copy in a new folder. The two share each file until one of them writes it.
func (c *WorkingCopy) Branch(dir string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeFiles()
	if err := cmp.Or(Remove(dir), os.MkdirAll(filepath.Join(dir, dataDir), 0o700)); err != nil {
		return err
	}
	for number, n := range c.nodes {
		if n.GetSize() == 0 {
			continue
		} else if err := os.Link(c.path(number), contentPath(dir, number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := syncPath(filepath.Join(dir, dataDir)); err != nil {
		return err
	}
	j, err := c.writeJournal(dir)
	if err != nil {
		return err
	}
	return j.Close()
}
