// Package dirstream copies a file or a directory tree to another host. It preserves holes, and skips the files that the
// receiver already has. In a cluster the server uses it to exchange files with the runners' pods and the nodes' caches.
//
// A stream is the magic string followed by entries. Each entry is a header and a name. A file's entry continues with
// extents of data, and an empty extent ends the file. All numbers are little-endian.
package dirstream

import (
	"io/fs"
	"path/filepath"
	"time"
)

// magic starts every stream, and gives the version of the format.
const magic = "paddock folder 1\n"

// The kinds of entry.
const (
	// kindEnd is the last entry. A stream without it has been truncated.
	kindEnd uint8 = iota
	kindDir
	kindFile
	// kindUnchanged is a file that the receiver already has, so no data follows.
	kindUnchanged
)

// header starts an entry. Its layout is part of the format.
type header struct {
	Kind       uint8
	Executable bool
	NameLength uint16
	Stamp
}

// extent precedes Length bytes of a file's data. Its layout is part of the format.
type extent struct{ Offset, Length int64 }

// maxExtent is the most data that one extent may have.
const maxExtent = 256 << 10

// Stamp identifies a version of a file by its size and its modification time in nanoseconds.
type Stamp struct{ Size, Modified int64 }

// unwanted is the stamp of a file that the sender must leave out of the stream.
var unwanted = Stamp{Size: -1}

// timeGranularity exceeds the timestamp resolution of any file system. A file that was modified more recently than this
// can change again and keep the same modification time.
const timeGranularity = 2 * time.Second

// StampOf returns a file's stamp. For a file that was modified too recently for its time to be reliable, Modified is
// zero, and the stamp matches no other.
func StampOf(info fs.FileInfo) Stamp {
	if time.Since(info.ModTime()).Abs() < timeGranularity {
		return Stamp{Size: info.Size()}
	}
	return Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// Same reports whether two stamps certainly describe the same version of a file.
func (s Stamp) Same(other Stamp) bool { return s == other && s.Modified != 0 }

// Stamps returns the stamp of each regular file under root, by relative path, for passing to Send. Whatever is missing
// or unreadable, root included, is left out and so will be sent. The files to leave will not be sent at all.
func Stamps(root string, leave ...string) map[string]Stamp {
	stamps := map[string]Stamp{}
	_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			name, _ := filepath.Rel(root, path) // Walk only visits paths under root.
			stamps[name] = StampOf(info)
		}
		return nil
	})
	for _, name := range leave {
		stamps[name] = unwanted
	}
	return stamps
}
