package tmpfs

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// The kinds of record in a delta. Package internal/guest/delta of the guest agent describes and reads them.
const (
	deltaEntry    = 'E'
	deltaSame     = 'S'
	deltaSameTree = 'T'
	deltaWhiteout = 'W'
	deltaData     = 'D'
	deltaHole     = 'H'
	deltaKeep     = 'K'
)

// DeltaRequest says which changes to put in a delta.
type DeltaRequest struct {
	// Since is the epoch whose end the delta is compared with. If it is zero, the delta has everything.
	Since uint32
	// Frozen promises that no process is running that could write through a mapping.
	Frozen bool
	// SkipPrefix starts the names of the files to leave out.
	SkipPrefix string
}

// Delta is a tree of a disk at one instant, as its changes since an earlier epoch.
type Delta struct {
	// Epoch is the last epoch that has ended.
	Epoch uint32
	// File has the delta's records. It is nil if nothing has changed.
	File *vfs.FileDescription
	// Size is the length of File.
	Size uint64
	// RootInode is the number of the directory. It is set only if nothing has changed.
	RootInode uint64
}

// LastChange returns when the disk that a dentry is on last changed, in nanoseconds since 1970.
func LastChange(d *vfs.Dentry) (int64, error) {
	root, ok := d.Impl().(*dentry)
	if !ok || !root.inode.fs.isDisk() {
		return 0, linuxerr.ENOTTY
	}
	return root.inode.fs.disk.lastChange.Load(), nil
}

// TakeDelta ends the current epoch, unless nothing in the directory has changed. It fails with EAGAIN if a process that
// is not frozen is writing through a mapping.
func TakeDelta(ctx context.Context, d *vfs.Dentry, req DeltaRequest) (Delta, error) {
	root, ok := d.Impl().(*dentry)
	if !ok || !root.inode.fs.isDisk() {
		return Delta{}, linuxerr.ENOTTY
	}
	fs := root.inode.fs
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.disk.changeMu.Lock()
	defer fs.disk.changeMu.Unlock()
	if req.Since > fs.disk.endedEpochs {
		return Delta{}, linuxerr.EINVAL
	}

	faultsBefore := fs.disk.mappedFaults.Load()
	if !fs.stampMappedWrites(req.Frozen) {
		return Delta{}, linuxerr.EAGAIN
	}
	w := &deltaWriter{
		DeltaRequest: req,
		creds:        auth.CredentialsFromContext(ctx),
		linksChanged: fs.disk.linksChangedIn.Load() > req.Since,
		sentLinks:    map[uint64]bool{},
	}
	if !w.mustVisit(root.inode) {
		return Delta{Epoch: fs.disk.endedEpochs, RootInode: root.inode.ino}, nil
	}

	file, err := newDeltaFD(ctx, fs)
	if err != nil {
		return Delta{}, err
	}
	w.out = file
	err = w.writeDentry(root, "", 0)
	if err == nil && !req.Frozen && fs.disk.mappedFaults.Load() != faultsBefore {
		err = linuxerr.EAGAIN
	}
	if err != nil {
		file.vfsfd.DecRef(ctx)
		return Delta{}, err
	}

	completeDeltas.Store(file, nil)
	fs.disk.endedEpochs++
	fs.disk.lastOldInode = fs.nextInoMinusOne.Load()
	return Delta{Epoch: fs.disk.endedEpochs, File: &file.vfsfd, Size: file.size()}, nil
}

type deltaWriter struct {
	DeltaRequest

	out   *deltaFD
	creds *auth.Credentials
	// linksChanged is set if a changed file may have names in directories that have not changed.
	linksChanged bool
	// sentLinks has the files with several names whose content is in the delta already.
	sentLinks map[uint64]bool
}

func (w *deltaWriter) mustVisit(dir *inode) bool {
	return dir.history.contentChangedIn.Load() > w.Since || (w.linksChanged && dir.history.hasLinks)
}

func (w *deltaWriter) number(n uint64) { w.out.records = binary.AppendUvarint(w.out.records, n) }

func (w *deltaWriter) text(s string) { w.out.records = appendText(w.out.records, s) }

func (w *deltaWriter) header(kind byte, name string, depth int, i *inode) {
	w.out.records = append(w.out.records, kind)
	w.number(uint64(depth))
	w.text(name)
	w.number(i.ino)
}

