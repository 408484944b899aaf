package overlay

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
)

const (
	// keptScans is how many recent scans can be used as a base. The base that is in use is kept however old it is.
	keptScans = 16
	// timeGranularity exceeds the resolution of a file system's clock. Two changes to a file that are closer together
	// than this may have the same ctime.
	timeGranularity = 20 * time.Millisecond
)

// history remembers what earlier scans saw, so that a scan can tell which files have changed since its base. It is in
// the guest's memory, so a fork or a rewind automatically gets the history that matches its files.
//
// A change usually shows in a file's ctime, but not always. A write through a memory mapping may not update it, and
// under gVisor neither does a new hard link or extended attribute. So the history also treats mapped files as changed,
// and puts an inotify watch on each file that a scan reads.
type history struct {
	// inVM says that the kernel is Linux and not gVisor.
	inVM bool
	// current is the number of the latest scan. Scans are numbered from 1.
	current   uint32
	scanStart time.Time
	// scans has the completed scans that can be used as a base.
	scans []completedScan
	// files is keyed by inode.
	files map[uint64]fileState
	// mapped has the inodes that a process may have been writing through a mapping when the latest scan began.
	mapped map[uint64]bool

	inotifyFD int
	// watches maps each inotify watch descriptor to its inode.
	watches map[int32]uint64
}

type completedScan struct {
	id     string
	number uint32
	// namesHash covers every path that the scan found, with its inode. It reveals removals and renames.
	namesHash uint64
}

// fileState is what the history knows about an inode.
type fileState struct {
	ctime int64
	// atime is the access time as of the last change.
	atime int64
	// parent is the inode of the directory in which the file was last seen.
	parent    uint64
	linkCount uint32
	// changedIn is the number of the first scan that found the file as it is now.
	changedIn uint32
	// seenIn is the number of the last scan that found the file at all.
	seenIn uint32
	// dirty makes the next scan treat the file as changed, whatever its ctime says.
	dirty      bool
	hardLinked bool
}

// beginScan starts a new scan, and returns the completed scan whose ID is baseID. If that is unknown it returns the
// zero value, since which every file has changed.
func (h *history) beginScan(rootFD int, baseID string) (completedScan, error) {
	if h.files == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return completedScan{}, fmt.Errorf("create an inotify instance: %w", err)
		}
		h.inotifyFD = fd
		h.files = map[uint64]fileState{}
		h.watches = map[int32]uint64{}
	}

	h.current++
	h.scanStart = time.Now()
	h.mapped = mappedInodes(rootFD)
	h.processWatchEvents()

	// The two passes of a snapshot have the same ID, so the last match is the one that counts.
	var base completedScan
	for _, scan := range h.scans {
		if scan.id == baseID {
			base = scan
		}
	}
	h.scans = slices.DeleteFunc(h.scans, func(scan completedScan) bool {
		return scan.id != baseID && scan.number+keptScans < h.current
	})
	return base, nil
}

// mappedInodes returns the inodes in the layer that a process may be writing through a memory mapping.
func mappedInodes(rootFD int) map[uint64]bool {
	mapped := map[uint64]bool{}
	for _, mapping := range process.SharedMappings() {
		// The mapping's own inode is not enough. For a file that was copied up from the template, Linux reports the
		// inode that the file has in the template.
		var stat unix.Stat_t
		inLayer := lstatAt(rootFD, "."+mapping.Path, &stat) == nil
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

// completeScan makes the current scan available as a base.
func (h *history) completeScan(id string, namesHash uint64) {
	h.scans = append(h.scans, completedScan{id: id, number: h.current, namesHash: namesHash})
}

// forgetUnseen forgets the files that no longer exist. Call it only after a scan that has visited every name.
func (h *history) forgetUnseen() {
	maps.DeleteFunc(h.files, func(_ uint64, file fileState) bool { return file.seenIn != h.current })
}

// observe records that the current scan has found a file in a directory. It returns the number of the first scan that
// found the file as it is now.
//
// Reading a file does not count as a change, so observe resets stat's access time to its value at the last change.
func (h *history) observe(stat *unix.Stat_t, parent uint64) (changedIn uint32) {
	file, known := h.files[stat.Ino]
	if file.seenIn == h.current && !file.hardLinked && file.parent != parent {
		// The file has gained a second name during this scan. The directory of its first name gets no event for that.
		h.markDirty(file.parent)
	}

	ctimeChanged := !known || file.ctime != stat.Ctim.Nano()
	if ctimeChanged {
		file.ctime = stat.Ctim.Nano()
		file.atime = unixNanos(stat.Atim)
	}
	if ctimeChanged || file.dirty || file.linkCount != uint32(stat.Nlink) || h.mapped[stat.Ino] {
		file.changedIn = h.current
		file.linkCount = uint32(stat.Nlink)
		file.dirty = h.mayChangeUndetected(stat)
	}
	file.seenIn = h.current
	file.parent = parent
	file.hardLinked = isHardLinked(stat)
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
	// since the mappings were listed may be mapped by now. Paddock's build of gVisor updates the ctime on unmapping.
	since := time.Now()
	if h.inVM {
		since = h.scanStart
	}
	ctime := time.Unix(0, stat.Ctim.Nano())
	return ctime.After(since.Add(-timeGranularity)) && !isInFuture(ctime)
}

// isInFuture reports whether a file's time comes from a clock that has been set back since.
func isInFuture(t time.Time) bool { return time.Until(t) >= timeGranularity }

func (h *history) markDirty(inode uint64) {
	if file, known := h.files[inode]; known {
		file.dirty = true
		h.files[inode] = file
	}
}

// watch arranges for the next change to a file to mark it dirty. Call it before reading the file or listing the
// directory. Each watch fires only once, which bounds the queue of events.
func (h *history) watch(dirFD int, name string, stat *unix.Stat_t) {
	const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB |
		unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF
	const options = unix.IN_ONESHOT | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK
	descriptor, err := unix.InotifyAddWatch(h.inotifyFD, pathAt(dirFD, name), events|options)
	if err == nil {
		h.watches[int32(descriptor)] = stat.Ino
	}

	// Linux limits the number of watches, so a failure is normal there. It is also harmless, since Linux updates ctimes.
	if h.inVM {
		return
	}
	// A watch misses a change between the stat and its creation. The scan checks a regular file again after reading it,
	// so only the other types need to be checked here.
	if err != nil || (!isRegular(stat) && hasChangedSince(dirFD, name, stat)) {
		h.markDirty(stat.Ino)
	}
}

func hasChangedSince(dirFD int, name string, before *unix.Stat_t) bool {
	var now unix.Stat_t
	return lstatAt(dirFD, name, &now) != nil || now.Ino != before.Ino || now.Ctim != before.Ctim
}

// processWatchEvents marks each file whose watch has fired as dirty.
func (h *history) processWatchEvents() {
	// These are the offsets of wd and len in a struct inotify_event.
	const descriptorOffset, nameLengthOffset = 0, 12
	buffer := make([]byte, 16<<10)
	for {
		n, _ := unix.Read(h.inotifyFD, buffer)
		if n <= 0 {
			return
		}
		for events := buffer[:n]; len(events) >= unix.SizeofInotifyEvent; {
			descriptor := int32(binary.NativeEndian.Uint32(events[descriptorOffset:]))
			h.markDirty(h.watches[descriptor])
			delete(h.watches, descriptor)

			nameLength := binary.NativeEndian.Uint32(events[nameLengthOffset:])
			events = events[unix.SizeofInotifyEvent+nameLength:]
		}
	}
}
