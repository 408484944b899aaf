package tmpfs

import (
	"encoding/binary"
	"maps"
	"slices"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
)

// This file encodes and decodes the inodes in a record. Only the build of gVisor that wrote a record reads it.

func appendText(record []byte, text string) []byte {
	return append(binary.AppendUvarint(record, uint64(len(text))), text...)
}

func appendNumbers(record []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		record = binary.AppendUvarint(record, number)
	}
	return record
}

func numberOf(flag bool) uint64 {
	if flag {
		return 1
	}
	return 0
}

// appendInode encodes an idle inode, and adds what it refers to to generations. tree is used only for a directory.
func appendInode(record []byte, i *inode, tree packedDir, generations *pgalloc.GenerationSet) []byte {
	history := &i.history
	record = appendNumbers(record,
		uint64(i.mode.Load()), i.ino, uint64(i.nlink.Load()), uint64(i.uid.Load()), uint64(i.gid.Load()),
		uint64(i.atime.Load()), uint64(i.btime.Load()), uint64(i.ctime.Load()), uint64(i.mtime.Load()),
		uint64(history.changedIn.Load()), uint64(history.contentChangedIn.Load()),
		numberOf(history.hasLinks), numberOf(history.leftOut))

	attributes := i.xattrs.RawXattrs()
	record = appendNumbers(record, uint64(len(attributes)))
	if len(attributes) > 0 {
		for _, name := range slices.Sorted(maps.Keys(attributes)) {
			record = appendText(appendText(record, name), attributes[name])
		}
	}

	switch impl := i.impl.(type) {
	case *symlink:
		record = appendText(record, impl.target)
	case *directory:
		*generations |= tree.generations
		record = appendNumbers(record,
			uint64(impl.numChildren.Load()), tree.record.Start, tree.record.Length(), uint64(tree.generations))
	case *regularFile:
		record = appendNumbers(record, impl.size.Load())
		for seg := impl.data.FirstSegment(); seg.Ok(); seg = seg.NextSegment() {
			*generations |= pgalloc.GenerationOf(seg.FileRange())
			record = appendNumbers(record, seg.Range().Length(), seg.Start(), seg.Value())
		}
		record = appendNumbers(record, 0) // No segment has this length.
	}
	return record
}

// recordReader has the rest of a record.
type recordReader []byte

func (r *recordReader) number() uint64 {
	number, size := binary.Uvarint(*r)
	*r = (*r)[size:]
	return number
}

func (r *recordReader) text() string {
	length := r.number()
	text := string((*r)[:length])
	*r = (*r)[length:]
	return text
}

// inode is the reverse of appendInode.
func (r *recordReader) inode(fs *filesystem) *inode {
	mode := uint32(r.number())
	i := fs.allocateInode(mode)
	i.fs = fs
	i.refs.InitRefs()
	i.mode.RacyStore(mode)
	i.ino = r.number()
	i.nlink.RacyStore(uint32(r.number()))
	i.uid.RacyStore(uint32(r.number()))
	i.gid.RacyStore(uint32(r.number()))
	i.atime.RacyStore(int64(r.number()))
	i.btime.RacyStore(int64(r.number()))
	i.ctime.RacyStore(int64(r.number()))
	i.mtime.RacyStore(int64(r.number()))
	i.history.changedIn.RacyStore(uint32(r.number()))
	i.history.contentChangedIn.RacyStore(uint32(r.number()))
	i.history.hasLinks = r.number() != 0
	i.history.leftOut = r.number() != 0

	if count := r.number(); count > 0 {
		attributes := make(map[string]string, count)
		for range count {
			name := r.text()
			attributes[name] = r.text()
		}
		i.xattrs.SetRawXattrs(attributes)
	}

	switch impl := i.impl.(type) {
	case *symlink:
		impl.target = r.text()
	case *directory:
		i.refs.refCount.RacyStore(int64(i.nlink.RacyLoad()) - 1)
		impl.numChildren.RacyStore(int64(r.number()))
		i.history.record.Start = r.number()
		i.history.record.End = i.history.record.Start + r.number()
		i.history.generations = pgalloc.GenerationSet(r.number())
		i.history.isPacked.RacyStore(i.history.record.Length() > 0)
	case *regularFile:
		impl.size.RacyStore(r.number())
		for length := r.number(); length > 0; length = r.number() {
			start := r.number()
			impl.data.InsertRange(memmap.MappableRange{Start: start, End: start + length}, r.number())
		}
	}
	return i
}

// allocateInode returns an inode that has only its type.
func (fs *filesystem) allocateInode(mode uint32) *inode {
	switch mode & linux.S_IFMT {
	case linux.S_IFDIR:
		dir := &directory{}
		dir.inode.impl = dir
		dir.dentry.inode = &dir.inode
		dir.dentry.vfsd.Init(&dir.dentry)
		return &dir.inode
	case linux.S_IFLNK:
		link := &symlink{}
		link.inode.impl = link
		return &link.inode
	default:
		file := &regularFile{memoryUsageKind: fs.usage, seals: linux.F_SEAL_SEAL, huge: fs.huge}
		file.inode.impl = file
		return &file.inode
	}
}