func (w *deltaWriter) writeDentry(d *dentry, name string, depth int) error {
	i := d.inode
	dir, isDir := i.impl.(*directory)
	switch {
	case i.isWhiteout():
		w.header(deltaWhiteout, name, depth, i)
	case isDir && !w.mustVisit(i):
		w.header(deltaSameTree, name, depth, i)
		return nil
	case !isDir && w.SkipPrefix != "" && strings.HasPrefix(name, w.SkipPrefix):
		i.history.leftOut = true
	case w.sentLinks[i.ino] || (i.history.changedIn.Load() <= w.Since && !i.history.leftOut):
		w.header(deltaSame, name, depth, i)
	default:
		w.header(deltaEntry, name, depth, i)
		if err := w.writeInode(i); err != nil {
			return err
		}
	}
	if !isDir {
		return nil
	}

	children := dir.children()
	for _, childName := range slices.Sorted(maps.Keys(children)) {
		if err := w.writeDentry(children[childName], childName, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *deltaWriter) writeInode(i *inode) error {
	var device uint32
	var target string
	switch impl := i.impl.(type) {
	case *deviceFile:
		device = linux.MakeDeviceID(uint16(impl.major), impl.minor)
	case *symlink:
		target = impl.target
	}
	for _, n := range [...]uint32{i.mode.Load(), i.uid.Load(), i.gid.Load(), i.nlink.Load(), device} {
		w.number(uint64(n))
	}
	for _, time := range [...]int64{i.atime.Load(), i.mtime.Load(), i.ctime.Load()} {
		w.number(uint64(time))
	}
	w.text(target)
	if err := w.writeAttributes(i); err != nil {
		return err
	}

	if !i.isDir() && i.nlink.Load() > 1 {
		w.sentLinks[i.ino] = true
	}
	wasLeftOut := i.history.leftOut
	if wasLeftOut {
		i.history.leftOut = false
		i.history.changedIn.Store(i.fs.epoch())
	}
	rf, ok := i.impl.(*regularFile)
	if !ok {
		return nil
	}
	if wasLeftOut {
		rf.noteContentChange()
		rf.dirty.from = 0
	}
	return w.writeContent(rf)
}

func (w *deltaWriter) writeAttributes(i *inode) error {
	names, err := i.listXattr(w.creds, 0)
	if err != nil {
		return err
	}
	slices.Sort(names)
	w.number(uint64(len(names)))
	for _, name := range names {
		value, err := i.getXattr(w.creds, &vfs.GetXattrOptions{Name: name})
		if err != nil {
			return err
		}
		w.text(name)
		w.text(value)
	}
	return nil
}

func (w *deltaWriter) run(kind byte, length uint64) {
	if length > 0 {
		w.out.records = append(w.out.records, kind)
		w.number(length)
	}
}

// writeContent writes the parts of a file that have changed, and the lengths of the others.
func (w *deltaWriter) writeContent(rf *regularFile) error {
	fs := rf.inode.fs
	rf.mapsMu.Lock()
	defer rf.mapsMu.Unlock()
	rf.dataMu.RLock()
	defer rf.dataMu.RUnlock()

	size := rf.size.Load()
	if rf.inode.history.contentChangedIn.Load() <= w.Since {
		w.run(deltaKeep, size)
		return nil
	}
	var dirty dirtyBlocks // Everything has changed, unless the blocks were tracked ever since the base.
	if w.Since == fs.disk.endedEpochs && rf.dirty.epoch == fs.epoch() {
		dirty = rf.dirty
	}

	for offset := uint64(0); offset < size; {
		changed := dirty.contains(offset / dirtyBlockSize)
		end := size
		if offset < dirty.from {
			end = offset + dirtyBlockSize
			for end < min(size, dirty.from) && dirty.contains(end/dirtyBlockSize) == changed {
				end += dirtyBlockSize
			}
			end = min(end, size)
		}
		if !changed {
			w.run(deltaKeep, end-offset)
		} else if err := w.writeData(rf, memmap.MappableRange{Start: offset, End: end}); err != nil {
			return err
		}
		offset = end
	}
	return nil
}

// writeData adds a part of a file that starts at a page boundary. The delta shares the pages if it can.
func (w *deltaWriter) writeData(rf *regularFile, part memmap.MappableRange) error {
	offset := part.Start
	for seg := rf.data.LowerBoundSegment(offset); seg.Ok() && seg.Start() < part.End; seg = seg.NextSegment() {
		data := seg.Range().Intersect(part)
		w.run(deltaHole, data.Start-offset)
		w.run(deltaData, data.Length())
		offset = data.End

		pages := seg.FileRangeOf(data)
		pages.End = hostarch.MustPageRoundUp(pages.End)
		if rf.writableMappingPages == 0 {
			rf.inode.fs.mf.IncRef(pages, 0)
		} else {
			var err error
			if pages, err = rf.copyPages(pages); err != nil {
				return err
			}
		}
		w.out.addContent(pages.Start, data.Length())
	}
	w.run(deltaHole, part.End-offset)
	return nil
}
