package kernel

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cavaliergopher/cpio"
	"github.com/erofs/go-erofs"

	"github.com/paddock-run/paddock/internal/guestapi"
)

// assemble writes the initramfs, with the modules in dir. It is not compressed, since a copy is faster than any decoder.
func assemble(out io.Writer, bootImage, dir string) error {
	f, err := os.Open(bootImage)
	if err != nil {
		return err
	}
	defer f.Close()
	image, err := erofs.Open(f)
	if err != nil {
		return err
	}
	archive := cpio.NewWriter(out)
	add := func(name string, from fs.FS, source string) error {
		content, err := fs.ReadFile(from, source)
		if err == nil {
			err = archive.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeReg | 0o755, Size: int64(len(content))})
		}
		if err == nil {
			_, err = archive.Write(content)
		}
		return err
	}
	err = errors.Join(add(guestapi.Init, image, guestapi.Program[1:]), archive.WriteHeader(&cpio.Header{Name: guestapi.ModuleDir[1:], Mode: cpio.TypeDir | 0o755}))
	modules, _ := fs.Glob(os.DirFS(dir), "*.ko")
	for _, name := range modules {
		err = errors.Join(err, add(filepath.Join(guestapi.ModuleDir, name), os.DirFS(dir), name))
	}
	return errors.Join(err, archive.Close())
}
