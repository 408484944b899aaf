package files

import (
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// describe returns the entry for a path, without following a symbolic link. With detailed, it adds a directory's size,
// the extended attributes, and the entry that a link resolves to, where those can be read.
func describe(name string, names *users.NameCache, detailed bool) (*guestpb.Entry, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	entry := &guestpb.Entry{
		Path:       []byte(trimTrailingSlashes(name)),
		Size:       stat.Size,
		Mode:       stat.Mode & 0o7777,
		Owner:      names.User(stat.Uid),
		Group:      names.Group(stat.Gid),
		ModifiedAt: &timestamppb.Timestamp{Seconds: stat.Mtim.Sec, Nanos: int32(stat.Mtim.Nsec)},
	}

	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		entry.Type = guestpb.FileType_FILE_TYPE_FILE
	case unix.S_IFDIR:
		entry.Type = guestpb.FileType_FILE_TYPE_DIRECTORY
		if !detailed {
			entry.Size = 0
		}
	case unix.S_IFLNK:
		entry.Type = guestpb.FileType_FILE_TYPE_SYMLINK
		linkTarget, _ := os.Readlink(name) // The link may have just been removed.
		entry.LinkTarget = []byte(linkTarget)
		if detailed {
			entry.Resolved = describeResolved(name, names)
		}
	default:
		entry.Type = guestpb.FileType_FILE_TYPE_OTHER
	}

	if detailed {
		entry.Attributes = readAttributes(name)
	}
	return entry, nil
}

// describeResolved describes what a symbolic link finally leads to, or returns nil if the link is broken.
func describeResolved(link string, names *users.NameCache) *guestpb.Entry {
	resolved, err := filepath.EvalSymlinks(link)
	if err != nil {
		return nil
	}
	entry, _ := describe(resolved, names, false)
	return entry
}
