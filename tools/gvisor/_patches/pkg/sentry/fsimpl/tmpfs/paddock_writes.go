package tmpfs

import (
	"maps"
	"slices"

	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
)

// This file tracks which parts of a disk's files change, and copies the pages that a file shares with a generation or a
// delta before they are written.
//
// A page fault cannot replace a page that other processes may have mapped. So a file that is mapped shared and writable
// shares no pages at all: it gets its own when it is first mapped, generations leave it alone, and deltas copy from it.

// dirtyBlockSize is the unit in which changes to a file are tracked.
const dirtyBlockSize = 64 << 10

// dirtyBlocks says which parts of a file have changed in one epoch. Checkpoints do not save it.
type dirtyBlocks struct {
	epoch uint32
	// from is the offset from which everything has changed. It is the smallest size that the file has had.
	from uint64
	// blocks has the numbers of the changed blocks before that.
	blocks map[uint64]struct{}
}

func (d *dirtyBlocks) contains(block uint64) bool {
	_, written := d.blocks[block]
	return written || (block+1)*dirtyBlockSize > d.from
}

// noteContentChange starts to track the current epoch's changes, if need be. The caller is in a change of the inode
// and holds inode.mu, or is taking a delta.
func (rf *regularFile) noteContentChange() {
	epoch := rf.inode.fs.epoch()
	changedBefore := rf.inode.history.contentChangedIn.Swap(epoch) == epoch
	if rf.dirty.epoch == epoch {
		return
	}
	rf.dirty = dirtyBlocks{epoch: epoch}
	if !changedBefore { // Otherwise a checkpoint has lost what changed earlier in this epoch.
		rf.dirty.from = rf.size.Load()
	}
}

func (rf *regularFile) noteWrite(start, end uint64) {
	rf.noteContentChange()
	for block := start / dirtyBlockSize; block*dirtyBlockSize < min(end, rf.dirty.from); block++ {
		if rf.dirty.blocks == nil {
			rf.dirty.blocks = map[uint64]struct{}{}
		}
		rf.dirty.blocks[block] = struct{}{}
	}
}

// prepareWrite precedes a write.
func (rf *regularFile) prepareWrite(offset, length int64) error {
	if !rf.inode.fs.isDisk() {
		return nil
	}
	start := uint64(offset)
	end := start + uint64(length)
	rf.noteWrite(start, end)

	rf.mapsMu.Lock()
	defer rf.mapsMu.Unlock()
	return rf.unshareLocked(start, end)
}

// prepareAllocate precedes fallocate, which may grow the file and otherwise only turns holes into zeros.
func (rf *regularFile) prepareAllocate() {
	if rf.inode.fs.isDisk() {
		rf.noteContentChange()
	}
}

// prepareResize precedes a change of the file's size.
func (rf *regularFile) prepareResize(size uint64) error {
	if !rf.inode.fs.isDisk() {
		return nil
	}
	rf.noteContentChange()
	rf.dirty.from = min(rf.dirty.from, size)
	if size >= rf.size.Load() || hostarch.IsPageAligned(size) {
		return nil
	}

	// The rest of the last page is about to be zeroed.
	rf.mapsMu.Lock()
	defer rf.mapsMu.Unlock()
	return rf.unshareLocked(size, size+1)
}

// prepareMappingLocked precedes a new mapping. The caller holds mapsMu.
func (rf *regularFile) prepareMappingLocked(writable bool) error {
	if !writable || !rf.inode.fs.isDisk() {
		return nil
	}
	// fallocate can leave pages beyond the end of the file.
	return rf.unshareLocked(0, 1<<63)
}

// unshareLocked gives the file its own copy of the shared pages in a range. The caller holds mapsMu.
func (rf *regularFile) unshareLocked(start, end uint64) error {
	if rf.writableMappingPages > 0 {
		return nil
	}
	pages := memmap.MappableRange{Start: hostarch.PageRoundDown(start), End: hostarch.MustPageRoundUp(end)}
	replaced, err := rf.replaceSharedPages(pages)
	if replaced {
		rf.mappings.Invalidate(pages, memmap.InvalidateOpts{})
	}
	return err
}

