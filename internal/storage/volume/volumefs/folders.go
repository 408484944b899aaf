package volumefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

func (f *fileSystem) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handles++
	out.Fh = f.handles
	return fuse.OK
}

// ReadDir goes by the names that there were at the start, so that none is missed while others are removed.
func (f *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	f.mu.Lock()
	names := f.listings[in.Fh]
	f.mu.Unlock()
	if (in.Offset == 0 || names == nil) && in.NodeId != top {
		reply, status := f.do(volumepb.Op_OP_LIST, in.NodeId, &volumepb.Call{})
		if !status.Ok() {
			return status
		}
		self := uint32(in.NodeId)
		names = append([]*volumepb.Link{{Name: []byte("."), Inode: self, Mode: syscall.S_IFDIR}, {Name: []byte(".."), Inode: self, Mode: syscall.S_IFDIR}}, reply.GetNames()...)
		f.mu.Lock()
		f.listings[in.Fh] = names
		f.mu.Unlock()
	}
	for i := in.Offset; i < uint64(len(names)); i++ {
		if !out.AddDirEntry(fuse.DirEntry{Name: string(names[i].GetName()), Mode: names[i].GetMode(), Ino: beside(in.NodeId, names[i].GetInode()), Off: i + 1}) {
			break
		}
	}
	return fuse.OK
}

func (f *fileSystem) ReleaseDir(in *fuse.ReleaseIn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.listings, in.Fh)
}
