package tmpfs

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// Saving and restoring an object for each inode and dentry would make a fork as slow as the disk has files. So a
// checkpoint packs the idle children of each directory into a flat record in a generation, and drops their objects.
// The first lookup in a directory unpacks it again. A later checkpoint visits only the directories that are unpacked.
//
// A file with several names is packed apart from them, in the record of a bucket of neighboring inode numbers. The
// records of its directories have only its number, so they stay valid when the file changes through another name.
//
// Packing leaves all counts as they are: links, references to inodes and to pages, and the disk's use of space.

// The kinds of child in a directory's record. Each child is a kind, a name, and what the kind says.
const (
	// childResident is in use, and stays an object. The record has only its place in the order.
	childResident = iota
	childWhiteout
	// childLinked is followed by an inode number.
	childLinked
	// childInline is followed by an inode.
	childInline
)

const inodesPerBucket = 128

// FreezeDisks moves the changed content of the disks among filesystems into one generation, and packs their idle
// inodes into another. The kernel must be paused.
func FreezeDisks(filesystems []*vfs.Filesystem, contentFile, recordsFile pgalloc.GenerationFile) error {
	var disks []*filesystem
	for _, vfsfs := range filesystems {
		if fs, ok := vfsfs.Impl().(*filesystem); ok && fs.isDisk() && fs.root.inode.isDir() {
			fs.stampMappedWrites(true) // A checkpoint does not save which pages were mapped writable.
			disks = append(disks, fs)
		}
	}
	if err := freezeContent(disks, contentFile); err != nil {
		return err
	}

	freezer, err := pgalloc.NewFreezer(pgalloc.DirectoryRecords, recordsFile)
	if err != nil {
		return err
	}
	p := &packer{freezer: freezer}
	for _, fs := range disks {
		p.packDisk(fs)
	}
	if err := freezer.Commit(); err != nil {
		return err
	}
	for _, apply := range p.afterCommit {
		apply()
	}
	return nil
}

// contentMove says that a part of a file is moving to a frozen range.
type contentMove struct {
	part memmap.MappableRange
	to   uint64
}

func freezeContent(disks []*filesystem, file pgalloc.GenerationFile) error {
	freezer, err := pgalloc.NewFreezer(pgalloc.FileContent, file)
	if err != nil {
		return err
	}
	moves := map[*regularFile][]contentMove{}
	for _, fs := range disks {
		fs.visitFiles(freezer.Retiring, func(rf *regularFile) {
			if rf.writableMappingPages > 0 || moves[rf] != nil {
				return
			}
			for seg := rf.data.FirstSegment(); seg.Ok(); seg = seg.NextSegment() {
				if freezer.Wants(seg.FileRange()) {
					to := freezer.Add(fs.mf, seg.FileRange())
					moves[rf] = append(moves[rf], contentMove{part: seg.Range(), to: to.Start})
				}
			}
		})
	}
	if err := freezer.Commit(); err != nil {
		return err
	}

	for rf, parts := range moves {
		rf.mappings.InvalidateAll(memmap.InvalidateOpts{})
		for _, move := range parts {
			seg := rf.data.FindSegment(move.part.Start)
			rf.inode.fs.mf.DecRef(seg.FileRange())
			seg.SetValue(move.to)
		}
		rf.data.MergeAll()
	}
	return nil
}

// visitFiles visits each regular file that is not packed, perhaps more than once. It first unpacks what refers to the
// retiring generations.
func (fs *filesystem) visitFiles(retiring pgalloc.GenerationSet, visit func(*regularFile)) {
	var visitInode func(i *inode)
	visitInode = func(i *inode) {
		switch impl := i.impl.(type) {
		case *regularFile:
			visit(impl)
		case *directory:
			if i.history.generations&retiring != 0 {
				impl.children()
			}
			for child := impl.childList.Front(); child != nil; child = child.Next() {
				if child.inode != nil {
					visitInode(child.inode)
				}
			}
		}
	}
	visitInode(fs.root.inode)

	fs.unpackBuckets(retiring)
	for _, i := range fs.disk.linkedInodes {
		visitInode(i)
	}
}

// packer writes records. It changes nothing until the generation has been committed.
type packer struct {
	freezer     *pgalloc.Freezer
	afterCommit []func()

	// linked has the files of the current disk that have been given a childLinked, and resident has the inodes that
	// keep a dentry.
	linked   map[uint64]*inode
	resident map[*inode]bool
}

// packedDir is the state that a directory will have once the generation has been committed.
type packedDir struct {
	record      memmap.FileRange
	generations pgalloc.GenerationSet
	// hasResidents is set if the directory keeps some objects, and so must stay an object itself.
	hasResidents bool
}

func (p *packer) packDisk(fs *filesystem) {
	p.linked = map[uint64]*inode{}
	p.resident = map[*inode]bool{}
	p.packDir(fs.root.inode.impl.(*directory))
	p.packLinked(fs)
}

// isIdle reports whether nothing but its names refers to an inode, and a record can hold all there is to it.
func (i *inode) isIdle() bool {
	ownRefs := int64(1)
	switch impl := i.impl.(type) {
	case *directory:
		ownRefs += int64(i.nlink.Load()) - 2 // Each subdirectory holds a reference.
	case *regularFile:
		if !impl.mappings.IsEmpty() {
			return false
		}
	case *symlink:
	default:
		return false
	}
	hasACL := i.accessACL.Load() != nil || i.defaultACL.Load() != nil
	return i.refs.ReadRefs() == ownRefs && i.watches.Size() == 0 && !i.landlock.InUse() && !hasACL
}

