// Package kernel makes what a microVM boots: a Linux kernel as an ELF file,
// and an initramfs with the guest agent as init and the modules that it loads.
package kernel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
)

// Package is Debian's kernel for virtual machines.
const Package = "linux-image-cloud-amd64"

// recipe rises when the choice of modules changes.
const recipe = 1

// Source says where the kernel comes from.
type Source struct {
	Cache string
	// File is the operator's kernel or Debian package, or empty to fetch Package.
	File   string
	Debian debian.Source
	// BootImage holds the guest agent.
	BootImage string
}

// initramfsPrefix changes when assemble does, so that a cached initramfs is made again and the kernel is kept.
const initramfsPrefix = "initramfs-2-"

// parts are a kernel and its modules, in the order in which they load.
type parts struct {
	image   []byte
	modules []module
}

// Provide makes sure that the cache has both files, and returns their paths. Those change whenever their content does.
func (s Source) Provide(ctx context.Context) (kernel, initramfs string, err error) {
	dir, err := s.folder()
	if err == nil {
		kernel, initramfs, err = s.fill(ctx, dir)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return kernel, initramfs, err
	case s.File != "":
		return "", "", errdefs.New(errdefs.IsolationUnavailable, "the microVM kernel %s cannot be used: %v", s.File, err).
			WithHint("give --microvm-kernel a vmlinux, a bzImage or a kernel's .deb, for x86-64")
	}
	return "", "", errdefs.New(errdefs.IsolationUnavailable, "cannot fetch the microVM kernel: %v", err).
		WithHint("install mmdebstrap and debian-archive-keyring; or download the linux-image-VERSION-cloud-amd64 package of Debian %s, and give it as --microvm-kernel", debian.Suite)
}

func (s Source) folder() (string, error) {
	name := "debian-" + debian.Suite
	hash := sha256.New()
	fmt.Fprint(hash, recipe)
	if s.File != "" {
		f, err := os.Open(s.File)
		if err != nil {
			return "", errors.Unwrap(err)
		}
		defer f.Close()
		if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			return "", errors.New("it is not a file of at most 1 GiB")
		} else if _, err := io.Copy(hash, f); err != nil {
			return "", err
		}
		name = "own"
	}
	return filepath.Join(s.Cache, "kernels", fmt.Sprintf("%s-%.8x", name, hash.Sum(nil))), nil
}

func (s Source) fill(ctx context.Context, dir string) (kernel, initramfs string, err error) {
	agent := filepath.Base(filepath.Dir(s.BootImage))
	find := func() (bool, error) {
		found, _ := filepath.Glob(filepath.Join(dir, "vmlinux-*"))
		if len(found) == 0 {
			return false, nil
		}
		kernel = found[0]
		initramfs = filepath.Join(dir, initramfsPrefix+agent)
		if _, err := os.Stat(initramfs); !errors.Is(err, fs.ErrNotExist) {
			return true, err
		}
		return true, image.Publish(dir, func(f *os.File) (string, error) { return initramfs, assemble(f, s.BootImage, dir) })
	}
	if found, err := find(); found {
		return kernel, initramfs, err
	}
	unlock, err := image.Cache{Dir: filepath.Dir(dir)}.Lock(ctx, func() {})
	if err != nil {
		return "", "", err
	}
	defer unlock()
	if found, err := find(); found {
		return kernel, initramfs, err
	}
	if err := s.unpack(ctx, dir); err != nil {
		return "", "", err
	}
	_, err = find()
	return kernel, initramfs, err
}

// unpack writes the kernel last, since that is what marks a folder as whole.
func (s Source) unpack(ctx context.Context, dir string) (err error) {
	var p *parts
	if s.File != "" {
		p, err = readFile(s.File)
	} else {
		err = s.Debian.Extract(ctx, Package, func(tar io.Reader) (err error) {
			p, err = readTar(tar)
			return err
		})
	}
	if err != nil {
		return err
	}
	write := func(name string, content []byte) error {
		return image.Publish(dir, func(f *os.File) (string, error) {
			_, err := f.Write(content)
			return filepath.Join(dir, name), err
		})
	}
	err = os.RemoveAll(dir)
	for i := 0; i < len(p.modules) && err == nil; i++ {
		err = write(fmt.Sprintf("%02d-%s.ko", i, p.modules[i].name), p.modules[i].content)
	}
	if err != nil {
		return err
	}
	return write(fmt.Sprintf("vmlinux-%.8x", sha256.Sum256(p.image)), p.image)
}
