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
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/erofs/go-erofs"
)

// Import turns a tar of a root file system into an image, and returns its
// digest. Nothing in the tar touches the host's file system, so this needs no
// privilege and no trust. Extended attributes are left out because gVisor
// refuses them, and devices because the driver provides /dev.
func (c Cache) Import(root io.Reader) (digest string, err error) {
	dir := filepath.Dir(c.ImagePath("x"))
	err = WriteAtomically(dir, func(f *os.File) (string, error) {
		if err := convert(f, root, dir); err != nil {
			return "", err
		}
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(f, 0, 1<<62)); err != nil {
			return "", err
		}
		digest = hex.EncodeToString(hash.Sum(nil))
		return c.ImagePath(digest), nil
	})
	return digest, err
}

// ImportScratch is Import for an image that only a build needs. The caller
// holds the lock and removes the image, or else the next builder does.
func (c Cache) ImportScratch(root io.Reader) (name string, err error) {
	name = tempPrefix + strings.ToLower(rand.Text()) // a node keeps an image by its name
	dir := filepath.Dir(c.ImagePath(name))
	return name, WriteAtomically(dir, func(f *os.File) (string, error) { return c.ImagePath(name), convert(f, root, dir) })
}

func convert(out io.WriteSeeker, root io.Reader, tempDir string) error {
	target := &abortable{WriteSeeker: out}
	image := erofs.Create(target, erofs.WithTempDir(tempDir), erofs.WithBuildTime(0, 0))
	if err := addAll(image, root); err != nil {
		// Only Close frees the writer's temporary file, which may be what has filled the disk.
		target.aborted = true
		_ = image.Close()
		return err
	}
	return image.Close()
}

// abortable refuses every write once it is aborted.
type abortable struct {
	io.WriteSeeker

	aborted bool
}

func (a *abortable) Write(p []byte) (int, error) {
	if a.aborted {
		return 0, fs.ErrClosed
	}
	return a.WriteSeeker.Write(p)
}

func addAll(image *erofs.Writer, root io.Reader) error {
	in := tar.NewReader(root)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			// The source's verdict comes with the end of its stream, after the padding.
			_, err = io.Copy(io.Discard, root)
			return err
		}
		if err != nil {
			return err
		}
		if err := add(image, header, in); err != nil {
			return fmt.Errorf("%s: %w", header.Name, err)
		}
	}
}

func add(image *erofs.Writer, header *tar.Header, content io.Reader) error {
	name := path.Clean("/" + header.Name)
	var err error
	switch header.Typeflag {
	case tar.TypeDir:
		if info, statErr := image.Stat(name); statErr != nil || !info.IsDir() {
			err = image.Mkdir(name, 0o755)
		}
	case tar.TypeSymlink:
		err = image.Symlink(header.Linkname, name)
	case tar.TypeReg:
		err = addFile(image, name, content)
	case tar.TypeLink: // the writer has no hard links
		var first fs.File
		if first, err = image.Open(path.Clean("/" + header.Linkname)); err == nil {
			err = errors.Join(addFile(image, name, first), first.Close())
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(
		image.Chmod(name, header.FileInfo().Mode()),
		image.Chown(name, header.Uid, header.Gid),
		image.Chtimes(name, header.ModTime, header.ModTime),
	)
}

func addFile(image *erofs.Writer, name string, content io.Reader) error {
	f, err := image.Create(name)
	if err != nil {
		return err
	}
	_, err = f.ReadFrom(content)
	return errors.Join(err, f.Close())
}

// ReadImage calls fn with the files of an image.
func (c Cache) ReadImage(digest string, fn func(fs.FS) error) error {
	path, _ := c.Find(digest)
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	files, err := erofs.Open(f)
	if err != nil {
		return err
	}
	return fn(files)
}
