package volumefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// This file has the FUSE requests about one inode's attributes and content.

func (f *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if in.NodeId == mountRoot {
		out.Attr = fuse.Attr{Ino: mountRoot, Mode: syscall.S_IFDIR | 0o755, Nlink: 2}
		return fuse.OK
	}
	return f.callForAttributes(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_STAT}, out)
}

func (f *fileSystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	call := &volumepb.Call{Op: volumepb.Op_OP_SET}
	if mode, ok := in.GetMode(); ok {
		call.Mode = new(mode)
	}
	if uid, ok := in.GetUID(); ok {
		call.Uid = new(uid)
	}
	if gid, ok := in.GetGID(); ok {
		call.Gid = new(gid)
	}
	if size, ok := in.GetSize(); ok {
		call.Size = new(int64(size))
	}
	if modified, ok := in.GetMTime(); ok {
		call.Modified = new(modified.UnixNano())
	}
	return f.callForAttributes(in.NodeId, call, out)
}

func (f *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	reply, status := f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_STAT})
	return reply.GetInode().GetTarget(), status
}

// Open has no state to set up. On the host, ENOSYS tells the kernel never to send the request again, and to keep its
// page cache. In a guest, success makes the kernel drop the file's cached pages, which may predate a checkpoint.
func (f *fileSystem) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status {
	if f.inGuest {
		return fuse.OK
	}
	return fuse.ENOSYS
}

// Flush has nothing to do, and ENOSYS tells the kernel never to send the request again.
func (f *fileSystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (f *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, _ []byte) (fuse.ReadResult, fuse.Status) {
	call := &volumepb.Call{Op: volumepb.Op_OP_READ, Offset: int64(in.Offset), Size: new(int64(in.Size))}
	reply, status := f.call(in.NodeId, call)
	return fuse.ReadResultData(reply.GetData()), status
}

func (f *fileSystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	_, status := f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_WRITE, Offset: int64(in.Offset), Data: data})
	return uint32(len(data)), status
}

// Fallocate only extends the file. That reserves the space, because a file's whole size counts against its volume,
// whether it has been written or not.
func (f *fileSystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	if in.Mode != 0 {
		return fuse.ENOTSUP
	}
	reply, status := f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_STAT})
	size := int64(in.Offset + in.Length)
	if !status.Ok() || size <= reply.GetInode().GetSize() {
		return status
	}
	_, status = f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_SET, Size: &size})
	return status
}

func (f *fileSystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	if in.NodeId == mountRoot {
		return fuse.OK
	}
	_, status := f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_SYNC})
	return status
}

func (f *fileSystem) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return f.Fsync(cancel, in)
}

// StatFs describes the volume that a node is in. For the mount's root, which is in no volume, it reports zeros.
func (f *fileSystem) StatFs(_ <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const blockSize = 4096
	reply, _ := f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_USAGE})
	usage := reply.GetUsage()
	freeBlocks := uint64(max(usage.GetSize()-usage.GetUsed(), 0) / blockSize)
	*out = fuse.StatfsOut{
		Bsize:   blockSize,
		Frsize:  blockSize,
		NameLen: 255,
		Blocks:  uint64(usage.GetSize() / blockSize),
		Bfree:   freeBlocks,
		Bavail:  freeBlocks,
		Files:   uint64(usage.GetMaxNames()),
		Ffree:   uint64(usage.GetMaxNames() - usage.GetNames()),
	}
	return fuse.OK
}
