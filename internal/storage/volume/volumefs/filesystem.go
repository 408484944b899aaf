package volumefs

import (
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// A node's ID is its volume's number plus one, and then its inode's, in 32 bits each. So it outlasts the runner.
const top, volumeRoot = fuse.FUSE_ROOT_ID, 1

// known is what the kernel holds of a node.
type known struct {
	lookups uint64
	removed bool
}

type fileSystem struct {
	fuse.RawFileSystem

	answer  Handler
	inGuest bool
	// trust is how long the kernel may go by an answer.
	trust time.Duration

	mu       sync.Mutex
	known    map[uint64]known
	listings map[uint64][]*volumepb.Link
	handles  uint64
}

func (f *fileSystem) do(op volumepb.Op, node uint64, call *volumepb.Call) (*volumepb.Reply, fuse.Status) {
	if node == top {
		return nil, fuse.EPERM
	}
	call.Op = op
	call.Volume = uint32(node>>32) - 1
	call.Inode = uint32(node)
	reply := f.answer(call)
	return reply, fuse.Status(reply.GetErrno())
}

// beside returns the ID of an inode in a node's volume.
func beside(node uint64, inode uint32) uint64 { return node>>32<<32 | uint64(inode) }

func attributes(node uint64, reply *volumepb.Reply) fuse.Attr {
	inode := reply.GetInode()
	size := uint64(inode.GetSize()) + uint64(len(inode.GetTarget()))
	a := fuse.Attr{
		Ino: beside(node, inode.GetNumber()), Size: size, Blocks: (size + 511) / 512, Blksize: 128 << 10, Mode: inode.GetMode(), Nlink: reply.GetLinks(),
		Owner: fuse.Owner{Uid: inode.GetUid(), Gid: inode.GetGid()},
	}
	modified := time.Unix(0, inode.GetModified())
	a.SetTimes(&modified, &modified, new(time.Unix(0, inode.GetChanged())))
	return a
}

// enter makes a call whose inode the kernel then holds.
func (f *fileSystem) enter(op volumepb.Op, node uint64, call *volumepb.Call, out *fuse.EntryOut) fuse.Status {
	reply, status := f.do(op, node, call)
	out.SetEntryTimeout(f.trust)
	if !status.Ok() {
		return status
	}
	out.Attr = attributes(node, reply)
	out.NodeId = out.Ino
	out.SetAttrTimeout(f.trust)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known[out.NodeId] = known{lookups: f.known[out.NodeId].lookups + 1}
	return status
}

// unname makes a call that may take an inode's last name.
func (f *fileSystem) unname(op volumepb.Op, node uint64, call *volumepb.Call) fuse.Status {
	reply, status := f.do(op, node, call)
	if reply.GetInode() != nil && reply.GetLinks() == 0 {
		f.forget(beside(node, reply.GetInode().GetNumber()), 0, true)
	}
	return status
}

func (f *fileSystem) Forget(node, lookups uint64) { f.forget(node, lookups, false) }

func (f *fileSystem) forget(node, lookups uint64, removed bool) {
	f.mu.Lock()
	k := f.known[node]
	k = known{lookups: k.lookups - min(k.lookups, lookups), removed: k.removed || removed}
	f.known[node] = k
	if k.lookups == 0 {
		delete(f.known, node)
	}
	f.mu.Unlock()
	if k.lookups == 0 && k.removed {
		f.do(volumepb.Op_OP_RELEASE, node, &volumepb.Call{})
	}
}

func (f *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if in.NodeId == top {
		number, err := strconv.ParseUint(name, 10, 16)
		if err != nil {
			return fuse.ENOENT
		}
		return f.enter(volumepb.Op_OP_STAT, beside((number+1)<<32, volumeRoot), &volumepb.Call{}, out)
	}
	if status := f.enter(volumepb.Op_OP_LOOKUP, in.NodeId, &volumepb.Call{Name: []byte(name)}, out); status != fuse.ENOENT {
		return status
	}
	return fuse.OK // with no node, the kernel remembers that there is none
}

func (f *fileSystem) describe(op volumepb.Op, node uint64, call *volumepb.Call, out *fuse.AttrOut) fuse.Status {
	reply, status := f.do(op, node, call)
	out.Attr = attributes(node, reply)
	out.SetTimeout(f.trust)
	return status
}

func (f *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if in.NodeId == top {
		out.Attr = fuse.Attr{Ino: top, Mode: syscall.S_IFDIR | 0o755, Nlink: 2}
		return fuse.OK
	}
	return f.describe(volumepb.Op_OP_STAT, in.NodeId, &volumepb.Call{}, out)
}

func given[T any](value T, ok bool) *T {
	if ok {
		return &value
	}
	return nil
}

func (f *fileSystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	size, sized := in.GetSize()
	modified, dated := in.GetMTime()
	return f.describe(volumepb.Op_OP_SET, in.NodeId, &volumepb.Call{
		Mode: given(in.GetMode()), Uid: given(in.GetUID()), Gid: given(in.GetGID()), Size: given(int64(size), sized), Modified: given(modified.UnixNano(), dated),
	}, out)
}

func (f *fileSystem) make(in *fuse.InHeader, name string, mode uint32, target string, out *fuse.EntryOut) fuse.Status {
	return f.enter(volumepb.Op_OP_CREATE, in.NodeId, &volumepb.Call{Name: []byte(name), Mode: &mode, Uid: new(in.Uid), Gid: new(in.Gid), Data: []byte(target)}, out)
}

func (f *fileSystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.make(&in.InHeader, name, in.Mode, "", out)
}

func (f *fileSystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.make(&in.InHeader, name, syscall.S_IFDIR|in.Mode&0o7777, "", out)
}

func (f *fileSystem) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return f.make(in, name, syscall.S_IFLNK|0o777, target, out)
}

