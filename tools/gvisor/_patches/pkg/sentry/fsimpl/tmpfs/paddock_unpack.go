package tmpfs

import (
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
)

// children returns the directory's children, and unpacks them first if need be. It must precede any other use of
// childMap and childList. See paddock_pack.go.
func (dir *directory) children() map[string]*dentry {
	if dir.inode.history.isPacked.Load() {
		dir.unpack()
	}
	return dir.childMap
}

func (dir *directory) unpack() {
	fs := dir.inode.fs
	fs.disk.unpackMu.Lock()
	defer fs.disk.unpackMu.Unlock()
	if !dir.inode.history.isPacked.Load() {
		return
	}

	residents := dir.childMap
	dir.childMap = make(map[string]*dentry, dir.numChildren.Load())
	dir.childList.Reset()
	for record := recordReader(pgalloc.FrozenBytes(dir.inode.history.record)); len(record) > 0; {
		kind := record.number()
		name := record.text()
		child := residents[name]
		if kind != childResident {
			child = fs.unpackChild(kind, &record)
			child.name = name
			child.parent.Store(&dir.dentry)
		}
		if kind == childInline && !child.inode.isDir() {
			child.inode.history.name = child
		}
		dir.childMap[name] = child
		dir.childList.PushBack(child)
	}
	dir.inode.history.isPacked.Store(false)
}

func (fs *filesystem) unpackChild(kind uint64, record *recordReader) *dentry {
	switch kind {
	case childWhiteout:
		return fs.newDentry(&fs.ovlWhiteout.inode)
	case childLinked:
		ino := record.number()
		fs.unpackBucket(ino / inodesPerBucket)
		return fs.newDentry(fs.disk.linkedInodes[ino])
	default:
		i := record.inode(fs)
		if dir, ok := i.impl.(*directory); ok {
			return &dir.dentry
		}
		return fs.newDentry(i)
	}
}

// unpackBucket moves the inodes of a bucket, if it is packed, to linkedInodes. The caller holds unpackMu, or has paused
// the kernel.
func (fs *filesystem) unpackBucket(bucket uint64) {
	packed, ok := fs.disk.packedLinks[bucket]
	if !ok {
		return
	}
	stored := memmap.FileRange{Start: packed[0], End: packed[1]}
	if fs.disk.linkedInodes == nil {
		fs.disk.linkedInodes = map[uint64]*inode{}
	}
	for record := recordReader(pgalloc.FrozenBytes(stored)); len(record) > 0; {
		i := record.inode(fs)
		fs.disk.linkedInodes[i.ino] = i
	}
	delete(fs.disk.packedLinks, bucket)
	pgalloc.ReleaseFrozen(stored)
}

// unpackBuckets unpacks the buckets that refer to any of some generations.
func (fs *filesystem) unpackBuckets(generations pgalloc.GenerationSet) {
	for bucket, packed := range fs.disk.packedLinks {
		if pgalloc.GenerationSet(packed[2])&generations != 0 {
			fs.unpackBucket(bucket)
		}
	}
}
