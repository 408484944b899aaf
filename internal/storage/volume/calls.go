package volume

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

const maxName, maxTarget = 255, 4095

// Set is the volumes of one sandbox.
type Set []*WorkingCopy

// Handle trusts nothing of a call. Whether a user within the guest may make it is for the guest's kernel to say.
func (s Set) Handle(call *volumepb.Call) *volumepb.Reply {
	if int(call.GetVolume()) >= len(s) {
		return &volumepb.Reply{Errno: uint32(syscall.ENOENT)}
	}
	reply, err := s[call.GetVolume()].Do(call)
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return &volumepb.Reply{Errno: uint32(cmp.Or(errno, syscall.EIO))}
	}
	return reply
}

// Do fails with a syscall.Errno where a file system would.
func (c *WorkingCopy) Do(call *volumepb.Call) (*volumepb.Reply, error) {
	if call.GetOp() == volumepb.Op_OP_SYNC {
		return &volumepb.Reply{}, c.Sync(call.GetInode())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[call.GetInode()]
	reply := &volumepb.Reply{}
	var err error
	switch op := call.GetOp(); {
	case n == nil:
		err = syscall.ESTALE
	case call.GetOffset() < 0 || call.GetSize() < 0 || len(call.GetData()) > MaxTransfer:
		err = syscall.EINVAL
	case op == volumepb.Op_OP_STAT:
	case op == volumepb.Op_OP_LOOKUP:
		n, err = c.existing(n, call.GetName())
	case op == volumepb.Op_OP_LIST:
		for name, number := range n.names {
			reply.Names = append(reply.Names, &volumepb.Link{Name: []byte(name), Inode: number, Mode: c.nodes[number].GetMode()})
		}
	case op == volumepb.Op_OP_READ:
		reply.Data, err = c.read(n, call.GetOffset(), min(call.GetSize(), MaxTransfer))
	case op == volumepb.Op_OP_USAGE:
		reply.Usage = &volumepb.Usage{Size: c.options.Size, Used: c.used, MaxNames: MaxNames, Names: c.names}
	case c.options.ReadOnly:
		err = syscall.EROFS
	default:
		n, err = c.change(n, call)
	}
	if err == nil && n != nil {
		reply.Inode = n.Inode
		reply.Links = n.links
		if n.is(syscall.S_IFDIR) && !n.removed() {
			reply.Links = 2 + n.folders
		}
	}
	return reply, err
}

func (c *WorkingCopy) change(n *node, call *volumepb.Call) (*node, error) {
	switch call.GetOp() { //nolint:exhaustive // Do has the rest
	case volumepb.Op_OP_SET:
		if call.Size != nil && call.GetSize() < n.GetSize() {
			return n, c.overwrite(n, call.GetSize(), n.GetSize(), func() error { return c.set(n, call) })
		}
		return n, c.set(n, call)
	case volumepb.Op_OP_WRITE:
		return n, c.writeAt(n, call.GetOffset(), call.GetData())
	case volumepb.Op_OP_CREATE:
		return c.create(n, call)
	case volumepb.Op_OP_LINK:
		return n, c.hardLink(n, c.nodes[call.GetToFolder()], call.GetToName())
	case volumepb.Op_OP_UNLINK, volumepb.Op_OP_RMDIR:
		return c.remove(n, call.GetName(), call.GetOp() == volumepb.Op_OP_RMDIR)
	case volumepb.Op_OP_RENAME:
		return c.rename(n, call.GetName(), c.nodes[call.GetToFolder()], call.GetToName(), call.GetFlags())
	case volumepb.Op_OP_RELEASE:
		if !n.removed() {
			return n, nil
		}
		return n, c.commit(&volumepb.Record{Dropped: []uint32{n.GetNumber()}})
	}
	return nil, syscall.ENOSYS
}

func (n *node) removed() bool { return n.links == 0 && n.GetNumber() != RootInode }

// child is nil if the name is free.
func (c *WorkingCopy) child(folder *node, name []byte) (*node, error) {
	switch {
	case !folder.is(syscall.S_IFDIR):
		return nil, syscall.ENOTDIR
	case folder.removed():
		return nil, syscall.ENOENT
	case len(name) > maxName:
		return nil, syscall.ENAMETOOLONG
	case len(name) == 0 || string(name) == "." || string(name) == ".." || bytes.IndexByte(name, '/') >= 0 || bytes.IndexByte(name, 0) >= 0:
		return nil, syscall.EINVAL
	}
	return c.nodes[folder.names[string(name)]], nil
}

func (c *WorkingCopy) existing(folder *node, name []byte) (*node, error) {
	n, err := c.child(folder, name)
	if err == nil && n == nil {
		err = syscall.ENOENT
	}
	return n, err
}

// vacant checks that a name can be added.
func (c *WorkingCopy) vacant(folder *node, name []byte) error {
	if n, err := c.child(folder, name); err != nil {
		return err
	} else if n != nil {
		return syscall.EEXIST
	} else if max(c.names, int64(len(c.nodes))) >= MaxNames || len(c.doomed) >= 2*MaxNames {
		return syscall.ENOSPC
	}
	return c.takeSpace(pageSize)
}

// grow checks that a file may have a size. What awaits deletion may take as much again, and no more.
func (c *WorkingCopy) grow(n *node, size int64) error {
	switch {
	case n.is(syscall.S_IFDIR):
		return syscall.EISDIR
	case !n.is(syscall.S_IFREG):
		return syscall.EINVAL
	case size <= n.GetSize():
		return nil
	}
	if used := c.used + room(size) - room(n.GetSize()); size > c.options.Size || used > c.options.Size || used+c.dooming > 2*c.options.Size+1<<30 {
		return syscall.ENOSPC
	}
	return nil
}

func (c *WorkingCopy) writeAt(n *node, offset int64, data []byte) error {
	size := max(n.GetSize(), min(offset, 1<<62)+int64(len(data)))
	if err := c.grow(n, size); err != nil || len(data) == 0 {
		return err
	}
	write := func() error { return c.writeAndCommit(n, offset, data, size) }
	var err error
	if offset < room(n.GetSize()) {
		err = c.overwrite(n, offset, offset+int64(len(data)), write)
	} else {
		err = write()
	}
	if err != nil {
		c.closeFile(n.GetNumber()) // it may have bytes past its end now
	}
	return err
}

// writeAndCommit orders its steps for a writer that is killed between them. Old bytes change only after the journal has
// a new change time, or the next version would not read the file. The size grows only after the new bytes are there.
func (c *WorkingCopy) writeAndCommit(n *node, offset int64, data []byte, size int64) error {
	if offset < n.GetSize() {
		if err := c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{n.written()}}); err != nil {
			return err
		}
	}
	if err := c.write(n, offset, data); err != nil {
		return err
	}
	if size == n.GetSize() {
		return nil
	}
	next := n.written()
	next.Size = size
	return c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{next}})
}

