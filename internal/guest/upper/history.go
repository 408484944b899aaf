package upper

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
)

const (
	// keptScans is how many scans, beside the latest base, can become a base.
	keptScans = 16
	// tick is more than a file system's clock may stand still, which hides a second change.
	tick = 20 * time.Millisecond
)

// history is what earlier scans saw. It lives in the guest's memory, so a fork
// or a rewind takes along the very history that fits its files.
type history struct {
	// now counts the scans.
	now   uint32
	scans []pastScan
	files map[uint64]sighting

	// Under gVisor a file's times stay as they are after a write through a mapping, a new link and a
	// new attribute. So the files that are mapped count as changed, and a watch tells of the rest.
	mapped  map[uint64]bool
	inotify int
	watches map[int32]uint64
}

type pastScan struct {
	id     string
	number uint32
}

type sighting struct {
	ctime, atime int64
	links        uint32
	// changed is the scan that found the file as it is now, and seen the last that found it at all.
	changed, seen uint32
	// doubted has it read again, whatever its times say.
	doubted bool
}

// begin starts a scan, and returns the number of its base, or 0 if that is not known.
func (h *history) begin(root int, base string) (number uint32, err error) {
	if h.files == nil {
		if h.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return 0, err
		}
		h.files, h.watches = map[uint64]sighting{}, map[int32]uint64{}
	}
	// In this order, so that a mapping which ends in between is caught by one or the other.
	h.now, h.mapped = h.now+1, mappedIn(root)
	h.doubtWritten()
	for _, past := range h.scans {
		if past.id == base {
			number = past.number
		}
	}
	h.scans = slices.DeleteFunc(h.scans, func(past pastScan) bool { return past.id != base && past.number+keptScans < h.now })
	return number, nil
}

// mappedIn goes by the paths too, since Linux gives a file that came from the template that one's inode.
func mappedIn(root int) map[uint64]bool {
	mapped := map[uint64]bool{}
	for inode, path := range process.SharedMappings() {
		var stat unix.Stat_t
		if mapped[inode] = true; unix.Fstatat(root, path, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			mapped[stat.Ino] = true
		}
	}
	return mapped
}

// finish makes a scan that went through one that can be a base.
func (h *history) finish(id string) {
	h.scans = append(h.scans, pastScan{id, h.now})
	maps.DeleteFunc(h.files, func(_ uint64, s sighting) bool { return s.seen != h.now })
}

// unchanged notes a file, and reports whether it is as the base found it. Reading is
// no change, so it puts back in stat the time of access that went with the last one.
func (h *history) unchanged(stat *unix.Stat_t, base uint32) bool {
	s, known := h.files[stat.Ino]
	touched := !known || s.ctime != stat.Ctim.Nano()
	if touched {
		s.ctime, s.atime = stat.Ctim.Nano(), nanos(stat.Atim)
	}
	if touched || s.doubted || s.links != uint32(stat.Nlink) || h.mapped[stat.Ino] {
		s.changed, s.links, s.doubted = h.now, uint32(stat.Nlink), time.Since(time.Unix(0, s.ctime)).Abs() < tick
	}
	s.seen, stat.Atim = h.now, unix.NsecToTimespec(s.atime)
	h.files[stat.Ino] = s
	return s.changed <= base
}

func (h *history) doubt(inode uint64) {
	if s, known := h.files[inode]; known {
		s.doubted = true
		h.files[inode] = s
	}
}

// watch comes before a file is read. Each watch fires once, so the events that wait are bounded.
func (h *history) watch(path string, inode uint64) {
	// Linux limits the watches, but there the times do change.
	if id, err := unix.InotifyAddWatch(h.inotify, path, unix.IN_CLOSE_WRITE|unix.IN_ATTRIB|unix.IN_ONESHOT|unix.IN_DONT_FOLLOW); err == nil {
		h.watches[int32(id)] = inode
	}
}

func (h *history) doubtWritten() {
	buffer := make([]byte, 16<<10)
	for {
		n, _ := unix.Read(h.inotify, buffer)
		if n <= 0 {
			return
		}
		for event := buffer[:n]; len(event) >= unix.SizeofInotifyEvent; {
			id := int32(binary.NativeEndian.Uint32(event))
			h.doubt(h.watches[id])
			delete(h.watches, id)
			event = event[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(event[12:]):]
		}
	}
}
