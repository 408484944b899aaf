package volume

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// File describes a regular file or a symbolic link for Put.
type File struct {
	// Mode has the permissions. If it is nil, they are those of the file that is replaced, or else 0644.
	Mode *uint32
	// KeepMode applies Mode only to a new file. A file that is replaced keeps its own permissions, as with cp.
	KeepMode bool
	// Modified defaults to the current time.
	Modified time.Time
	// Target, if set, makes the file a symbolic link, which must have no Content.
	Target  string
	Content io.Reader
}

// Put atomically creates or replaces a file or a symbolic link, and creates its parent directories. A regular file that
// replaces another keeps its owners.
func (c *WorkingCopy) Put(name string, file File) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir, base, err := c.makeParent(name)
	if errors.Is(err, syscall.EBUSY) || strings.HasSuffix(name, "/") {
		return syscall.EISDIR
	}
	if err != nil {
		return err
	}
	if len(file.Target) > maxTargetLength {
		return syscall.ENAMETOOLONG
	}
	replaced, err := c.checkCanPut(dir, base)
	if err != nil {
		return err
	}

	// The new inode is an orphan until it is complete, so a crash never exposes a partial file.
	inode := c.newInodeForPut(file, replaced)
	if err := c.commitInode(inode); err != nil {
		return err
	}
	n := c.nodes[inode.GetNumber()]
	if err := c.fill(n, replaced, file); err != nil {
		_ = c.dropIfOrphan(n) // if this fails too, a later DropOrphans cleans up
		return err
	}

	record := &volumepb.Record{
		Inodes: []*volumepb.Inode{dir.withNewMtime()},
		Links:  []*volumepb.Link{newLink(dir, base, n.GetNumber())},
	}
	if replaced != nil {
		record.Inodes = append(record.Inodes, replaced.withNewCtime())
	}
	if err := c.commit(record); err != nil {
		return err
	}
	return c.dropIfOrphan(replaced)
}

// checkCanPut checks that a name can be added or replaced. It returns the node that has the name, if there is one.
func (c *WorkingCopy) checkCanPut(dir *node, name []byte) (*node, error) {
	replaced, err := c.lookup(dir, name)
	if err != nil {
		return nil, err
	}
	if replaced == nil {
		return nil, c.checkCanAdd(dir, name)
	}
	return replaced, checkCanRemove(replaced, false)
}

func (c *WorkingCopy) newInodeForPut(file File, replaced *node) *volumepb.Inode {
	inode := c.newInode(syscall.S_IFREG|defaultFileMode, defaultOwner, defaultOwner)
	if replaced.is(syscall.S_IFREG) {
		inode.Mode = replaced.GetMode() &^ specialBits // new content must not inherit set-ID privileges
		inode.Uid = replaced.GetUid()
		inode.Gid = replaced.GetGid()
	}
	if file.Target != "" {
		inode.Mode = syscall.S_IFLNK | 0o777
		inode.Target = []byte(file.Target)
	}
	return inode
}

// fill gives a new inode its content, its permissions and its modification time.
func (c *WorkingCopy) fill(n, replaced *node, file File) error {
	// The new file may use the space that the replaced file is about to free.
	if replaced != nil && replaced.links == 1 {
		freed := roundUpToPage(replaced.GetSize())
		c.usedBytes -= freed
		defer func() { c.usedBytes += freed }()
	}
	if file.Content != nil {
		if err := c.appendFrom(n, file.Content); err != nil {
			return err
		}
	}

	change := inodeChange{modified: new(cmp.Or(file.Modified, time.Now()).UnixNano())}
	keepsMode := file.KeepMode && replaced.is(syscall.S_IFREG)
	if file.Target == "" && !keepsMode {
		change.Mode = file.Mode
	}
	return c.setInodeFields(n, change)
}

func (c *WorkingCopy) appendFrom(n *node, content io.Reader) error {
	var part bytes.Buffer
	for {
		part.Reset()
		_, err := io.CopyN(&part, content, MaxTransfer)
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return fmt.Errorf("read the file's content: %w", err)
		}
		if err := c.write(n, n.GetSize(), part.Bytes()); err != nil {
			return err
		}
		if atEnd {
			return nil
		}
	}
}