func (c *WorkingCopy) set(n *node, call *volumepb.Call) (err error) {
	next := n.touched()
	shrinks := call.Size != nil && call.GetSize() < n.GetSize()
	if call.Size != nil {
		if err = c.grow(n, call.GetSize()); err == nil && call.GetSize() > n.GetSize() {
			_, err = c.own(n)
		}
		next.Size = call.GetSize()
		next.Modified = time.Now().UnixNano()
	}
	next.Mode = next.GetMode()&syscall.S_IFMT | *cmp.Or(call.Mode, &next.Mode)&0o7777
	next.Uid = *cmp.Or(call.Uid, &next.Uid)
	next.Gid = *cmp.Or(call.Gid, &next.Gid)
	next.Modified = *cmp.Or(call.Modified, &next.Modified)
	if err == nil {
		err = c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{next}})
	}
	if err == nil && shrinks {
		c.closeFile(n.GetNumber())
		_, err = c.own(n)
	}
	return err
}

// newInode has a random number, so that a guest from a checkpoint does not take a new file for one that it knew.
func (c *WorkingCopy) newInode(mode, uid, gid uint32) *volumepb.Inode {
	for now := time.Now().UnixNano(); ; {
		number := rand.Uint32() //nolint:gosec // not a secret
		if _, doomed := c.doomed[number]; number > RootInode && c.nodes[number] == nil && !doomed {
			return &volumepb.Inode{Number: number, Mode: mode & (syscall.S_IFMT | 0o7777), Uid: uid, Gid: gid, Modified: now, Changed: now}
		}
	}
}

