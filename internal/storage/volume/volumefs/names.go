package volumefs

import (
	"strconv"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// This file has the FUSE requests that look up, add and remove names.

const permissionBits = 0o7777

func (f *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if in.NodeId == mountRoot {
		volume, err := strconv.ParseUint(name, 10, 16)
		if err != nil {
			return fuse.ENOENT
		}
		return f.callForEntry(nodeID(uint32(volume), volumeRootInode), &volumepb.Call{Op: volumepb.Op_OP_STAT}, out)
	}

	status := f.callForEntry(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_LOOKUP, Name: []byte(name)}, out)
	if status == fuse.ENOENT {
		return fuse.OK // success with a node ID of 0 lets the kernel cache that the name does not exist
	}
	return status
}

func (f *fileSystem) create(in *fuse.InHeader, name, target string, mode uint32, out *fuse.EntryOut) fuse.Status {
	return f.callForEntry(in.NodeId, &volumepb.Call{
		Op:   volumepb.Op_OP_CREATE,
		Name: []byte(name),
		Mode: &mode,
		Uid:  new(in.Uid),
		Gid:  new(in.Gid),
		Data: []byte(target),
	}, out)
}

func (f *fileSystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.create(&in.InHeader, name, "", in.Mode, out)
}

func (f *fileSystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return f.create(&in.InHeader, name, "", syscall.S_IFDIR|in.Mode&permissionBits, out)
}

func (f *fileSystem) Symlink(
	_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut,
) fuse.Status {
	return f.create(in, name, target, syscall.S_IFLNK|0o777, out)
}

func (f *fileSystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return f.create(&in.InHeader, name, "", syscall.S_IFREG|in.Mode&permissionBits, &out.EntryOut)
}

func (f *fileSystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	if volumeOf(in.NodeId) != volumeOf(in.Oldnodeid) {
		return fuse.EXDEV
	}
	call := &volumepb.Call{Op: volumepb.Op_OP_LINK, ToFolder: inodeOf(in.NodeId), ToName: []byte(name)}
	return f.callForEntry(in.Oldnodeid, call, out)
}

func (f *fileSystem) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.callToUnlink(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_UNLINK, Name: []byte(name)})
}

func (f *fileSystem) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.callToUnlink(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_RMDIR, Name: []byte(name)})
}

func (f *fileSystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if volumeOf(in.NodeId) != volumeOf(in.Newdir) {
		return fuse.EXDEV
	}
	return f.callToUnlink(in.NodeId, &volumepb.Call{
		Op:       volumepb.Op_OP_RENAME,
		Name:     []byte(oldName),
		ToFolder: inodeOf(in.Newdir),
		ToName:   []byte(newName),
		Flags:    in.Flags,
	})
}
