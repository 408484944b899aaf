package volumefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

func (f *fileSystem) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastHandle++
	out.Fh = f.lastHandle
	return fuse.OK
}

func (f *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	if in.NodeId == mountRoot {
		return fuse.OK // the volumes can be looked up, but not listed
	}
	links, status := f.listing(in)
	if !status.Ok() {
		return status
	}

	for i := in.Offset; i < uint64(len(links)); i++ {
		entry := fuse.DirEntry{
			Name: string(links[i].GetName()),
			Mode: links[i].GetMode(),
			Ino:  nodeID(volumeOf(in.NodeId), links[i].GetInode()),
			Off:  i + 1,
		}
		if !out.AddDirEntry(entry) {
			break // the kernel's buffer is full
		}
	}
	return fuse.OK
}

// listing returns a directory's entries as they were when reading began. With stable offsets, a program that removes
// entries as it reads them misses none.
func (f *fileSystem) listing(in *fuse.ReadIn) ([]*volumepb.Link, fuse.Status) {
	f.mu.Lock()
	links := f.listings[in.Fh]
	f.mu.Unlock()
	if in.Offset > 0 && links != nil {
		return links, fuse.OK
	}

	reply, status := f.call(in.NodeId, &volumepb.Call{Op: volumepb.Op_OP_LIST})
	if !status.Ok() {
		return nil, status
	}
	// The kernel resolves ".." by itself, so that entry does not need the parent's real number.
	links = []*volumepb.Link{
		{Name: []byte("."), Inode: inodeOf(in.NodeId), Mode: syscall.S_IFDIR},
		{Name: []byte(".."), Inode: inodeOf(in.NodeId), Mode: syscall.S_IFDIR},
	}
	links = append(links, reply.GetNames()...)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.listings[in.Fh] = links
	return links, fuse.OK
}

func (f *fileSystem) ReleaseDir(in *fuse.ReleaseIn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.listings, in.Fh)
}
