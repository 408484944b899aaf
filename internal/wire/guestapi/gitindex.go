package guestapi

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// Git's index caches the size, times and inode of each file, and even `git status` rewrites the index to refresh that
// cache. An undo does not count that as a change, or looking at a repository would block or use up an undo.

// The layout of an index of version 2 or 3 in a repository that uses SHA-1, from gitformat-index(5).
const (
	gitHeaderSize   = 12
	gitChecksumSize = 20
	// These are offsets within an entry. The cached fields lie on both sides of the mode.
	gitModeOffset   = 24
	gitUIDOffset    = 28
	gitObjectOffset = 40
	gitFlagsOffset  = 60
	gitNameOffset   = 62

	gitExtendedFlag = 0x4000
	gitNameLength   = 0x0fff
	maxGitIndexSize = 32 << 20
)

// MayBeGitIndex reports whether the regular file at an absolute path should be read whole, for ClearGitCache.
func MayBeGitIndex(path string, size int64) bool {
	return strings.HasSuffix(path, "/index") && strings.Contains(path, "/.git/") && size <= maxGitIndexSize
}

// ClearGitCache returns a Git index with zeros in place of its cached fields and its checksum. It returns any content
// that it does not understand as it is.
func ClearGitCache(content []byte) []byte {
	isKnown := bytes.HasPrefix(content, []byte("DIRC\x00\x00\x00\x02")) ||
		bytes.HasPrefix(content, []byte("DIRC\x00\x00\x00\x03"))
	if !isKnown || len(content) < gitHeaderSize+gitChecksumSize {
		return content
	}

	cleared := bytes.Clone(content)
	end := len(cleared) - gitChecksumSize
	clear(cleared[end:])
	rest := cleared[gitHeaderSize:end]
	for range binary.BigEndian.Uint32(content[8:]) {
		size := gitEntrySize(rest)
		if size == 0 {
			return content
		}
		clear(rest[:gitModeOffset])
		clear(rest[gitUIDOffset:gitObjectOffset])
		rest = rest[size:]
	}
	return cleared
}

// gitEntrySize returns the size of the entry at the start of data, or 0 if that is malformed.
func gitEntrySize(data []byte) int {
	if len(data) < gitNameOffset+2 {
		return 0
	}
	flags := binary.BigEndian.Uint16(data[gitFlagsOffset:])
	start := gitNameOffset
	if flags&gitExtendedFlag != 0 {
		start += 2
	}
	length := bytes.IndexByte(data[start:], 0)
	size := (start + length + 8) &^ 7 // One to eight NUL bytes follow the name.
	if min(length, gitNameLength) != int(flags&gitNameLength) || size > len(data) {
		return 0
	}
	return size
}