func (f *fileSystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return f.make(&in.InHeader, name, syscall.S_IFREG|in.Mode&0o7777, "", &out.EntryOut)
}

func (f *fileSystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	if in.NodeId>>32 != in.Oldnodeid>>32 {
		return fuse.EXDEV
	}
	return f.enter(volumepb.Op_OP_LINK, in.Oldnodeid, &volumepb.Call{ToFolder: uint32(in.NodeId), ToName: []byte(name)}, out)
}

func (f *fileSystem) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.unname(volumepb.Op_OP_UNLINK, in.NodeId, &volumepb.Call{Name: []byte(name)})
}

func (f *fileSystem) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.unname(volumepb.Op_OP_RMDIR, in.NodeId, &volumepb.Call{Name: []byte(name)})
}

func (f *fileSystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, name, to string) fuse.Status {
	if in.NodeId>>32 != in.Newdir>>32 {
		return fuse.EXDEV
	}
	return f.unname(volumepb.Op_OP_RENAME, in.NodeId, &volumepb.Call{Name: []byte(name), ToFolder: uint32(in.Newdir), ToName: []byte(to), Flags: in.Flags})
}

func (f *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	reply, status := f.do(volumepb.Op_OP_STAT, in.NodeId, &volumepb.Call{})
	return reply.GetInode().GetTarget(), status
}

// Open, where it is not implemented, is never called again, and the kernel keeps its cache.
func (f *fileSystem) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status {
	if f.inGuest {
		return fuse.OK
	}
	return fuse.ENOSYS
}

func (f *fileSystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (f *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, _ []byte) (fuse.ReadResult, fuse.Status) {
	reply, status := f.do(volumepb.Op_OP_READ, in.NodeId, &volumepb.Call{Offset: int64(in.Offset), Size: new(int64(in.Size))})
	return fuse.ReadResultData(reply.GetData()), status
}

func (f *fileSystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	_, status := f.do(volumepb.Op_OP_WRITE, in.NodeId, &volumepb.Call{Offset: int64(in.Offset), Data: data})
	return uint32(len(data)), status
}

// Fallocate only extends: a file takes the room of its size, written or not.
func (f *fileSystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	if in.Mode != 0 {
		return fuse.ENOTSUP
	}
	reply, status := f.do(volumepb.Op_OP_STAT, in.NodeId, &volumepb.Call{})
	if size := int64(in.Offset + in.Length); status.Ok() && size > reply.GetInode().GetSize() {
		_, status = f.do(volumepb.Op_OP_SET, in.NodeId, &volumepb.Call{Size: &size})
	}
	return status
}

func (f *fileSystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	if in.NodeId == top {
		return fuse.OK
	}
	_, status := f.do(volumepb.Op_OP_SYNC, in.NodeId, &volumepb.Call{})
	return status
}

func (f *fileSystem) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return f.Fsync(cancel, in)
}

func (f *fileSystem) StatFs(_ <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const block = 4096
	reply, _ := f.do(volumepb.Op_OP_USAGE, in.NodeId, &volumepb.Call{})
	u := reply.GetUsage()
	free := uint64(max(u.GetSize()-u.GetUsed(), 0) / block)
	*out = fuse.StatfsOut{
		Bsize: block, Frsize: block, NameLen: 255, Blocks: uint64(u.GetSize() / block), Bfree: free, Bavail: free,
		Files: uint64(u.GetMaxNames()), Ffree: uint64(u.GetMaxNames() - u.GetNames()),
	}
	return fuse.OK
}
