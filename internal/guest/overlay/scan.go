package overlay

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

const (
	overlayPrefix = "trusted.overlay."
	// In a frozen guest, a file changes while it is read only under a system call that outlasts the freeze, or a
	// process that root has moved out of its cgroup. Such a file gets this many tries, if it is no larger than this.
	tries, retrySize = 3, 64 << 20
)

// scanner is one walk of the layer.
type scanner struct {
	out     *layerstream.Writer
	history *history
	base    pastScan
	// recording is set in a first pass, and first in the last pass that follows it.
	recording, first *firstPass
	// sent has the files with several names whose first has been written.
	sent   map[uint64]bool
	buffer []byte
	tally  tally
	// differs is set once a file is not as the base found it.
	differs bool
}

// scan writes every name, and the rest of each entry that has changed since the scan base. It reports whether the
// layer is exactly as the base found it. In that case the stream is of one instant even if the guest is running:
// each file was unchanged when it was visited, and so all of them were when the scan began.
func (l *Layer) scan(
	ctx context.Context, out *layerstream.Writer, id, base string, pass guestapi.Pass,
) (unchanged bool, err error) {
	s := &scanner{out: out, history: &l.history, sent: map[uint64]bool{}, buffer: make([]byte, blockSize)}
	if pass == guestapi.LastPass && l.first != nil && l.first.id == id {
		s.first = l.first
	}
	l.first = nil
	s.base, err = l.history.begin(l.root, base)
	if err != nil {
		return false, err
	}
	if pass == guestapi.FirstPass {
		s.recording = newFirstPass(id, l.history.now)
	}
	if s.first != nil {
		s.first.dropDisturbed(&l.history, l.root)
	}
	if err := s.visit(ctx, directory{fd: l.root}, ".", ""); err != nil {
		return false, err
	}
	l.history.finish(id, s.tally.names)
	if s.first == nil {
		l.history.forgetUnseen()
	}
	l.first = s.recording
	return !s.differs && s.tally.names == s.base.names, nil
}

// directory is one that is being walked.
type directory struct {
	fd    int
	inode uint64
}

func (s *scanner) visit(ctx context.Context, dir directory, name, path string) error {
	start := s.out.Offset()
	before := s.tally
	enter, err := s.entry(ctx, dir, name, path)
	switch {
	case gone(err):
		return nil
	case err != nil:
		return &fs.PathError{Op: "read", Path: "/" + path, Err: err}
	case enter == 0:
		return nil
	}
	if err := s.descend(ctx, dir.fd, name, path, enter); err != nil {
		return err
	}
	s.recordSubtree(enter, path, start, before)
	return nil
}

func (s *scanner) descend(ctx context.Context, parent int, name, path string, inode uint64) error {
	dir, err := openDir(parent, name)
	var names []string
	if err == nil {
		defer unix.Close(dir)
		names, err = list(dir, s.buffer)
	}
	if err != nil && !gone(err) {
		return &fs.PathError{Op: "list", Path: "/" + path, Err: err}
	}
	for _, name := range names {
		if err := s.visit(ctx, directory{dir, inode}, name, join(path, name)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// entry writes one name. It starts again if the file is replaced or changed while it is read.
// enter is the inode of a directory whose names must follow, and else 0.
func (s *scanner) entry(ctx context.Context, dir directory, name, path string) (enter uint64, err error) {
	for try := 1; ; try++ {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return 0, err
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			if repeated, err := s.repeatSubtree(stat.Ino, path); repeated {
				return 0, err
			}
			enter = stat.Ino
		}
		s.tally.names += maphash.String(hashSeed, path) ^ maphash.Comparable(hashSeed, stat.Ino)
		if known, err := s.writeKnown(path, &stat, dir.inode); known {
			return enter, err
		}
		// A first pass leaves a changing file to the last pass.
		mayRetry := s.recording == nil && try < tries && stat.Size <= retrySize
		if retracted, err := s.writeWhole(ctx, dir.fd, name, path, &stat, mayRetry); !retracted || err != nil {
			return enter, err
		}
		if try >= 10*tries {
			return 0, nil
		}
	}
}

// writeKnown writes a name whose file need not be read, and reports false for any other.
func (s *scanner) writeKnown(path string, stat *unix.Stat_t, parent uint64) (known bool, err error) {
	if isWhiteout(stat) {
		return true, s.out.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte(path), Removed: true})
	}
	changed := s.history.observe(stat, parent)
	if isLinked(stat) {
		s.tally.linked++
		if changed > s.base.number {
			s.tally.changedLinked++
		}
	}
	if changed <= s.base.number || s.sent[stat.Ino] {
		return true, s.out.Entry(layerstream.Same, &snapshotpb.Entry{Path: []byte(path), Inode: stat.Ino})
	}
	s.differs = true
	frames, known := s.sentByFirstPass(stat.Ino, path, changed)
	if !known {
		return false, nil
	}
	if isLinked(stat) {
		s.sent[stat.Ino] = true
	}
	return true, s.out.Repeat(frames)
}

