// Package archive moves folders as tar streams. Unpacking treats the stream as
// hostile, since a sandbox may have written it.
package archive

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Check reports the first thing under dir that Pack could not read, so that a
// caller can refuse before it sends a byte.
func Check(dir string) error {
	return walk(dir, func(path, _ string, entry fs.DirEntry) error {
		if !entry.Type().IsRegular() {
			return nil
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return f.Close()
	})
}

// Pack writes what dir holds: files, folders and symbolic links, with their
// modes and times. Sockets, pipes and devices have no content and are left out.
func Pack(w io.Writer, dir string) error {
	return PackExcept(w, dir, func(string) (bool, bool) { return false, false })
}

// PackExcept is Pack without the names that are ignored. It does not look into a folder that is wholly so.
func PackExcept(w io.Writer, dir string, ignore func(name string) (ignored, wholly bool)) error {
	out := tar.NewWriter(w)
	buffer := make([]byte, bufferSize)
	err := walk(dir, func(path, name string, entry fs.DirEntry) error {
		if ignored, wholly := ignore(name); wholly && entry.IsDir() {
			return fs.SkipDir
		} else if ignored {
			return nil
		}
		return packEntry(out, path, name, entry, buffer)
	})
	if err != nil {
		return err
	}
	return out.Close()
}

// walk follows dir itself if it is a link, and no link below it.
func walk(dir string, fn func(path, name string, entry fs.DirEntry) error) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name, err := filepath.Rel(dir, path)
		if err != nil {
			return err
		}
		return fn(path, filepath.ToSlash(name), entry)
	})
}

func packEntry(out *tar.Writer, path, name string, entry fs.DirEntry, buffer []byte) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		header.Name = name + "/"
		return out.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return out.WriteHeader(header)
	case !info.Mode().IsRegular():
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	header.Typeflag = tar.TypeReg
	header.Size = info.Size()
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(out, io.LimitReader(f, header.Size), buffer)
	if err == nil && n < header.Size {
		return fmt.Errorf("%s shrank while it was being copied", path)
	}
	return err
}