func naming(folder *node, name []byte, number uint32) *volumepb.Link {
	return &volumepb.Link{Folder: folder.GetNumber(), Name: name, Inode: number}
}

func (c *WorkingCopy) create(folder *node, call *volumepb.Call) (*node, error) {
	if err := c.vacant(folder, call.GetName()); err != nil {
		return nil, err
	}
	inode := c.newInode(call.GetMode(), call.GetUid(), call.GetGid())
	kind := inode.GetMode() & syscall.S_IFMT
	switch kind {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFIFO, syscall.S_IFSOCK:
	case syscall.S_IFLNK:
		inode.Target = bytes.Clone(call.GetData())
		if len(inode.GetTarget()) > maxTarget {
			return nil, syscall.ENAMETOOLONG
		}
	default:
		return nil, syscall.EPERM
	}
	if folder.GetMode()&syscall.S_ISGID != 0 {
		inode.Gid = folder.GetGid()
		if kind == syscall.S_IFDIR {
			inode.Mode |= syscall.S_ISGID
		}
	}
	err := c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{inode, folder.written()}, Links: []*volumepb.Link{naming(folder, call.GetName(), inode.GetNumber())}})
	return c.nodes[inode.GetNumber()], err
}

func (c *WorkingCopy) hardLink(n, folder *node, name []byte) error {
	if err := c.vacant(folder, name); err != nil {
		return err
	} else if n.is(syscall.S_IFDIR) {
		return syscall.EPERM
	}
	return c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{n.touched(), folder.written()}, Links: []*volumepb.Link{naming(folder, name, n.GetNumber())}})
}

// replaceable checks that a name can go, as that of a folder or else of anything else.
func replaceable(n *node, folder bool) error {
	switch {
	case folder && !n.is(syscall.S_IFDIR):
		return syscall.ENOTDIR
	case !folder && n.is(syscall.S_IFDIR):
		return syscall.EISDIR
	case len(n.names) > 0:
		return syscall.ENOTEMPTY
	}
	return nil
}

func (c *WorkingCopy) remove(folder *node, name []byte, isFolder bool) (*node, error) {
	n, err := c.existing(folder, name)
	if err == nil {
		err = replaceable(n, isFolder)
	}
	if err != nil {
		return nil, err
	}
	return n, c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{n.touched(), folder.written()}, Links: []*volumepb.Link{naming(folder, name, 0)}})
}

// rename returns the node that had the new name, if any.
func (c *WorkingCopy) rename(from *node, name []byte, to *node, toName []byte, flags uint32) (*node, error) {
	n, err := c.existing(from, name)
	old, toErr := c.child(to, toName)
	exchange := flags == unix.RENAME_EXCHANGE
	left := uint32(0)
	err = cmp.Or(err, toErr)
	switch {
	case err != nil:
	case flags > unix.RENAME_EXCHANGE || c.within(to, n):
		err = syscall.EINVAL
	case flags == unix.RENAME_NOREPLACE && old != nil:
		err = syscall.EEXIST
	case old == n:
		return old, nil
	case exchange && old == nil:
		err = syscall.ENOENT
	case exchange && c.within(from, old):
		err = syscall.EINVAL
	case exchange:
		left = old.GetNumber()
	case old != nil:
		err = replaceable(old, n.is(syscall.S_IFDIR))
	}
	if err != nil {
		return nil, err
	}
	r := &volumepb.Record{Inodes: []*volumepb.Inode{n.touched(), from.written(), to.written()}, Links: []*volumepb.Link{naming(from, name, left), naming(to, toName, n.GetNumber())}}
	if old != nil {
		r.Inodes = append(r.Inodes, old.touched())
	}
	return old, c.commit(r)
}