func isLinked(stat *unix.Stat_t) bool { return stat.Nlink > 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR }

// writeWhole writes an entry with its content. It retracts the entry if the name no longer leads to that file, or, with
// mayRetry, if the file has changed meanwhile.
func (s *scanner) writeWhole(
	ctx context.Context, dir int, name, path string, stat *unix.Stat_t, mayRetry bool,
) (retracted bool, err error) {
	s.history.watch(dir, name, stat)
	e, err := s.describe(dir, name, path, stat)
	if err != nil {
		s.history.doubt(stat.Ino)
		return false, err
	}
	start := s.out.Offset()
	settled := true
	err = s.out.Entry(layerstream.Entry, e)
	if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		settled, err = s.content(ctx, dir, name, stat)
	}
	if !settled {
		s.history.doubt(stat.Ino)
	}
	switch {
	case gone(err) || err == nil && !settled && mayRetry:
		return true, s.out.Frame(layerstream.Retract, nil)
	case err != nil:
		return false, err
	case settled:
		s.recordEntry(stat.Ino, path, start)
	default:
		err = s.out.Frame(layerstream.Unstable, nil)
	}
	if e.GetLinked() {
		s.sent[stat.Ino] = true
	}
	return false, err
}

func (s *scanner) describe(dir int, name, path string, stat *unix.Stat_t) (*snapshotpb.Entry, error) {
	e := &snapshotpb.Entry{
		Path: []byte(path), Mode: stat.Mode, Uid: stat.Uid, Gid: stat.Gid, Modified: nanos(stat.Mtim), Accessed: nanos(stat.Atim),
		Device: stat.Rdev, Inode: stat.Ino, Linked: isLinked(stat),
		Managed: rootfs.Managed("/"+path, stat),
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		n, err := unix.Readlinkat(dir, name, s.buffer)
		if errors.Is(err, unix.EINVAL) {
			return nil, unix.ENOENT // no longer a link
		} else if err != nil {
			return nil, err
		}
		e.Target = bytes.Clone(s.buffer[:n])
	}
	const largest = 64 << 10 // of a list of attributes, and of a value
	n, err := unix.Llistxattr(within(dir, name), s.buffer[:largest])
	if err != nil {
		return nil, err
	}
	for _, attribute := range slices.Sorted(strings.SplitSeq(string(s.buffer[:n]), "\x00")) {
		if attribute == "" {
			continue
		}
		switch n, err := unix.Lgetxattr(within(dir, name), attribute, s.buffer[:largest]); {
		case errors.Is(err, unix.ENODATA):
		case err != nil:
			return nil, err
		case attribute == overlayPrefix+"opaque":
			e.Opaque = path != "" && string(s.buffer[:n]) == "y"
		case !strings.HasPrefix(attribute, overlayPrefix):
			e.Attributes = append(e.Attributes, &snapshotpb.Attribute{Name: []byte(attribute), Value: bytes.Clone(s.buffer[:n])})
		}
	}
	return e, nil
}

// nanos allows for gVisor, which gives the fraction of a time before 1970 as a negative number of 32 bits.
func nanos(t unix.Timespec) int64 { return t.Sec*1e9 + int64(int32(t.Nsec)) }

// content writes a file's, and reports whether it stood still meanwhile.
func (s *scanner) content(ctx context.Context, dir int, name string, stat *unix.Stat_t) (settled bool, err error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	dense := stat.Size // up to here there is no hole to look for
	// Linux sets a file's times before a write, so one may still be under way. A search for holes waits for its end.
	if stat.Blocks*512 < stat.Size || s.history.linux {
		dense = 0
	}
	for offset := int64(0); offset < stat.Size; {
		if offset >= dense {
			var start int64
			start, dense = sparse.NextData(fd, offset, stat.Size)
			if start > offset {
				if err := s.out.Hole(start - offset); err != nil {
					return false, err
				}
				offset = start
				settled = start == stat.Size
				continue
			}
		}
		n, _ := unix.Pread(fd, s.buffer[:min(int64(len(s.buffer)), dense-offset)], offset)
		if n <= 0 {
			break // it has shrunk, or is no longer a file, as the times will show
		}
		var err error
		if stat.Size > blockSize {
			err = s.writeBlock(blockKey{stat.Ino, offset}, s.buffer[:n])
		} else {
			err = s.out.Content(offset, s.buffer[:n])
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return false, err
		}
		offset += int64(n)
		if offset%(1<<30) == 0 {
			_ = s.out.Flush() // a long hole fills no buffer, and the host must see progress
		}
		settled = offset == stat.Size
	}
	var after unix.Stat_t
	if err := unix.Fstat(fd, &after); err != nil {
		return false, err
	}
	if after.Ino != stat.Ino {
		return false, unix.ENOENT
	}
	return (settled || stat.Size == 0) && after.Ctim == stat.Ctim && after.Size == stat.Size, nil
}
