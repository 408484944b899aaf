package snapshot

import (
	"bytes"
	"syscall"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// maxNameLength is Linux's limit on one element of a path.
const maxNameLength = 255

// validateEntry checks that an entry can follow previous, which is nil at the start, in a sorted depth-first walk. That
// guarantees that a stored tree has each path only once, and only within a directory that the tree also has.
func validateEntry(entry, previous *snapshotpb.Entry) error {
	path := entry.GetPath()
	isDir := fileType(entry) == syscall.S_IFDIR
	if previous == nil && len(path) == 0 && isDir && !entry.GetRemoved() {
		return nil // the root
	}

	nameStart := bytes.LastIndexByte(path, '/') + 1
	dir, name := path[:nameStart], path[nameStart:]
	if !isValidName(name) || bytes.IndexByte(dir, 0) >= 0 || !canFollow(previous, dir, name) {
		return malformedError("the path %.200q is invalid or out of order", path)
	}

	// A removed entry has no type, and every other entry has one.
	hasType := fileType(entry) != 0
	if entry.GetRemoved() == hasType || (entry.GetLinked() && isDir) {
		return malformedError("the path %.200q has an invalid file type", path)
	}
	return nil
}

func isValidName(name []byte) bool {
	switch string(name) {
	case "", ".", "..":
		return false
	default:
		return len(name) <= maxNameLength && bytes.IndexByte(name, 0) < 0
	}
}

// canFollow reports whether a walk can reach a name in dir directly after previous. dir ends in a slash, unless it is
// the root, which is empty.
func canFollow(previous *snapshotpb.Entry, dir, name []byte) bool {
	// If previous is a sibling, or is below a sibling, that sibling must sort first.
	rest, inDir := bytes.CutPrefix(previous.GetPath(), dir)
	if inDir && len(rest) > 0 {
		sibling, _, _ := bytes.Cut(rest, []byte("/"))
		return bytes.Compare(sibling, name) < 0
	}

	// Otherwise this is the first name in its directory, so previous must be that directory.
	if string(dir) == "/" {
		return false // an absolute path
	}
	return fileType(previous) == syscall.S_IFDIR && bytes.Equal(previous.GetPath(), bytes.TrimSuffix(dir, []byte("/")))
}
