package volume

import (
	"errors"
	"syscall"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// Set is the volumes that one sandbox has mounted, in the order of its mounts.
type Set []*WorkingCopy

// Handle answers a call from a sandbox's mount. The call may come from a compromised guest, so all of it is validated.
// File permissions are not checked, since they concern only the guest's own users and its kernel enforces them.
func (s Set) Handle(call *volumepb.Call) *volumepb.Reply {
	if int(call.GetVolume()) >= len(s) {
		return &volumepb.Reply{Errno: uint32(syscall.ENOENT)}
	}

	reply, err := s[call.GetVolume()].Do(call)
	if err == nil {
		return reply
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	if errno == 0 {
		errno = syscall.EIO
	}
	return &volumepb.Reply{Errno: uint32(errno)}
}

// Do performs one file system call. It fails with the same syscall.Errno as a Linux file system would.
func (c *WorkingCopy) Do(call *volumepb.Call) (*volumepb.Reply, error) {
	reply := &volumepb.Reply{}
	if call.GetOp() == volumepb.Op_OP_SYNC {
		return reply, c.Sync(call.GetInode())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[call.GetInode()]
	if n == nil {
		return nil, syscall.ESTALE
	}
	if call.GetOffset() < 0 || call.GetSize() < 0 || len(call.GetData()) > MaxTransfer {
		return nil, syscall.EINVAL
	}

	subject, err := c.dispatch(n, call, reply)
	if err != nil {
		return nil, err
	}
	if subject != nil {
		reply.Inode = subject.Inode
		reply.Links = linkCount(subject)
	}
	return reply, nil
}

// linkCount returns st_nlink. For a directory that includes "." and the ".." of each subdirectory.
func linkCount(n *node) uint32 {
	if n.isDir() && !n.isOrphan() {
		return 2 + n.subdirs
	}
	return n.links
}

// dispatch performs a call on n, and puts any data in reply. It returns the node that the reply should describe, if
// there is one.
func (c *WorkingCopy) dispatch(n *node, call *volumepb.Call, reply *volumepb.Reply) (*node, error) {
	switch call.GetOp() {
	case volumepb.Op_OP_STAT:
		return n, nil
	case volumepb.Op_OP_LOOKUP:
		return c.lookupExisting(n, call.GetName())
	case volumepb.Op_OP_LIST:
		reply.Names = c.list(n)
		return n, nil
	case volumepb.Op_OP_READ:
		data, err := c.readContent(n, call.GetOffset(), min(call.GetSize(), MaxTransfer))
		reply.Data = data
		return n, err
	case volumepb.Op_OP_USAGE:
		reply.Usage = &volumepb.Usage{Size: c.options.Size, Used: c.usedBytes, MaxNames: MaxNames, Names: c.nameCount}
		return n, nil
	default:
		return c.dispatchChange(n, call)
	}
}

func (c *WorkingCopy) dispatchChange(n *node, call *volumepb.Call) (*node, error) {
	if c.options.ReadOnly {
		return nil, syscall.EROFS
	}

	switch call.GetOp() {
	case volumepb.Op_OP_SET:
		return n, c.setInodeFields(n, inodeChange{
			Attributes: Attributes{Mode: call.Mode, UID: call.Uid, GID: call.Gid},
			size:       call.Size,
			modified:   call.Modified,
		})
	case volumepb.Op_OP_WRITE:
		return n, c.write(n, call.GetOffset(), call.GetData())
	case volumepb.Op_OP_CREATE:
		inode := c.newInode(call.GetMode(), call.GetUid(), call.GetGid())
		return c.create(n, call.GetName(), inode, call.GetData())
	case volumepb.Op_OP_LINK:
		return n, c.link(n, c.nodes[call.GetToFolder()], call.GetToName())
	case volumepb.Op_OP_UNLINK:
		return c.unlink(n, call.GetName(), false)
	case volumepb.Op_OP_RMDIR:
		return c.unlink(n, call.GetName(), true)
	case volumepb.Op_OP_RENAME:
		return c.rename(n, call.GetName(), c.nodes[call.GetToFolder()], call.GetToName(), call.GetFlags())
	case volumepb.Op_OP_RELEASE:
		return n, c.dropIfOrphan(n)
	default:
		return nil, syscall.ENOSYS
	}
}
