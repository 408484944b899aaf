package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// maxTrackedWrites is the number of written files at which SyncAll syncs the host's whole file system instead of each
// file.
const maxTrackedWrites = 128

// Sync makes one inode's content durable, along with all the volume's metadata. It does not block other calls.
func (c *WorkingCopy) Sync(number uint32) error {
	if c.options.ReadOnly {
		return nil
	}
	if err := errors.Join(syncPath(c.contentPath(number)), syncPath(journalPath(c.options.Dir))); err != nil {
		return err
	}
	return c.syncDirs()
}

// syncDirs syncs the host's directories, if files have been created or renamed in them since their last sync.
func (c *WorkingCopy) syncDirs() error {
	c.mu.Lock()
	changes := c.dirChanges
	upToDate := c.syncedDirChanges >= changes
	c.mu.Unlock()
	if upToDate {
		return nil
	}

	dir := c.options.Dir
	if err := errors.Join(c.data.Sync(), syncPath(dir), syncPath(filepath.Dir(dir))); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.syncedDirChanges = max(c.syncedDirChanges, changes)
	return nil
}

// SyncAll makes every change that was made through this WorkingCopy durable. It must not run concurrently with other
// calls.
func (c *WorkingCopy) SyncAll() error {
	contentErr := c.syncContent()
	return errors.Join(contentErr, c.Sync(RootInode))
}

// syncContent syncs every content file that has been written, and their directory.
func (c *WorkingCopy) syncContent() error {
	if len(c.written) == maxTrackedWrites {
		if err := unix.Syncfs(int(c.data.Fd())); err != nil {
			return fmt.Errorf("sync the file system of the volume's working copy: %w", err)
		}
		return nil
	}

	var errs []error
	for _, number := range c.written {
		errs = append(errs, syncPath(c.contentPath(number)))
	}
	errs = append(errs, c.data.Sync())
	return errors.Join(errs...)
}

// syncPath syncs a file or a directory, if it exists.
func syncPath(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
