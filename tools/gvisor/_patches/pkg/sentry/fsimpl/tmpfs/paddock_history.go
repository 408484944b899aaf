package tmpfs

import (
	stdcontext "context"
	"sync"

	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/state"
)

// A disk is a tmpfs whose pages are in a file on the host. Its history is divided into epochs, each of which ends when
// a delta is taken. Every change stamps an inode and its ancestors with the current epoch, so a delta visits only the
// directories that lead to a change.
//
// Lock order: filesystem.mu, diskState.changeMu, inode.mu, regularFile.mapsMu, regularFile.dataMu, and last
// diskState.mappedMu or diskState.unpackMu.

// diskState is what Paddock adds to a filesystem. It is unused unless the filesystem is a disk.
type diskState struct {
	// changeMu is held for reading during each change that filesystem.mu does not exclude. A delta holds both for
	// writing, and so sees one instant.
	changeMu sync.RWMutex
	// endedEpochs is the number of the last epoch that has ended, and lastOldInode is the last inode created by then.
	endedEpochs  uint32
	lastOldInode uint64
	// linksChangedIn is the last epoch in which a file changed whose names may be in directories that were not stamped.
	linksChangedIn atomicbitops.Uint32
	// lastChange is in nanoseconds since 1970.
	lastChange atomicbitops.Int64
	// openDeltas counts the deltas that share pages with the files.
	openDeltas atomicbitops.Int32

	mappedMu sync.Mutex
	// mappedWriters has the files that have been written through a mapping, and have not been stamped for it yet.
	mappedWriters map[*regularFile]struct{}
	// mappedFaults counts the page faults that have made a mapping writable.
	mappedFaults atomicbitops.Uint64

	// unpackMu serializes unpacking, and protects the next two fields. See paddock_unpack.go.
	unpackMu sync.Mutex
	// linkedInodes has the unpacked inodes to which a directory's record may refer by number.
	linkedInodes map[uint64]*inode
	// packedLinks has the start, the end and the generations of each bucket's record.
	packedLinks map[uint64][3]uint64
}

// inodeHistory is what Paddock adds to an inode.
type inodeHistory struct {
	// changedIn is the last epoch in which anything about the inode changed.
	changedIn atomicbitops.Uint32
	// contentChangedIn is the last epoch in which a regular file's content changed, or anything in a directory's tree.
	contentChangedIn atomicbitops.Uint32
	// hasLinks is set for good once a file has had several names, and then for all directories above those names.
	hasLinks bool
	// leftOut is set if the last delta that met the file left it out, so that no snapshot has its content.
	leftOut bool
	// name is the name that a file other than a directory was last given. It is nil once that name is gone.
	name *dentry

	// isPacked is set while some of a directory's children exist only in its record.
	isPacked atomicbitops.Bool
	// record is the directory's last record, to which it holds a reference even after it has been unpacked.
	record memmap.FileRange
	// generations has the generations that the record and everything in it refer to.
	generations pgalloc.GenerationSet
}

func (fs *filesystem) isDisk() bool { return fs.mf.IsDiskBacked() }

func (fs *filesystem) epoch() uint32 { return fs.disk.endedEpochs + 1 }

func (i *inode) isWhiteout() bool { return i.fs.ovlWhiteout != nil && i == &i.fs.ovlWhiteout.inode }

// beginChange precedes any change to the inode, except to its names. endChange must follow.
func (i *inode) beginChange() {
	if i.fs.isDisk() {
		i.fs.disk.changeMu.RLock()
		i.stamp()
	}
}

func (i *inode) endChange() {
	if i.fs.isDisk() {
		i.fs.disk.changeMu.RUnlock()
	}
}

// stamp records that the inode is changing. The caller holds changeMu, or filesystem.mu for writing.
func (i *inode) stamp() {
	fs := i.fs
	epoch := fs.epoch()
	fs.disk.lastChange.Store(fs.clock.Now().Nanoseconds())
	i.history.changedIn.Store(epoch)
	if dir, ok := i.impl.(*directory); ok {
		stampTree(&dir.dentry, epoch)
		return
	}

	// A rename can change the name at any time, but it stamps both directories itself.
	fs.ancestryMu.RLock()
	name := i.history.name
	fs.ancestryMu.RUnlock()
	if name != nil {
		stampTree(name.parent.Load(), epoch)
	}
	// If the file is new, each directory in which it has a name has been stamped in this epoch already.
	links := i.nlink.Load()
	hasOtherNames := links > 1 || (links == 1 && name == nil && i.history.hasLinks)
	if hasOtherNames && i.ino <= fs.disk.lastOldInode && !i.isWhiteout() {
		fs.disk.linksChangedIn.Store(epoch)
	}
}

