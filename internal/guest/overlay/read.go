package overlay

import (
	"bytes"
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// flushInterval is how much of a file is read between flushes. A long run of zeros takes time to read but never fills
// the stream's buffer, and the host gives up on a guest that sends nothing.
const flushInterval = 1 << 30

// readMetadata returns the entry for a file, without its content.
func (s *scanner) readMetadata(at location, stat *unix.Stat_t) (*snapshotpb.Entry, error) {
	entry := &snapshotpb.Entry{
		Path:     []byte(at.path),
		Mode:     stat.Mode,
		Uid:      stat.Uid,
		Gid:      stat.Gid,
		Modified: stat.Mtim.Nano(),
		Accessed: stat.Atim.Nano(),
		Device:   stat.Rdev,
		Inode:    stat.Ino,
		Linked:   isHardLinked(stat),
		Managed:  rootfs.IsManaged("/"+at.path, stat),
	}

	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		n, err := unix.Readlinkat(at.dirFD, at.name, s.buffer)
		if errors.Is(err, unix.EINVAL) {
			return nil, unix.ENOENT // The link has been replaced by another type of file.
		}
		if err != nil {
			return nil, os.NewSyscallError("readlink", err)
		}
		entry.Target = bytes.Clone(s.buffer[:n])
	}
	addAttribute := func(name string, value []byte) { rootfs.AddAttribute(entry, name, value) }
	if err := fsat.ReadAttributes(at.dirFD, at.name, s.buffer, addAttribute); err != nil {
		return nil, err
	}
	return entry, nil
}

// writeContent writes a regular file's content, and reports whether the file stayed unchanged while it was read. It
// returns ENOENT if the name no longer leads to the file that stat describes.
func (s *scanner) writeContent(ctx context.Context, at location, stat *unix.Stat_t) (stable bool, err error) {
	fd, err := unix.Openat(at.dirFD, at.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, os.NewSyscallError("open", err)
	}
	defer unix.Close(fd)

	copied, err := s.copyContent(ctx, fd, stat)
	if err != nil {
		return false, err
	}

	var after unix.Stat_t
	if err := unix.Fstat(fd, &after); err != nil {
		return false, os.NewSyscallError("stat", err)
	}
	if after.Ino != stat.Ino {
		return false, unix.ENOENT
	}
	return copied == stat.Size && after.Ctim == stat.Ctim && after.Size == stat.Size, nil
}

// copyContent writes up to stat.Size bytes of an open file as data and holes, and returns how far it got.
func (s *scanner) copyContent(ctx context.Context, fd int, stat *unix.Stat_t) (offset int64, err error) {
	// dataEnd is how far the file is known to have no holes. Even a file whose blocks cover its size is searched for
	// holes: Linux sets the ctime before a write, and the search waits for a write that is still in progress.
	var dataEnd int64
	for offset < stat.Size {
		if offset >= dataEnd {
			var dataStart int64
			dataStart, dataEnd = sparse.NextData(fd, offset, stat.Size)
			if dataStart > offset {
				if err := s.out.Hole(dataStart - offset); err != nil {
					return offset, err
				}
				offset = dataStart
				continue
			}
		}

		n, _ := unix.Pread(fd, s.buffer[:min(blockSize, dataEnd-offset)], offset)
		if n <= 0 {
			break // The file has shrunk or been replaced, which the caller will notice.
		}
		if err := s.writeData(stat, offset, s.buffer[:n]); err != nil {
			return offset, err
		}
		if err := ctx.Err(); err != nil {
			return offset, err
		}
		offset += int64(n)
		if offset%flushInterval == 0 {
			_ = s.out.Flush() // The next write reports any error.
		}
	}
	return offset, nil
}

// writeData writes a part of a file. Only a file of several blocks is worth tracking block by block between passes.
func (s *scanner) writeData(stat *unix.Stat_t, offset int64, data []byte) error {
	if stat.Size > blockSize {
		return s.writeBlock(blockKey{inode: stat.Ino, offset: offset}, data)
	}
	return s.out.Content(offset, data)
}
