package overlay

import (
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/guest/process"
)

// timeGranularity exceeds the resolution of a file system's clock. Two changes to a file that are closer together than
// this may have the same ctime.
const timeGranularity = 20 * time.Millisecond

// history remembers what earlier scans saw, so that a scan can tell which files have changed since its base. It is in
// the guest's memory, so a fork or a rewind automatically gets the history that matches its files.
//
// A change usually shows in a file's ctime, but a write through a memory mapping may not. So the history also treats
// mapped files as changed.
type history struct {
	// current is the number of the latest scan. Scans are numbered from 1.
	current   uint32
	scanStart time.Time
	// files is keyed by inode.
	files map[uint64]fileState
	// mapped has the inodes that a process may have been writing through a mapping when the latest scan began.
	mapped map[uint64]bool
}

// fileState is what the history knows about an inode.
type fileState struct {
	ctime int64
	// atime is the access time as of the last change.
	atime     int64
	linkCount uint32
	// changedIn is the number of the first scan that found the file as it is now.
	changedIn uint32
	// seenIn is the number of the last scan that found the file at all.
	seenIn uint32
	// dirty makes the next scan treat the file as changed, whatever its ctime says.
	dirty bool
}

// beginScan starts a new scan.
func (h *history) beginScan(rootFD int) {
	if h.files == nil {
		h.files = map[uint64]fileState{}
	}
	h.current++
	h.scanStart = time.Now()
	h.mapped = mappedInodes(rootFD)
}

// mappedInodes returns the inodes in the layer that a process may be writing through a memory mapping.
func mappedInodes(rootFD int) map[uint64]bool {
	mapped := map[uint64]bool{}
	for _, mapping := range process.SharedMappings() {
		// The mapping's own inode is not enough. For a file that was copied up from the template, Linux reports the
		// inode that the file has in the template.
		var stat unix.Stat_t
		inLayer := fsat.Lstat(rootFD, "."+mapping.Path, &stat) == nil
		if inLayer && !mapped[stat.Ino] && mapping.MayWrite() {
			mapped[stat.Ino] = true
		}
		// The path is not enough either, because the file may have just been renamed, or may have another name.
		if mapping.Writable {
			mapped[mapping.Inode] = true
		}
	}
	return mapped
}

// forgetUnseen forgets the files that no longer exist. Call it only after a scan that has visited every name.
func (h *history) forgetUnseen() {
	maps.DeleteFunc(h.files, func(_ uint64, file fileState) bool { return file.seenIn != h.current })
}

// observe records that the current scan has found a file. It returns the number of the first scan that found the file
// as it is now.
//
// Reading a file does not count as a change, so observe resets stat's access time to its value at the last change.
func (h *history) observe(stat *unix.Stat_t) (changedIn uint32) {
	file, known := h.files[stat.Ino]
	ctimeChanged := !known || file.ctime != stat.Ctim.Nano()
	if ctimeChanged {
		file.ctime = stat.Ctim.Nano()
		file.atime = stat.Atim.Nano()
	}
	if ctimeChanged || file.dirty || file.linkCount != uint32(stat.Nlink) || h.mapped[stat.Ino] {
		file.changedIn = h.current
		file.linkCount = uint32(stat.Nlink)
		file.dirty = h.mayChangeUndetected(stat)
	}
	file.seenIn = h.current
	h.files[stat.Ino] = file

	stat.Atim = unix.NsecToTimespec(file.atime)
	return file.changedIn
}

// mayChangeUndetected reports whether a file could change after this scan has read it, and keep the same ctime.
func (h *history) mayChangeUndetected(stat *unix.Stat_t) bool {
	if h.mapped[stat.Ino] {
		return true
	}
	// Linux updates the ctime at the first write to a mapped page, but not at later writes. So any file that has changed
	// since the mappings were listed may be mapped by now.
	ctime := time.Unix(0, stat.Ctim.Nano())
	return ctime.After(h.scanStart.Add(-timeGranularity)) && !isInFuture(ctime)
}

// isInFuture reports whether a file's time comes from a clock that has been set back since.
func isInFuture(t time.Time) bool { return time.Until(t) >= timeGranularity }

func (h *history) markDirty(inode uint64) {
	if file, known := h.files[inode]; known {
		file.dirty = true
		h.files[inode] = file
	}
}
