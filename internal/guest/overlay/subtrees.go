package overlay

import (
	"maps"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
)

// Under gVisor, where system calls are slow, a last pass skips each directory below which nothing has happened since
// the first pass. It knows which directories those are from the history's watches. Linux limits the number of watches,
// and its overlay does not always pass events on, so in a microVM a last pass visits every name.

// scanTotals accumulates what a scan has visited. The difference between two values describes what came in between.
type scanTotals struct {
	// namesHash is the sum of a hash of each path with its inode.
	namesHash uint64
	// hardLinks counts the names of hard-linked files.
	hardLinks int
	// changedHardLinks counts the names of hard-linked files that have changed since the base.
	changedHardLinks int
}

// sentSubtree is a directory and everything below it, as a first pass sent it.
type sentSubtree struct {
	sentEntry

	namesHash    uint64
	hasHardLinks bool
}

// recordSubtree records, in a first pass, that the frames from start onward are a whole directory. before is the scan's
// totals at start.
func (s *scanner) recordSubtree(inode uint64, path string, start int64, before scanTotals) {
	if s.recording == nil || s.history.inVM {
		return
	}
	// A changed file's content is sent only with its first name, so these frames depend on the rest of the stream.
	if s.totals.changedHardLinks > before.changedHardLinks {
		return
	}
	s.recording.subtrees[inode] = sentSubtree{
		sentEntry:    sentEntry{pathHash: hashPath(path), frames: s.framesSince(start)},
		namesHash:    s.totals.namesHash - before.namesHash,
		hasHardLinks: s.totals.hardLinks > before.hardLinks,
	}
}

// repeatSubtree refers to the first pass for a whole directory. It reports false, and writes nothing, if that is not
// possible.
func (s *scanner) repeatSubtree(inode uint64, path string) (repeated bool, err error) {
	if s.firstPass == nil {
		return false, nil
	}
	sent, ok := s.firstPass.subtrees[inode]
	if !ok || sent.pathHash != hashPath(path) {
		return false, nil
	}
	s.totals.namesHash += sent.namesHash
	return true, s.out.Repeat(sent.frames)
}

// invalidateSubtrees forgets each subtree in which a file may have changed. The guest must be frozen.
func (p *passRecord) invalidateSubtrees(h *history, rootFD int) {
	if len(p.subtrees) == 0 {
		return
	}
	// Open files are suspect too. A write through a mapping that has been unmapped raises no event until the file is
	// closed.
	open := openInodes(rootFD)

	invalidated := map[uint64]bool{}
	hardLinkChanged := false
	for inode, file := range h.files {
		if !file.dirty && !h.mapped[inode] && !open[inode] {
			continue
		}
		if file.hardLinked {
			hardLinkChanged = true
		}
		for ancestor := inode; ancestor != 0 && !invalidated[ancestor]; ancestor = h.files[ancestor].parent {
			invalidated[ancestor] = true
			delete(p.subtrees, ancestor)
		}
	}

	// The history knows only one of the directories that a hard-linked file is in, so any with hard links may be affected.
	if hardLinkChanged {
		maps.DeleteFunc(p.subtrees, func(_ uint64, sent sentSubtree) bool { return sent.hasHardLinks })
	}
}

// openInodes returns the inodes of the files in the layer that a process has open. It may include other inodes too.
func openInodes(rootFD int) map[uint64]bool {
	open := map[uint64]bool{}
	for path, inode := range process.OpenFiles() {
		open[inode] = true
		var stat unix.Stat_t
		if lstatAt(rootFD, "."+path, &stat) == nil {
			open[stat.Ino] = true
		}
	}
	return open
}