// stampTree records that something has changed in a directory's tree, and so in the trees of its ancestors.
func stampTree(dir *dentry, epoch uint32) {
	for dir != nil && dir.inode.history.contentChangedIn.Swap(epoch) != epoch {
		dir = dir.parent.Load()
	}
}

func (i *inode) setName(name *dentry) {
	i.fs.ancestryMu.Lock()
	i.history.name = name
	i.fs.ancestryMu.Unlock()
}

func markHasLinks(dir *dentry) {
	for ; dir != nil && !dir.inode.history.hasLinks; dir = dir.parent.Load() {
		dir.inode.history.hasLinks = true
	}
}

// noteInserted follows the insertion of a child. The caller holds filesystem.mu for writing.
func (dir *directory) noteInserted(child *dentry) {
	if !dir.inode.fs.isDisk() {
		return
	}
	dir.inode.stamp()
	i := child.inode
	if i.isWhiteout() {
		return
	}

	if !i.isDir() {
		if i.nlink.Load() > 1 && !i.history.hasLinks {
			i.history.hasLinks = true
			markHasLinks(i.history.name.parent.Load())
		}
		i.setName(child)
	}
	if i.history.hasLinks {
		markHasLinks(&dir.dentry)
	}
	i.stamp()
}

// noteRemoved follows the removal of a child, whose link count has not been lowered yet.
func (dir *directory) noteRemoved(child *dentry) {
	if !dir.inode.fs.isDisk() {
		return
	}
	dir.inode.stamp()
	i := child.inode
	if i.isDir() || i.isWhiteout() {
		return
	}
	if i.nlink.Load() > 1 {
		i.stamp()
	}
	if i.history.name == child {
		i.setName(nil)
	}
}

// gVisor generates the rest for its own types ahead of the build. A checkpoint needs it for these types too.

func init() {
	state.RegisterNoHooks((*diskState)(nil))
	state.RegisterNoHooks((*inodeHistory)(nil))
}

// StateTypeName implements state.Type.
func (*diskState) StateTypeName() string { return "pkg/sentry/fsimpl/tmpfs.diskState" }

// StateFields implements state.Type.
func (*diskState) StateFields() []string {
	return []string{
		"endedEpochs", "lastOldInode", "linksChangedIn", "lastChange", "openDeltas", "linkedInodes", "packedLinks",
	}
}

func (d *diskState) savedFields() []any {
	return []any{
		&d.endedEpochs, &d.lastOldInode, &d.linksChangedIn, &d.lastChange, &d.openDeltas, &d.linkedInodes, &d.packedLinks,
	}
}

// StateSave implements state.SaverLoader.
func (d *diskState) StateSave(sink state.Sink) { saveFields(sink, d.savedFields()) }

// StateLoad implements state.SaverLoader.
func (d *diskState) StateLoad(_ stdcontext.Context, source state.Source) {
	loadFields(source, d.savedFields())
}

// StateTypeName implements state.Type.
func (*inodeHistory) StateTypeName() string { return "pkg/sentry/fsimpl/tmpfs.inodeHistory" }

// StateFields implements state.Type.
func (*inodeHistory) StateFields() []string {
	return []string{"changedIn", "contentChangedIn", "hasLinks", "leftOut", "name", "isPacked", "record", "generations"}
}

func (h *inodeHistory) savedFields() []any {
	return []any{
		&h.changedIn, &h.contentChangedIn, &h.hasLinks, &h.leftOut, &h.name, &h.isPacked, &h.record, &h.generations,
	}
}

// StateSave implements state.SaverLoader.
func (h *inodeHistory) StateSave(sink state.Sink) { saveFields(sink, h.savedFields()) }

// StateLoad implements state.SaverLoader.
func (h *inodeHistory) StateLoad(_ stdcontext.Context, source state.Source) {
	loadFields(source, h.savedFields())
}

func saveFields(sink state.Sink, fields []any) {
	for slot, field := range fields {
		sink.Save(slot, field)
	}
}

func loadFields(source state.Source, fields []any) {
	for slot, field := range fields {
		source.Load(slot, field)
	}
}
