// Package dirstream carries a file or a tree of them to another host, with their holes. A stream is a head for
// each entry, its name, and for a file its runs of data, of which the last is empty.
package dirstream

import (
	"io/fs"
	"path/filepath"
	"time"
)

// magic begins a stream, and gives the version of the format.
const magic = "paddock folder 1\n"

// The kinds of entry. A stream that lacks its end has been cut short.
const (
	kindEnd uint8 = iota
	kindDir
	kindFile
	// kindSame is a file that the receiver has.
	kindSame
)

type head struct {
	Kind       uint8
	Executable bool
	NameLength uint16
	Stamp
}

type run struct{ Offset, Length int64 }

const bufferSize = 256 << 10

// Stamp tells one version of a file from another.
type Stamp struct{ Size, Modified int64 }

// unsettled is longer than a tick of any file system's clock. Within it a file may change and keep its time.
const unsettled = 2 * time.Second

// StampOf has no time for a file that may yet change unseen.
func StampOf(info fs.FileInfo) Stamp {
	if time.Since(info.ModTime()).Abs() < unsettled {
		return Stamp{Size: info.Size()}
	}
	return Stamp{info.Size(), info.ModTime().UnixNano()}
}

// Same reports whether two stamps are surely of one version.
func (s Stamp) Same(other Stamp) bool { return s == other && s.Modified != 0 }

// Stamps describes the files of a tree, which need not exist.
func Stamps(root string) map[string]Stamp {
	stamps := map[string]Stamp{}
	_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if name, _ := filepath.Rel(root, path); err == nil && info.Mode().IsRegular() {
			stamps[name] = StampOf(info)
		}
		return nil
	})
	return stamps
}
