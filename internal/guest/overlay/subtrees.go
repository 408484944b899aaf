package overlay

import (
	"hash/maphash"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Under gVisor, where a system call is slow, a last pass skips the directories below which nothing has happened
// since the first pass. It knows which those are from the history's watches. Under Linux the number of watches is
// limited and an overlay does not always pass on events, so there a last pass looks at every name.

// tally adds up what a scan has met, so that the difference between two tallies describes a subtree.
type tally struct {
	// names is the sum of a hash of each path with its inode.
	names uint64
	// linked counts the names of files that have several. changedLinked counts those that are not as in the base.
	linked, changedLinked int
}

// sentSubtree is a directory with all that it holds, as a first pass sent it.
type sentSubtree struct {
	sentEntry

	names    uint64
	hasLinks bool
}

// recordSubtree notes a directory whose frames begin at start. before is the scan's tally at that point.
func (s *scanner) recordSubtree(inode uint64, path string, start int64, before tally) {
	// Only the first name of a changed file has its content, so such frames depend on the rest of the stream.
	if s.recording == nil || s.history.linux || s.tally.changedLinked > before.changedLinked {
		return
	}
	s.recording.subtrees[inode] = sentSubtree{
		sentEntry: sentEntry{maphash.String(hashSeed, path), layerstream.Range{Start: start, End: s.out.Offset()}},
		names:     s.tally.names - before.names,
		hasLinks:  s.tally.linked > before.linked,
	}
}

// repeatSubtree writes a whole directory as the first pass sent it, and reports false if that may be out of date.
func (s *scanner) repeatSubtree(inode uint64, path string) (repeated bool, err error) {
	if s.first == nil {
		return false, nil
	}
	sent, ok := s.first.subtrees[inode]
	if !ok || sent.pathHash != maphash.String(hashSeed, path) {
		return false, nil
	}
	s.tally.names += sent.names
	return true, s.out.Repeat(sent.frames)
}

// dropDisturbed forgets each subtree in which a file may have changed. The guest must be frozen.
func (p *firstPass) dropDisturbed(h *history, root int) {
	if len(p.subtrees) == 0 {
		return
	}
	// A write through a mapping that has ended raises no event until the file is closed.
	open := openIn(root)
	dropped := map[uint64]bool{}
	linkDisturbed := false
	for inode, s := range h.files {
		if !s.doubted && !h.mapped[inode] && !open[inode] {
			continue
		}
		linkDisturbed = linkDisturbed || s.linked
		for ; inode != 0 && !dropped[inode]; inode = h.files[inode].parent {
			dropped[inode] = true
			delete(p.subtrees, inode)
		}
	}
	// The history has only one of the directories that a file with several names is in.
	for inode, sent := range p.subtrees {
		if linkDisturbed && sent.hasLinks {
			delete(p.subtrees, inode)
		}
	}
}

// openIn returns the inodes of the layer's files that a process has open. It may name others too.
func openIn(root int) map[uint64]bool {
	open := map[uint64]bool{}
	for path, inode := range process.OpenFiles() {
		open[inode] = true
		var stat unix.Stat_t
		if unix.Fstatat(root, "."+path, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			open[stat.Ino] = true
		}
	}
	return open
}
