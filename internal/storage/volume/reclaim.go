package volume

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// A file is deleted in three steps. It becomes an orphan when it loses its last name. It is dropped from the tree when
// the guest no longer has it open, which makes its content file garbage. ReclaimSpace finally deletes that garbage.

// Orphans returns the numbers of the inodes that lost their last name while a guest had them open.
func (c *WorkingCopy) Orphans() []uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	var numbers []uint32
	for number, n := range c.nodes {
		if n.isOrphan() {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// DropOrphans drops every orphan. Call it when the guest that had them open is gone for good.
func (c *WorkingCopy) DropOrphans() error {
	orphans := c.Orphans()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(orphans) == 0 || c.options.ReadOnly {
		return nil
	}
	return c.commit(&volumepb.Record{Dropped: orphans})
}

// dropIfOrphan drops n, which may be nil, if it has no name left.
func (c *WorkingCopy) dropIfOrphan(n *node) error {
	if n == nil || !n.isOrphan() {
		return nil
	}
	return c.commit(&volumepb.Record{Dropped: []uint32{n.GetNumber()}})
}

func (c *WorkingCopy) addGarbage(number uint32, size int64) {
	c.closeContent(number)
	c.garbage[number] = roundUpToPage(size)
	c.garbageSize += roundUpToPage(size)
}

// findLeftoverGarbage finds the content files that an earlier writer did not get to delete.
func (c *WorkingCopy) findLeftoverGarbage() error {
	names, err := c.data.Readdirnames(-1)
	if err != nil {
		return err
	}
	for _, name := range names {
		number, err := strconv.ParseUint(name, 16, 32)
		if err == nil && c.nodes[uint32(number)] == nil {
			c.addGarbage(uint32(number), 0)
		}
	}
	return nil
}

// ReclaimSpace removes abandoned pins, and deletes the content of dropped files unless a reader or a pin may still need
// it. The writer should call it periodically.
func (c *WorkingCopy) ReclaimSpace() error {
	c.mu.Lock()
	garbage := slices.Collect(maps.Keys(c.garbage))
	hasPins := len(c.pins) > 0
	c.mu.Unlock()
	if len(garbage) == 0 && !hasPins {
		return nil
	}

	// Getting this lock proves that there are no readers. It need not be held during the deletions, because any later
	// reader or pin has a journal in which these files are already dropped.
	lock, err := tryLockDir(c.data.Name(), unix.LOCK_EX)
	if errors.Is(err, ErrBusy) {
		return nil
	}
	if err != nil {
		return err
	}
	pinned, err := c.removeAbandonedPins()
	_ = lock.Close()
	if err != nil {
		return err
	}
	if pinned || len(garbage) == 0 {
		return nil
	}
	return c.deleteGarbage(garbage)
}

func (c *WorkingCopy) deleteGarbage(numbers []uint32) error {
	// Without this sync, a power failure could bring back a file's name without its content.
	if err := c.Sync(RootInode); err != nil {
		return err
	}

	for _, number := range numbers {
		if err := removeIfExists(c.contentPath(number)); err != nil {
			return err
		}
		c.mu.Lock()
		c.garbageSize -= c.garbage[number]
		delete(c.garbage, number)
		c.mu.Unlock()
	}
	return nil
}

func removeIfExists(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
