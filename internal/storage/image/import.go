package image

import (
	"archive/tar"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"

	"github.com/erofs/go-erofs"
)

// Import converts a tar archive of a root file system into an image, and returns the image's digest.
//
// Nothing in the archive touches the host's file system, so Import needs no privilege and no trust. It leaves out
// extended attributes, because gVisor refuses them, and devices, because the driver provides /dev.
func (c Cache) Import(archive io.Reader) (digest string, err error) {
	err = WriteAtomically(c.ImageDir(), func(f *os.File) (string, error) {
		if err := writeImage(f, archive, c.ImageDir()); err != nil {
			return "", err
		}
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(f, 0, math.MaxInt64)); err != nil {
			return "", fmt.Errorf("hash the image: %w", err)
		}
		digest = hex.EncodeToString(hash.Sum(nil))
		return c.ImagePath(digest), nil
	})
	return digest, err
}

// ImportScratch is like Import for an image that only one build needs. It returns a name to use in place of a digest.
// The caller must hold the cache's lock and remove the image. If the caller is killed, the next Lock removes the image.
func (c Cache) ImportScratch(archive io.Reader) (name string, err error) {
	// The name must be unique, because the nodes of a cluster cache images by name.
	name = tempPrefix + strings.ToLower(rand.Text())
	err = WriteAtomically(c.ImageDir(), func(f *os.File) (string, error) {
		return c.ImagePath(name), writeImage(f, archive, c.ImageDir())
	})
	return name, err
}

// ReadImage calls fn with the files of an image, which are valid until fn returns.
func (c Cache) ReadImage(digest string, fn func(fs.FS) error) error {
	path, _ := c.Find(digest)
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()

	files, err := erofs.Open(f)
	if err != nil {
		return fmt.Errorf("read the image %s: %w", digest, err)
	}
	return fn(files)
}

func writeImage(out io.WriteSeeker, archive io.Reader, tempDir string) error {
	target := &abortableWriter{WriteSeeker: out}
	// A fixed build time gives the same archive the same digest.
	image := erofs.Create(target, erofs.WithTempDir(tempDir), erofs.WithBuildTime(0, 0))
	if err := addArchive(image, archive); err != nil {
		// Only Close frees the writer's temporary file, which may be what filled the disk. Close must not go on to write
		// the image, though.
		target.aborted = true
		_ = image.Close()
		return err
	}
	if err := image.Close(); err != nil {
		return fmt.Errorf("write the image: %w", err)
	}
	return nil
}

// abortableWriter refuses every write once it is aborted.
type abortableWriter struct {
	io.WriteSeeker

	aborted bool
}

func (w *abortableWriter) Write(p []byte) (int, error) {
	if w.aborted {
		return 0, fs.ErrClosed
	}
	return w.WriteSeeker.Write(p)
}

func addArchive(image *erofs.Writer, archive io.Reader) error {
	entries := tar.NewReader(archive)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		if err := addEntry(image, header, entries); err != nil {
			return fmt.Errorf("%s: %w", header.Name, err)
		}
	}

	// The archive's producer reports its failure at the end of the stream, which comes after the tar padding.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return fmt.Errorf("read the archive: %w", err)
	}
	return nil
}

func addEntry(image *erofs.Writer, header *tar.Header, content io.Reader) error {
	name := path.Clean("/" + header.Name)
	var err error
	switch header.Typeflag {
	case tar.TypeDir:
		info, statErr := image.Stat(name)
		if statErr != nil || !info.IsDir() {
			err = image.Mkdir(name, 0o755)
		}
	case tar.TypeSymlink:
		err = image.Symlink(header.Linkname, name)
	case tar.TypeReg:
		err = addFile(image, name, content)
	case tar.TypeLink:
		err = addCopy(image, name, path.Clean("/"+header.Linkname))
	default:
		return nil
	}
	if err != nil {
		return fmt.Errorf("add to the image: %w", err)
	}

	return errors.Join(
		image.Chmod(name, header.FileInfo().Mode()),
		image.Chown(name, header.Uid, header.Gid),
		image.Chtimes(name, header.ModTime, header.ModTime),
	)
}

// addCopy stands in for a hard link, which the EROFS writer does not support.
func addCopy(image *erofs.Writer, name, original string) error {
	f, err := image.Open(original)
	if err != nil {
		return fmt.Errorf("open the hard link's target: %w", err)
	}
	return errors.Join(addFile(image, name, f), f.Close())
}

func addFile(image *erofs.Writer, name string, content io.Reader) error {
	f, err := image.Create(name)
	if err != nil {
		return fmt.Errorf("create the file: %w", err)
	}
	_, err = f.ReadFrom(content)
	return errors.Join(err, f.Close())
}
