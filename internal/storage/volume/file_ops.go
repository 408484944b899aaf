package volume

import (
	"syscall"
	"time"
)

// This file has the operations that change a single inode. Their callers must hold c.mu.

const (
	// garbageAllowance is how far the files and the garbage together may exceed twice the volume's size.
	garbageAllowance = 1 << 30
	// maxOffset is beyond the size of any volume, and small enough that adding a length to it cannot overflow.
	maxOffset = 1 << 62
)

// checkResize checks that n is a regular file, and that the volume has room for it to have a new size.
func (c *WorkingCopy) checkResize(n *node, size int64) error {
	if n.isDir() {
		return syscall.EISDIR
	}
	if !n.is(syscall.S_IFREG) {
		return syscall.EINVAL
	}
	if size <= n.GetSize() {
		return nil
	}

	limit := c.options.Size
	if size > limit {
		return syscall.ENOSPC
	}
	// Garbage does not count against the volume's size, but must not be able to fill the host's disk either.
	used := c.usedBytes + roundUpToPage(size) - roundUpToPage(n.GetSize())
	if used > limit || used+c.garbageSize > 2*limit+garbageAllowance {
		return syscall.ENOSPC
	}
	return nil
}

// write is pwrite.
func (c *WorkingCopy) write(n *node, offset int64, data []byte) error {
	newSize := max(n.GetSize(), min(offset, maxOffset)+int64(len(data)))
	if err := c.checkResize(n, newSize); err != nil {
		return err
	}
	if len(data) == 0 {
		return nil
	}

	// Pages are rewritten whole, so even an append overwrites the file's last page if that is partly filled.
	write := func() error { return c.writeAndCommit(n, offset, data, newSize) }
	var err error
	if offset < roundUpToPage(n.GetSize()) {
		err = c.overwrite(n, offset, offset+int64(len(data)), write)
	} else {
		err = write()
	}
	if err != nil {
		// The content file may have data past the inode's size, which openForWriting removes when it reopens the file.
		c.closeContent(n.GetNumber())
	}
	return err
}

// writeAndCommit orders its steps so that the writer can be killed between any two of them. Existing bytes change only
// after the journal has a new change time, because otherwise the next Scan would skip the file. The size grows only
// after the new bytes have been written.
func (c *WorkingCopy) writeAndCommit(n *node, offset int64, data []byte, newSize int64) error {
	if offset < n.GetSize() {
		if err := c.commitInode(n.withNewMtime()); err != nil {
			return err
		}
	}
	if err := c.writeContent(n, offset, data); err != nil {
		return err
	}
	if newSize == n.GetSize() {
		return nil
	}

	inode := n.withNewMtime()
	inode.Size = newSize
	return c.commitInode(inode)
}

// inodeChange has new values for the fields of an inode. A nil field stays as it is.
type inodeChange struct {
	Attributes

	size *int64
	// modified is in nanoseconds since 1970.
	modified *int64
}

// setInodeFields is chmod, chown, truncate and utimes in one.
func (c *WorkingCopy) setInodeFields(n *node, change inodeChange) error {
	if change.size == nil {
		return c.commitChange(n, change)
	}
	size := *change.size
	if size < n.GetSize() {
		return c.overwrite(n, size, n.GetSize(), func() error { return c.shrink(n, change) })
	}

	if err := c.checkResize(n, size); err != nil {
		return err
	}
	if size > n.GetSize() {
		// Any data past the old size must be gone before the new size exposes it.
		if _, err := c.openForWriting(n); err != nil {
			return err
		}
	}
	return c.commitChange(n, change)
}

// shrink commits a smaller size, and only then truncates the content file, by reopening it.
func (c *WorkingCopy) shrink(n *node, change inodeChange) error {
	if err := c.checkResize(n, *change.size); err != nil {
		return err
	}
	if err := c.commitChange(n, change); err != nil {
		return err
	}
	c.closeContent(n.GetNumber())
	_, err := c.openForWriting(n)
	return err
}

func (c *WorkingCopy) commitChange(n *node, change inodeChange) error {
	inode := n.withNewCtime()
	if change.size != nil {
		inode.Size = *change.size
		inode.Modified = time.Now().UnixNano()
	}
	if change.Mode != nil {
		inode.Mode = inode.GetMode()&syscall.S_IFMT | *change.Mode&permissionBits
	}
	if change.UID != nil {
		inode.Uid = *change.UID
	}
	if change.GID != nil {
		inode.Gid = *change.GID
	}
	if change.modified != nil {
		inode.Modified = *change.modified
	}
	return c.commitInode(inode)
}
