package snapshot

import (
	"bytes"
	"syscall"
)

// maxNameLength is Linux's limit on one element of a path.
const maxNameLength = 255

// outline has the fields of an entry that decide where it can stand in a tree.
type outline struct {
	path    []byte
	mode    uint32
	linked  bool
	removed bool
}

// validateEntry checks that an entry can follow previous, which is nil at the start, in a sorted depth-first walk. That
// guarantees that a stored tree has each path only once, and only within a directory that the tree also has.
func validateEntry(entry outline, previous *outline) error {
	path := entry.path
	isDir := entry.mode&syscall.S_IFMT == syscall.S_IFDIR
	if previous == nil && len(path) == 0 && isDir && !entry.removed {
		return nil // the root
	}

	nameStart := bytes.LastIndexByte(path, '/') + 1
	dir, name := path[:nameStart], path[nameStart:]
	if previous == nil || !isValidName(name) || bytes.IndexByte(dir, 0) >= 0 || !canFollow(previous, dir, name) {
		return malformedError("the path %.200q is invalid or out of order", path)
	}

	// A removed entry has no type, and every other entry has one.
	hasType := entry.mode&syscall.S_IFMT != 0
	if entry.removed == hasType || (entry.linked && isDir) {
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
func canFollow(previous *outline, dir, name []byte) bool {
	// If previous is a sibling, or is below a sibling, that sibling must sort first.
	rest, inDir := bytes.CutPrefix(previous.path, dir)
	if inDir && len(rest) > 0 {
		sibling, _, _ := bytes.Cut(rest, []byte("/"))
		return bytes.Compare(sibling, name) < 0
	}

	// Otherwise this is the first name in its directory, so previous must be that directory.
	if string(dir) == "/" {
		return false // an absolute path
	}
	isDir := previous.mode&syscall.S_IFMT == syscall.S_IFDIR
	return isDir && bytes.Equal(previous.path, bytes.TrimSuffix(dir, []byte("/")))
}
