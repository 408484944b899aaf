package kernel

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"
	"github.com/erofs/go-erofs"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// pageSize is the size of a page in an x86-64 guest.
const pageSize = 4096

// writeInitramfs writes an initramfs that has the guest agent from bootImage and the modules in moduleDir. The archive
// is not compressed, because copying it is faster than any decoder.
func writeInitramfs(out io.WriteSeeker, bootImage, moduleDir string) error {
	agent, err := readAgent(bootImage)
	if err != nil {
		return err
	}
	archive := cpio.NewWriter(out)
	if err := addEntry(archive, guestapi.Init, cpio.TypeReg, agent); err != nil {
		return err
	}
	if err := addEntry(archive, guestapi.ModuleDir, cpio.TypeDir, nil); err != nil {
		return err
	}

	modules, _ := fs.Glob(os.DirFS(moduleDir), "*.ko")
	for _, name := range modules {
		content, err := os.ReadFile(filepath.Join(moduleDir, name))
		if err != nil {
			return err
		}
		if err := addEntry(archive, filepath.Join(guestapi.ModuleDir, name), cpio.TypeReg, content); err != nil {
			return err
		}
	}

	if err := archive.Close(); err != nil {
		return fmt.Errorf("finish the initramfs: %w", err)
	}
	return padToPage(out)
}

// readAgent returns the guest agent's program from a boot image.
func readAgent(bootImage string) ([]byte, error) {
	f, err := os.Open(bootImage)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	image, err := erofs.Open(f)
	if err != nil {
		return nil, fmt.Errorf("open the boot image: %w", err)
	}
	agent, err := fs.ReadFile(image, strings.TrimPrefix(guestapi.Program, "/"))
	if err != nil {
		return nil, fmt.Errorf("read the guest agent from the boot image: %w", err)
	}
	return agent, nil
}

// addEntry adds a file or a directory at an absolute path of the guest.
func addEntry(archive *cpio.Writer, path string, fileType cpio.FileMode, content []byte) error {
	header := &cpio.Header{Name: strings.TrimPrefix(path, "/"), Mode: fileType | 0o755, Size: int64(len(content))}
	if err := archive.WriteHeader(header); err != nil {
		return fmt.Errorf("add %s to the initramfs: %w", path, err)
	}
	if _, err := archive.Write(content); err != nil {
		return fmt.Errorf("add %s to the initramfs: %w", path, err)
	}
	return nil
}

// padToPage adds zeros, which Linux skips, until the initramfs is a whole number of pages.
//
// QEMU's microvm machine loads the initramfs at the highest page boundary from which it ends below the top of RAM,
// and the firmware keeps the ACPI tables in the last page of RAM. A partial last page can therefore overwrite the
// tables, and the kernel then hangs without a message. An initramfs of whole pages ends where that page begins.
func padToPage(out io.WriteSeeker) error {
	size, err := out.Seek(0, io.SeekCurrent)
	if err != nil {
		return fmt.Errorf("measure the initramfs: %w", err)
	}
	if _, err := out.Write(make([]byte, (pageSize-size%pageSize)%pageSize)); err != nil {
		return fmt.Errorf("pad the initramfs: %w", err)
	}
	return nil
}
