package snapshot

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"strings"
	"syscall"
)

// tarTypes has the file types that an archive includes.
var tarTypes = map[uint32]byte{
	syscall.S_IFREG: tar.TypeReg,
	syscall.S_IFDIR: tar.TypeDir,
	syscall.S_IFLNK: tar.TypeSymlink,
}

// Archive writes the regular files, directories and symbolic links below dir as a tar archive. The archive records
// their owners, and their set-ID and sticky bits, only if withOwners is set.
func (v *View) Archive(ctx context.Context, w io.Writer, dir *File, withOwners bool) error {
	out := tar.NewWriter(w)
	err := v.Walk(ctx, dir, 0, func(file *File) error {
		header, ok := tarHeader(dir, file, withOwners)
		if !ok {
			return nil
		}
		if err := out.WriteHeader(header); err != nil {
			return fmt.Errorf("add %.200q to the archive: %w", header.Name, err)
		}
		if file.Size == 0 {
			return nil
		}
		return v.Copy(ctx, out, file, 0, file.Size)
	})
	if err != nil {
		return err
	}

	if err := out.Close(); err != nil {
		return fmt.Errorf("finish the archive: %w", err)
	}
	return nil
}

// tarHeader returns false for a file of a type that archives leave out.
func tarHeader(dir, file *File, withOwners bool) (*tar.Header, bool) {
	typeflag, ok := tarTypes[file.Mode&syscall.S_IFMT]
	if !ok {
		return nil, false
	}

	header := &tar.Header{
		Typeflag: typeflag,
		Name:     strings.TrimPrefix(file.Path[len(dir.Path):], "/"),
		Linkname: file.Target,
		Size:     file.Size,
		Mode:     int64(file.Mode & 0o777),
		ModTime:  file.Modified,
		Format:   tar.FormatPAX,
	}
	if withOwners {
		header.Mode = int64(file.Mode & 0o7777)
		header.Uid = int(file.UID)
		header.Gid = int(file.GID)
	}
	return header, true
}
