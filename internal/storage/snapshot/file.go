package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// File is a file of any type in a View.
type File struct {
	// Path has no leading slash, so the root's path is empty.
	Path string
	// Mode has the type and the permissions, as in st_mode.
	Mode     uint32
	UID      uint32
	GID      uint32
	Size     int64
	Modified time.Time
	// Target is where a symbolic link points.
	Target string

	// entry is nil if the file comes from the image.
	entry *snapshotpb.Entry
	// stat is set only if the file comes from an EROFS image.
	stat *erofs.Stat
	// merged is set for a directory in which the image's files are visible.
	merged bool
}

// Is reports whether the file has a type such as S_IFDIR. It is false for a nil file.
func (f *File) Is(fileType uint32) bool { return f != nil && f.Mode&syscall.S_IFMT == fileType }

func fileFromEntry(entry *snapshotpb.Entry) *File {
	return &File{
		Path:     string(entry.GetPath()),
		Mode:     entry.GetMode(),
		UID:      entry.GetUid(),
		GID:      entry.GetGid(),
		Size:     logicalSize(entry.GetPieces()),
		Modified: time.Unix(0, entry.GetModified()),
		Target:   string(entry.GetTarget()),
		entry:    entry,
	}
}

// These translate the bits of an fs.FileMode into those of st_mode.
var (
	unixFileTypes = map[fs.FileMode]uint32{
		0:                                 syscall.S_IFREG,
		fs.ModeDir:                        syscall.S_IFDIR,
		fs.ModeSymlink:                    syscall.S_IFLNK,
		fs.ModeNamedPipe:                  syscall.S_IFIFO,
		fs.ModeSocket:                     syscall.S_IFSOCK,
		fs.ModeDevice:                     syscall.S_IFBLK,
		fs.ModeDevice | fs.ModeCharDevice: syscall.S_IFCHR,
	}
	unixSpecialBits = map[fs.FileMode]uint32{
		fs.ModeSetuid: syscall.S_ISUID,
		fs.ModeSetgid: syscall.S_ISGID,
		fs.ModeSticky: syscall.S_ISVTX,
	}
)

// fileFromImage returns nil if the image has no file at path.
func fileFromImage(image fs.FS, path string) (*File, error) {
	info, err := fs.Lstat(image, path)
	if errors.Is(err, fs.ErrNotExist) || !fs.ValidPath(path) {
		return nil, nil //nolint:nilnil // a missing file is not an error here
	}
	if err != nil {
		return nil, fmt.Errorf("look up a file in the template's image: %w", err)
	}

	file := &File{
		Path:     path,
		Mode:     unixFileTypes[info.Mode().Type()] | uint32(info.Mode().Perm()),
		Modified: info.ModTime(),
		merged:   info.IsDir(),
	}
	if stat, ok := info.Sys().(*erofs.Stat); ok {
		file.stat = stat
		file.UID = stat.UID
		file.GID = stat.GID
		// The library reports these bits in Go's positions only here, and not in info.Mode.
		for goBit, unixBit := range unixSpecialBits {
			if stat.Mode&goBit != 0 {
				file.Mode |= unixBit
			}
		}
	}

	switch {
	case file.Is(syscall.S_IFREG):
		file.Size = info.Size()
	case file.Is(syscall.S_IFLNK):
		file.Target, err = fs.ReadLink(image, path)
		if err != nil {
			return nil, fmt.Errorf("read a symbolic link in the template's image: %w", err)
		}
	}
	return file, nil
}

// Copy writes up to length bytes of a regular file to w, starting at offset.
func (v *View) Copy(ctx context.Context, w io.Writer, file *File, offset, length int64) error {
	out := &rangeWriter{w: w, skip: offset, remaining: length}
	var err error
	if file.entry != nil {
		err = v.copyFromSnapshot(ctx, out, file)
	} else {
		err = v.copyFromImage(out, file)
	}
	if out.remaining == 0 {
		return nil // any error is the one with which out stopped the copy
	}
	return err
}

func (v *View) copyFromSnapshot(ctx context.Context, out *rangeWriter, file *File) error {
	// The pieces outside the range need not be fetched.
	pieces := file.entry.GetPieces()
	for len(pieces) > 0 && pieces[0].GetLength() <= out.skip {
		out.skip -= pieces[0].GetLength()
		pieces = pieces[1:]
	}
	count := 0
	for covered := -out.skip; count < len(pieces) && covered < out.remaining; count++ {
		covered += pieces[count].GetLength()
	}
	pieces = pieces[:count]

	if count > 0 && isHole(pieces[0]) { // skipping the zeros one block at a time could take very long
		pieces = slices.Concat([]*snapshotpb.Piece{{Length: pieces[0].GetLength() - out.skip}}, pieces[1:])
		out.skip = 0
	}
	return v.stored.copyPieces(ctx, out, pieces)
}

func (v *View) copyFromImage(out io.Writer, file *File) error {
	content, err := v.image.Open(file.Path)
	if err != nil {
		return fmt.Errorf("open a file in the template's image: %w", err)
	}
	defer content.Close()

	if _, err := io.Copy(out, content); err != nil {
		return fmt.Errorf("copy a file from the template's image: %w", err)
	}
	return nil
}

// rangeWriter passes on one range of the bytes that are written to it. At the end of the range it returns io.EOF.
type rangeWriter struct {
	w         io.Writer
	skip      int64
	remaining int64
}

func (r *rangeWriter) Write(p []byte) (int, error) {
	skipped := min(r.skip, int64(len(p)))
	r.skip -= skipped
	wanted := p[skipped:]
	wanted = wanted[:min(int64(len(wanted)), r.remaining)]

	n, err := r.w.Write(wanted)
	r.remaining -= int64(n)
	if err == nil && r.remaining == 0 {
		err = io.EOF
	}
	return len(p), err
}
