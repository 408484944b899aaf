package overlay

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
	linux bool
	// now counts the scans, and began is when the latest one started.
	now   uint32
	began time.Time
	scans []pastScan
	files map[uint64]sighting

	// A write through a mapping need not change a file's times, so the files that are mapped count as changed.
	mapped map[uint64]bool
	// Under gVisor neither does a new link or a new attribute. A watch on each file tells of any change.
	inotify int
	watches map[int32]uint64
}

type pastScan struct {
	id     string
	number uint32
	// names is a hash of every path that the scan found, with its inode.
	names uint64
}

type sighting struct {
	ctime, atime int64
	// parent is the directory in which it was last seen.
	parent uint64
	links  uint32
	// changed is the scan that found the file as it is now, and seen the last that found it at all.
	changed, seen uint32
	// doubted has it read again, whatever its times say.
	doubted bool
	// linked is set for a file that has several names.
	linked bool
}

// begin starts a scan, and returns its base, whose number is 0 if that is not known.
func (h *history) begin(root int, base string) (found pastScan, err error) {
	if h.files == nil {
		if h.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return found, err
		}
		h.files = map[uint64]sighting{}
		h.watches = map[int32]uint64{}
	}
	h.now++
	h.began = time.Now()
	h.mapped = mappedIn(root)
	h.doubtWritten()
	for _, past := range h.scans {
		if past.id == base {
			found = past
		}
	}
	h.scans = slices.DeleteFunc(h.scans, func(past pastScan) bool { return past.id != base && past.number+keptScans < h.now })
	return found, nil
}

// mappedIn goes by the paths too, since Linux gives a file that came from the template that one's inode.
func mappedIn(root int) map[uint64]bool {
	mapped := map[uint64]bool{}
	for _, m := range process.SharedMappings() {
		var stat unix.Stat_t
		named := unix.Fstatat(root, "."+m.Path, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil
		if named && (mapped[stat.Ino] || m.MayWrite()) {
			mapped[stat.Ino] = true
		}
		if m.Writable { // the file may have been renamed meanwhile, or have another name
			mapped[m.Inode] = true
		}
	}
	return mapped
}

// finish makes a scan that went through one that can be a base.
func (h *history) finish(id string, names uint64) {
	h.scans = append(h.scans, pastScan{id, h.now, names})
}

// forgetUnseen is for after a scan that has looked at every name.
func (h *history) forgetUnseen() {
	maps.DeleteFunc(h.files, func(_ uint64, s sighting) bool { return s.seen != h.now })
}

// observe notes a file, and returns the number of the scan that first found it as it is now. Reading is
// no change, so it puts back in stat the time of access that went with the last one.
func (h *history) observe(stat *unix.Stat_t, parent uint64) (changed uint32) {
	s, known := h.files[stat.Ino]
	if s.seen == h.now && !s.linked && s.parent != parent {
		h.doubt(s.parent) // the file got a second name during this scan, and the first name's directory is not told
	}
	touched := !known || s.ctime != stat.Ctim.Nano()
	if touched {
		s.ctime = stat.Ctim.Nano()
		s.atime = nanos(stat.Atim)
	}
	if touched || s.doubted || s.links != uint32(stat.Nlink) || h.mapped[stat.Ino] {
		s.changed = h.now
		s.links = uint32(stat.Nlink)
		s.doubted = h.mayChangeUnseen(stat)
	}
	s.seen = h.now
	stat.Atim = unix.NsecToTimespec(s.atime)
	s.parent = parent
	s.linked = isLinked(stat)
	h.files[stat.Ino] = s
	return s.changed
}

// mayChangeUnseen reports whether a file could change after this scan has read it, and keep its change time.
func (h *history) mayChangeUnseen(stat *unix.Stat_t) bool {
	if h.mapped[stat.Ino] {
		return true
	}
	// Linux sets the time at a page's first write through a mapping, and not at the later writes. So a file that has
	// changed since the mappings were listed may be mapped by now. Our gVisor sets the time when the mapping ends.
	since := time.Now()
	if h.linux {
		since = h.began
	}
	changed := time.Unix(0, stat.Ctim.Nano())
	return changed.After(since.Add(-tick)) && time.Until(changed) < tick
}

func (h *history) doubt(inode uint64) {
	if s, known := h.files[inode]; known {
		s.doubted = true
		h.files[inode] = s
	}
}

// watch comes before a file is read or a directory is listed. Each watch fires once, so the event queue is bounded.
func (h *history) watch(dir int, name string, stat *unix.Stat_t) {
	const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB |
		unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF
	const options = unix.IN_ONESHOT | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK
	id, err := unix.InotifyAddWatch(h.inotify, within(dir, name), events|options)
	if err == nil {
		h.watches[int32(id)] = stat.Ino
	}
	if h.linux {
		return // Linux limits the watches, but there the times do change
	}
	// The watch misses a change that came just before it. A regular file's times are checked after it has been read.
	now := *stat
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = unix.Fstatat(dir, name, &now, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil || now.Ino != stat.Ino || now.Ctim != stat.Ctim {
		h.doubt(stat.Ino)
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
