package snapshot

import (
	"archive/tar"
	"context"
	"io"
	"maps"
	"path"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Root returns the top folder.
func (v *View) Root() *File { return v.root }

// Revert lets the template show again where Paddock has written a file, and within some folders.
func (v *View) Revert(folders ...string) {
	own := &tree{folders: make(map[string]map[string]*snapshotpb.Entry, len(v.folders)), top: v.top}
	for dir, shared := range v.folders {
		entries := maps.Clone(shared)
		own.folders[dir] = entries
		maps.DeleteFunc(entries, func(name string, e *snapshotpb.Entry) bool {
			for _, folder := range folders {
				if sandbox.IsWithin(path.Join("/", dir, name), folder) {
					return true
				}
			}
			return e.GetManaged()
		})
	}
	v.tree = own
}

// Walk calls fn with what a folder holds, each folder before its own, to a depth or with 0 to the end.
func (v *View) Walk(ctx context.Context, dir *File, depth int, fn func(*File) error) error {
	// One File at a time, since fn may wait for a client and a folder may hold a million names.
	names, err := v.sortedNames(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		f, err := v.child(dir, name)
		if err == nil && f != nil {
			err = fn(f)
		}
		if err == nil && depth != 1 && f.Is(syscall.S_IFDIR) {
			err = v.Walk(ctx, f, depth-1, fn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Archive writes what a folder holds as a tar archive: files, folders and links. With owners it has those, and set-ID bits.
func (v *View) Archive(ctx context.Context, w io.Writer, dir *File, owners bool) error {
	flags := map[uint32]byte{syscall.S_IFREG: tar.TypeReg, syscall.S_IFDIR: tar.TypeDir, syscall.S_IFLNK: tar.TypeSymlink}
	out := tar.NewWriter(w)
	err := v.Walk(ctx, dir, 0, func(f *File) error {
		flag, kept := flags[f.Mode&syscall.S_IFMT]
		if !kept {
			return nil
		}
		header := &tar.Header{
			Typeflag: flag, Name: strings.TrimPrefix(f.Path[len(dir.Path):], "/"), Linkname: f.Target, Size: f.Size,
			Mode: int64(f.Mode & 0o777), ModTime: f.Modified, Format: tar.FormatPAX,
		}
		if owners {
			header.Mode = int64(f.Mode & 0o7777)
			header.Uid = int(f.UID)
			header.Gid = int(f.GID)
		}
		if err := out.WriteHeader(header); err != nil || f.Size == 0 {
			return err
		}
		return v.Copy(ctx, out, f, 0, f.Size)
	})
	if err != nil {
		return err
	}
	return out.Close()
}