func (rf *regularFile) replaceSharedPages(pages memmap.MappableRange) (replaced bool, err error) {
	fs := rf.inode.fs
	rf.dataMu.Lock()
	defer rf.dataMu.Unlock()

	seg := rf.data.LowerBoundSegment(pages.Start)
	for ; seg.Ok() && seg.Start() < pages.End; seg = seg.NextSegment() {
		mr := seg.Range().Intersect(pages)
		old := seg.FileRangeOf(mr)
		// Mappings hold references too, so a second reference matters only while a delta is open.
		shared := pgalloc.IsFrozen(old) || (fs.disk.openDeltas.Load() > 0 && !fs.mf.HasUniqueRef(old))
		if !shared {
			continue
		}
		own, err := rf.copyPages(old)
		if err != nil {
			return replaced, err
		}
		seg = rf.data.Isolate(seg, mr)
		seg.SetValue(own.Start)
		seg = rf.data.MergePrev(seg)
		fs.mf.DecRef(old)
		replaced = true
	}
	return replaced, nil
}

// copyPages returns new pages with the content of from.
func (rf *regularFile) copyPages(from memmap.FileRange) (memmap.FileRange, error) {
	mf := rf.inode.fs.mf
	content, err := mf.MapInternal(from, hostarch.Read)
	if err != nil {
		return memmap.FileRange{}, err
	}
	to, err := mf.Allocate(from.Length(), pgalloc.AllocOpts{
		Kind: rf.memoryUsageKind,
		Mode: pgalloc.AllocateCallerIndirectCommit,
	})
	if err != nil {
		return memmap.FileRange{}, err
	}
	for rest := to; rest.Length() > 0; {
		n, err := hostWriteToMF(mf, rest, content)
		if err != nil {
			mf.DecRef(to)
			return memmap.FileRange{}, err
		}
		rest.Start += n
		content = content.DropFirst64(n)
	}
	return to, nil
}

// admitTranslation returns how much of optional a page fault may map, and with which permissions. Pages are mapped
// read-only until they are written, so that each first write is seen. The caller holds dataMu.
func (rf *regularFile) admitTranslation(
	required, optional memmap.MappableRange, at hostarch.AccessType,
) (memmap.MappableRange, hostarch.AccessType) {
	fs := rf.inode.fs
	if !fs.isDisk() {
		return optional, hostarch.AnyAccess
	}
	if !at.Write {
		return optional, hostarch.AccessType{Read: true, Execute: true}
	}

	if rf.mappedBlocks == nil {
		rf.mappedBlocks = map[uint64]struct{}{}
	}
	first := required.Start / dirtyBlockSize
	last := (required.End - 1) / dirtyBlockSize
	for block := first; block <= last; block++ {
		rf.mappedBlocks[block] = struct{}{}
	}
	rf.inode.touchCMtimeLocked()

	// A page fault must not wait for a delta, so the next delta stamps the file.
	fs.disk.mappedMu.Lock()
	defer fs.disk.mappedMu.Unlock()
	if fs.disk.mappedWriters == nil {
		fs.disk.mappedWriters = map[*regularFile]struct{}{}
	}
	fs.disk.mappedWriters[rf] = struct{}{}
	fs.disk.mappedFaults.Add(1)
	fs.disk.lastChange.Store(rf.inode.ctime.Load())
	blocks := memmap.MappableRange{Start: first * dirtyBlockSize, End: (last + 1) * dirtyBlockSize}
	return optional.Intersect(blocks), hostarch.AnyAccess
}

// stampMappedWrites stamps the files that were written through mappings, and makes the mappings read-only again. Unless
// the writers are frozen, it reports false at a file that is still mapped. The caller excludes all other changes.
func (fs *filesystem) stampMappedWrites(frozen bool) bool {
	fs.disk.mappedMu.Lock()
	files := slices.Collect(maps.Keys(fs.disk.mappedWriters))
	fs.disk.mappedMu.Unlock()

	for _, rf := range files {
		if !rf.stampMappedWrites(frozen) {
			return false
		}
	}
	return true
}

func (rf *regularFile) stampMappedWrites(frozen bool) bool {
	disk := &rf.inode.fs.disk
	rf.mapsMu.Lock()
	defer rf.mapsMu.Unlock()
	if rf.writableMappingPages > 0 && !frozen {
		return false
	}

	rf.dataMu.Lock()
	blocks := rf.mappedBlocks
	rf.mappedBlocks = nil
	disk.mappedMu.Lock()
	delete(disk.mappedWriters, rf)
	disk.mappedMu.Unlock()
	rf.dataMu.Unlock()
	rf.mappings.InvalidateAll(memmap.InvalidateOpts{})

	rf.inode.stamp()
	for block := range blocks {
		rf.noteWrite(block*dirtyBlockSize, (block+1)*dirtyBlockSize)
	}
	return true
}
