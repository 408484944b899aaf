package overlay

import (
	"context"
	"errors"
	"hash/maphash"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// Even in a frozen guest a file can change while it is read: a system call may outlast the freeze, or root may have
// moved a process out of the frozen cgroup.
const (
	// maxUnstableAttempts is how many times a changing file is read, before it is sent marked as unstable.
	maxUnstableAttempts = 3
	// maxRetrySize is the largest file that is read again because it has changed.
	maxRetrySize = 64 << 20
	// maxAttempts is how many times a name that keeps being replaced is tried, before it is left out.
	maxAttempts = 30
)

// scanner is the state of one walk of the layer.
type scanner struct {
	out     *layerstream.Writer
	history *history
	base    Version
	// stopAtChange makes the scan fail with errChanged at the first file that differs from the base.
	stopAtChange bool
	// recording is set if this scan is a first pass.
	recording *passRecord
	// firstPass is set if this scan is a last pass, and the record of its first pass is available.
	firstPass *passRecord
	// sentHardLinks has the hard-linked inodes whose content is already in this stream.
	sentHardLinks map[uint64]bool
	buffer        []byte
	// namesHash is the sum of a hash of each path so far with its inode.
	namesHash uint64
	// foundChange is set once a file has differed from the base.
	foundChange bool
}

var errChanged = errors.New("a file has changed")

func (l *scanReader) newScanner(out *layerstream.Writer, base Version) *scanner {
	return &scanner{
		out:           out,
		history:       &l.history,
		base:          base,
		sentHardLinks: map[uint64]bool{},
		buffer:        make([]byte, blockSize),
	}
}

// scanPass is walk for one pass of the capture id.
func (l *scanReader) scanPass(
	ctx context.Context, out *layerstream.Writer, id string, base Version, pass guestapi.Pass,
) (version Version, unchanged bool, err error) {
	s := l.newScanner(out, base)
	if pass == guestapi.LastPass && l.firstPass != nil && l.firstPass.id == id {
		s.firstPass = l.firstPass
	}
	l.firstPass = nil
	if pass == guestapi.FirstPass {
		s.recording = newPassRecord(id, l.history.current+1)
	}

	version, unchanged, err = l.walk(ctx, s)
	if err == nil {
		l.firstPass = s.recording
	}
	return version, unchanged, err
}

// walk writes every name in the layer, with the metadata and the content of each file that has changed since the
// scanner's base.
//
// It reports whether the layer is exactly as the base found it. In that case the stream is consistent even if the guest
// is running: each file was unchanged when it was visited, so all of them were unchanged when the scan began.
func (l *scanReader) walk(ctx context.Context, s *scanner) (version Version, unchanged bool, err error) {
	l.history.beginScan(l.rootFD)
	if err := s.visit(ctx, location{dirFD: l.rootFD, name: "."}); err != nil {
		return Version{}, false, err
	}
	l.history.forgetUnseen()
	version = Version{Number: l.history.current, Hash: s.namesHash}
	return version, !s.foundChange && s.namesHash == s.base.Hash, nil
}

// location is a name in an open directory of the layer.
type location struct {
	dirFD int
	name  string
	// path is relative to the layer's root, whose own path is empty.
	path string
}

// visit writes an entry and, if it is a directory, everything below it.
func (s *scanner) visit(ctx context.Context, at location) error {
	hasChildren, err := s.writeEntry(ctx, at)
	if fsat.IsGone(err) {
		return nil
	}
	if err != nil {
		return &fs.PathError{Op: "read", Path: "/" + at.path, Err: err}
	}
	if !hasChildren {
		return nil
	}
	return s.visitChildren(ctx, at)
}

func (s *scanner) visitChildren(ctx context.Context, at location) error {
	fd, err := fsat.OpenDir(at.dirFD, at.name)
	if fsat.IsGone(err) {
		return ctx.Err()
	}
	if err != nil {
		return &fs.PathError{Op: "list", Path: "/" + at.path, Err: err}
	}
	defer unix.Close(fd)

	names, err := fsat.ReadNames(fd, s.buffer)
	if err != nil && !fsat.IsGone(err) {
		return &fs.PathError{Op: "list", Path: "/" + at.path, Err: err}
	}
	for _, name := range names {
		if strings.HasPrefix(name, archive.TempPrefix) && !isDirAt(fd, name) {
			continue // Nothing would finish or remove an upload's temporary file after a restore.
		}
		child := location{dirFD: fd, name: name, path: strings.TrimPrefix(at.path+"/"+name, "/")}
		if err := s.visit(ctx, child); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func isDirAt(dirFD int, name string) bool {
	var stat unix.Stat_t
	return fsat.Lstat(dirFD, name, &stat) == nil && isDir(&stat)
}

// writeEntry writes the frames for one name. It starts again if the file is replaced or changed while it is being read.
// It reports whether the name is a directory, whose children must follow.
func (s *scanner) writeEntry(ctx context.Context, at location) (hasChildren bool, err error) {
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		var stat unix.Stat_t
		if err := fsat.Lstat(at.dirFD, at.name, &stat); err != nil {
			return false, err
		}
		hasChildren = isDir(&stat)
		s.namesHash += hashPath(at.path) ^ maphash.Comparable(hashSeed, stat.Ino)

		if written, err := s.writeWithoutReading(at, &stat); written {
			return hasChildren, err
		}
		// A first pass never retries a changing file, since the last pass will read it again anyway.
		retryIfUnstable := s.recording == nil && attempt < maxUnstableAttempts && stat.Size <= maxRetrySize
		if retracted, err := s.writeInFull(ctx, at, &stat, retryIfUnstable); !retracted || err != nil {
			return hasChildren, err
		}
	}
	return false, nil
}

// writeWithoutReading writes the frame for a whiteout, or for a file that the host already has. For any other file it
// writes nothing and reports false.
func (s *scanner) writeWithoutReading(at location, stat *unix.Stat_t) (written bool, err error) {
	if isWhiteout(stat) {
		return true, s.out.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte(at.path), Removed: true})
	}

	changedIn := s.history.observe(stat)
	changedSinceBase := changedIn > s.base.Number
	// A file whose content came with an earlier name is not sent again, even if that name has gone since.
	if !changedSinceBase || s.sentHardLinks[stat.Ino] {
		return true, s.out.Entry(layerstream.Same, &snapshotpb.Entry{Path: []byte(at.path), Inode: stat.Ino})
	}

	if s.stopAtChange {
		return true, errChanged
	}
	s.foundChange = true
	frames, found := s.findInFirstPass(stat.Ino, at.path, changedIn)
	if !found {
		return false, nil
	}
	if isHardLinked(stat) {
		s.sentHardLinks[stat.Ino] = true
	}
	return true, s.out.Repeat(frames)
}

// writeInFull writes an entry with its metadata and its content. It retracts the entry if the name no longer leads to
// that file or, with retryIfUnstable, if the file has changed meanwhile.
func (s *scanner) writeInFull(
	ctx context.Context, at location, stat *unix.Stat_t, retryIfUnstable bool,
) (retracted bool, err error) {
	entry, err := s.readMetadata(at, stat)
	if err != nil {
		s.history.markDirty(stat.Ino)
		return false, err
	}

	start := s.out.Offset()
	if err := s.out.Entry(layerstream.Entry, entry); err != nil {
		return false, err
	}
	stable := true
	if isRegular(stat) {
		stable, err = s.writeContent(ctx, at, stat)
	}
	if !stable {
		s.history.markDirty(stat.Ino)
	}
	if err != nil && !fsat.IsGone(err) {
		return false, err
	}
	if fsat.IsGone(err) || (!stable && retryIfUnstable) {
		return true, s.out.Frame(layerstream.Retract, nil)
	}

	if entry.GetLinked() {
		s.sentHardLinks[stat.Ino] = true
	}
	if !stable {
		return false, s.out.Frame(layerstream.Unstable, nil)
	}
	s.recordEntry(stat.Ino, at.path, start)
	return false, nil
}