// isBeingRead reports whether a descriptor has a position in the directory's list of children.
func (dir *directory) isBeingRead() bool {
	for child := dir.childList.Front(); child != nil; child = child.Next() {
		if child.inode == nil {
			return true
		}
	}
	return false
}

func (p *packer) packDir(dir *directory) packedDir {
	history := &dir.inode.history
	if history.generations&p.freezer.Retiring != 0 {
		dir.children()
	}
	if history.isPacked.Load() || dir.isBeingRead() {
		// The directory stays as it is, but there may be work below it.
		for _, child := range dir.childMap {
			p.resident[child.inode] = true
			if subdir, ok := child.inode.impl.(*directory); ok {
				p.packDir(subdir)
			}
		}
		hasResidents := !dir.childList.Empty()
		return packedDir{record: history.record, generations: history.generations, hasResidents: hasResidents}
	}

	var packed packedDir
	var record []byte
	var residents []*dentry
	for child := dir.childList.Front(); child != nil; child = child.Next() {
		var isPacked bool
		if record, isPacked = p.appendChild(record, child, &packed.generations); !isPacked {
			residents = append(residents, child)
			p.resident[child.inode] = true
		}
	}
	packed.hasResidents = len(residents) > 0
	if len(residents) < len(dir.childMap) {
		packed.record = p.storeRecord(record, history.record)
		packed.generations |= pgalloc.GenerationOf(packed.record)
	}
	p.afterCommit = append(p.afterCommit, func() { dir.switchToRecord(packed, residents) })
	return packed
}

// storeRecord keeps the old record if the directory has only been read since.
func (p *packer) storeRecord(record []byte, old memmap.FileRange) memmap.FileRange {
	if old.Length() > 0 && !p.freezer.Wants(old) && bytes.Equal(record, pgalloc.FrozenBytes(old)) {
		return old
	}
	return p.freezer.AddRecord(record)
}

func (dir *directory) switchToRecord(packed packedDir, residents []*dentry) {
	history := &dir.inode.history
	if history.record != packed.record {
		dir.releaseRecord()
	}
	history.record = packed.record
	history.generations = packed.generations
	if packed.record.Length() == 0 {
		return
	}

	dropped := dir.childMap
	dir.childMap = make(map[string]*dentry, len(residents))
	dir.childList.Reset()
	for _, child := range residents {
		dir.childMap[child.name] = child
		dir.childList.PushBack(child)
	}
	for name, child := range dropped {
		if dir.childMap[name] == nil && child.inode.history.name == child {
			child.inode.history.name = nil
		}
	}
	history.isPacked.Store(true)
}

func (dir *directory) releaseRecord() {
	if record := dir.inode.history.record; record.Length() > 0 {
		pgalloc.ReleaseFrozen(record)
	}
}

// appendChild adds a child to a directory's record, and reports whether the child's objects can be dropped.
func (p *packer) appendChild(record []byte, child *dentry, generations *pgalloc.GenerationSet) ([]byte, bool) {
	i := child.inode
	var tree packedDir
	if dir, ok := i.impl.(*directory); ok {
		tree = p.packDir(dir)
	}
	withKind := func(kind byte) []byte { return appendText(append(record, kind), child.name) }

	switch {
	case i.isWhiteout():
		return withKind(childWhiteout), true
	case tree.hasResidents || !i.isIdle():
		return withKind(childResident), false
	case !i.isDir() && (i.nlink.Load() > 1 || i.fs.disk.linkedInodes[i.ino] != nil):
		p.linked[i.ino] = i
		return binary.AppendUvarint(withKind(childLinked), i.ino), true
	default:
		return appendInode(withKind(childInline), i, tree, generations), true
	}
}

// packLinked packs the idle files to which directories refer by number.
func (p *packer) packLinked(fs *filesystem) {
	disk := &fs.disk
	fs.unpackBuckets(p.freezer.Retiring)
	for _, inodes := range []map[uint64]*inode{p.linked, maps.Clone(disk.linkedInodes)} {
		for ino, i := range inodes {
			if i.isIdle() && !p.resident[i] {
				fs.unpackBucket(ino / inodesPerBucket) // The bucket's record is about to be replaced.
			}
		}
	}
	maps.Copy(p.linked, disk.linkedInodes)

	remaining := map[uint64]*inode{}
	buckets := map[uint64][]*inode{}
	for _, ino := range slices.Sorted(maps.Keys(p.linked)) {
		switch i := p.linked[ino]; {
		case i.nlink.Load() == 0:
		case i.isIdle() && !p.resident[i]:
			buckets[ino/inodesPerBucket] = append(buckets[ino/inodesPerBucket], i)
		default:
			remaining[ino] = i
		}
	}

	packedLinks := map[uint64][3]uint64{}
	maps.Copy(packedLinks, disk.packedLinks)
	for bucket, inodes := range buckets {
		var record []byte
		var generations pgalloc.GenerationSet
		for _, i := range inodes {
			record = appendInode(record, i, packedDir{}, &generations)
		}
		stored := p.freezer.AddRecord(record)
		packedLinks[bucket] = [3]uint64{stored.Start, stored.End, uint64(generations | pgalloc.GenerationOf(stored))}
	}
	p.afterCommit = append(p.afterCommit, func() {
		disk.linkedInodes = remaining
		disk.packedLinks = packedLinks
	})
}
