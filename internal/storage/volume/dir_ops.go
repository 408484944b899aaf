package volume

import (
	"bytes"
	"math/rand/v2"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// This file has the operations on the names in directories. Their callers must hold c.mu.

const (
	// These are Linux's limits on a name and on a symbolic link's target.
	maxNameLength   = 255
	maxTargetLength = 4095

	// specialBits are the set-user-ID, set-group-ID and sticky bits of a mode.
	specialBits    = 0o7000
	permissionBits = specialBits | 0o777
)

// lookup returns the node with a name in dir, or nil if the name is valid but not in use. dir may be nil.
func (c *WorkingCopy) lookup(dir *node, name []byte) (*node, error) {
	if !dir.isDir() {
		return nil, syscall.ENOTDIR
	}
	if dir.isOrphan() {
		return nil, syscall.ENOENT
	}
	if err := validateName(name); err != nil {
		return nil, err
	}
	return c.nodes[dir.children[string(name)]], nil
}

func validateName(name []byte) error {
	if len(name) > maxNameLength {
		return syscall.ENAMETOOLONG
	}
	if len(name) == 0 || string(name) == "." || string(name) == ".." || bytes.ContainsAny(name, "/\x00") {
		return syscall.EINVAL
	}
	return nil
}

// lookupExisting is like lookup, but fails with ENOENT if the name is not in use.
func (c *WorkingCopy) lookupExisting(dir *node, name []byte) (*node, error) {
	n, err := c.lookup(dir, name)
	if err != nil {
		return nil, err
	}
	if n == nil {
		return nil, syscall.ENOENT
	}
	return n, nil
}

func (c *WorkingCopy) list(dir *node) []*volumepb.Link {
	var links []*volumepb.Link
	for name, number := range dir.children {
		links = append(links, &volumepb.Link{Name: []byte(name), Inode: number, Mode: c.nodes[number].GetMode()})
	}
	return links
}

// checkCanAdd checks that a name in dir is free, and that the volume and the host have room for it.
func (c *WorkingCopy) checkCanAdd(dir *node, name []byte) error {
	existing, err := c.lookup(dir, name)
	if err != nil {
		return err
	}
	if existing != nil {
		return syscall.EEXIST
	}
	// Orphans and garbage have no names, but take memory too.
	if c.nameCount >= MaxNames || len(c.nodes) >= MaxNames || len(c.garbage) >= 2*MaxNames {
		return syscall.ENOSPC
	}
	return c.claimHostSpace(pageSize)
}

// checkCanRemove checks that n can be unlinked or replaced, by an operation that expects a directory or a
// non-directory.
func checkCanRemove(n *node, wantDir bool) error {
	switch {
	case wantDir && !n.isDir():
		return syscall.ENOTDIR
	case !wantDir && n.isDir():
		return syscall.EISDIR
	case len(n.children) > 0:
		return syscall.ENOTEMPTY
	default:
		return nil
	}
}

// newInode returns an inode that is not in the tree yet. Its number is random, so that a guest which is restored from a
// checkpoint does not mistake a new file for an older file that it remembers.
func (c *WorkingCopy) newInode(mode, uid, gid uint32) *volumepb.Inode {
	now := time.Now().UnixNano()
	return &volumepb.Inode{
		Number:   c.unusedInodeNumber(),
		Mode:     mode & (syscall.S_IFMT | permissionBits),
		Uid:      uid,
		Gid:      gid,
		Modified: now,
		Changed:  now,
	}
}

func (c *WorkingCopy) unusedInodeNumber() uint32 {
	for {
		number := rand.Uint32() //nolint:gosec // inode numbers are not secret
		_, isGarbage := c.garbage[number]
		if number > RootInode && c.nodes[number] == nil && !isGarbage {
			return number
		}
	}
}

// create adds an inode from newInode to dir. target is used only for a symbolic link. Device nodes are refused.
func (c *WorkingCopy) create(dir *node, name []byte, inode *volumepb.Inode, target []byte) (*node, error) {
	if err := c.checkCanAdd(dir, name); err != nil {
		return nil, err
	}
	fileType := inode.GetMode() & syscall.S_IFMT
	switch fileType {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFIFO, syscall.S_IFSOCK:
	case syscall.S_IFLNK:
		if len(target) > maxTargetLength {
			return nil, syscall.ENAMETOOLONG
		}
		inode.Target = bytes.Clone(target)
	default:
		return nil, syscall.EPERM
	}

	// A set-group-ID directory passes on its group, and passes on the bit itself to subdirectories.
	if dir.GetMode()&syscall.S_ISGID != 0 {
		inode.Gid = dir.GetGid()
		if fileType == syscall.S_IFDIR {
			inode.Mode |= syscall.S_ISGID
		}
	}

	err := c.commit(&volumepb.Record{
		Inodes: []*volumepb.Inode{inode, dir.withNewMtime()},
		Links:  []*volumepb.Link{newLink(dir, name, inode.GetNumber())},
	})
	if err != nil {
		return nil, err
	}
	return c.nodes[inode.GetNumber()], nil
}

// link gives n another name, in dir.
func (c *WorkingCopy) link(n, dir *node, name []byte) error {
	if err := c.checkCanAdd(dir, name); err != nil {
		return err
	}
	if n.isDir() {
		return syscall.EPERM
	}
	return c.commit(&volumepb.Record{
		Inodes: []*volumepb.Inode{n.withNewCtime(), dir.withNewMtime()},
		Links:  []*volumepb.Link{newLink(dir, name, n.GetNumber())},
	})
}

// unlink is unlink or, with wantDir, rmdir. It returns the node that had the name, which stays in the tree until it is
// dropped.
func (c *WorkingCopy) unlink(dir *node, name []byte, wantDir bool) (*node, error) {
	n, err := c.lookupExisting(dir, name)
	if err != nil {
		return nil, err
	}
	if err := checkCanRemove(n, wantDir); err != nil {
		return nil, err
	}
	return n, c.commit(&volumepb.Record{
		Inodes: []*volumepb.Inode{n.withNewCtime(), dir.withNewMtime()},
		Links:  []*volumepb.Link{newLink(dir, name, 0)},
	})
}

// rename is renameat2. It returns the node that had the new name, if there was one.
func (c *WorkingCopy) rename(fromDir *node, fromName []byte, toDir *node, toName []byte, flags uint32) (*node, error) {
	moved, err := c.lookupExisting(fromDir, fromName)
	if err != nil {
		return nil, err
	}
	replaced, err := c.lookup(toDir, toName)
	if err != nil {
		return nil, err
	}
	if flags > unix.RENAME_EXCHANGE || c.isWithin(toDir, moved) {
		return nil, syscall.EINVAL
	}
	if flags == unix.RENAME_NOREPLACE && replaced != nil {
		return nil, syscall.EEXIST
	}
	if replaced == moved {
		return replaced, nil
	}

	var leftAtOldName uint32 // 0 removes the old name
	if flags == unix.RENAME_EXCHANGE {
		if err := c.checkCanExchange(fromDir, replaced); err != nil {
			return nil, err
		}
		leftAtOldName = replaced.GetNumber()
	} else if replaced != nil {
		if err := checkCanRemove(replaced, moved.isDir()); err != nil {
			return nil, err
		}
	}

	record := &volumepb.Record{
		Inodes: []*volumepb.Inode{moved.withNewCtime(), fromDir.withNewMtime(), toDir.withNewMtime()},
		Links:  []*volumepb.Link{newLink(fromDir, fromName, leftAtOldName), newLink(toDir, toName, moved.GetNumber())},
	}
	if replaced != nil {
		record.Inodes = append(record.Inodes, replaced.withNewCtime())
	}
	return replaced, c.commit(record)
}

// checkCanExchange checks that the other side of an exchange exists, and would not be moved into itself.
func (c *WorkingCopy) checkCanExchange(fromDir, other *node) error {
	if other == nil {
		return syscall.ENOENT
	}
	if c.isWithin(fromDir, other) {
		return syscall.EINVAL
	}
	return nil
}
