package kernel

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cavaliergopher/cpio"
	"github.com/erofs/go-erofs"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// pageSize is that of an x86-64 guest.
const pageSize = 4096

// assemble writes the initramfs, with the modules in dir. It is not compressed, since a copy is faster than any decoder.
func assemble(out io.WriteSeeker, bootImage, dir string) error {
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
	if err := errors.Join(err, archive.Close()); err != nil {
		return err
	}
	return padToPage(out)
}

// padToPage adds zeros, which Linux skips, until the initramfs is a whole number of pages.
//
// QEMU's microvm machine loads the initramfs at the highest page boundary from which it ends below the top of RAM,
// and the firmware keeps the ACPI tables in the last page of RAM. A partial last page can therefore overwrite the
// tables, and the kernel then hangs without a message. An initramfs of whole pages ends where that page begins.
func padToPage(out io.WriteSeeker) error {
	size, err := out.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	_, err = out.Write(make([]byte, (pageSize-size%pageSize)%pageSize))
	return err
}
