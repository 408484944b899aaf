// Package kernel prepares the two files that a microVM boots from: a Linux kernel in ELF form, and an initramfs with
// the guest agent as init and the modules that the agent loads. It runs in the server and in a sandbox's pod.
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

	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
)

const (
	// debianPackage is Debian's kernel for virtual machines.
	debianPackage = "linux-image-cloud-amd64"
	// moduleSetVersion is part of the name of a kernel's cache directory. Raise it when requiredModules changes.
	moduleSetVersion = 1
	// initramfsPrefix must change when writeInitramfs does. A cached initramfs is then rebuilt, and the kernel is kept.
	initramfsPrefix = "initramfs-2-"
)

// Source says where the kernel comes from.
type Source struct {
	// Cache is the directory under which the prepared files are stored.
	Cache string
	// File is the operator's own kernel or kernel package. If it is empty, Debian's kernel is downloaded.
	File   string
	Debian debian.Source
	// BootImage is the path of the EROFS image that contains the guest agent.
	BootImage string
}

// BootFiles makes sure that the cache has the kernel and the initramfs, and returns their paths. A path changes
// whenever the content of its file does.
func (s Source) BootFiles(ctx context.Context) (microvm.BootFiles, error) {
	files, err := s.prepare(ctx)
	if err == nil || ctx.Err() != nil {
		return files, err
	}

	if s.File != "" {
		return files, errdefs.New(errdefs.IsolationUnavailable, "the microVM kernel %s cannot be used: %v", s.File, err).
			WithHint("give --microvm-kernel a vmlinux, a bzImage or a kernel's .deb, for x86-64")
	}
	return files, errdefs.New(errdefs.IsolationUnavailable, "cannot fetch the microVM kernel: %v", err).
		WithHint("install mmdebstrap and debian-archive-keyring; or download the linux-image-VERSION-cloud-amd64 "+
			"package of Debian %s, and give it as --microvm-kernel", debian.Suite)
}

func (s Source) prepare(ctx context.Context) (microvm.BootFiles, error) {
	dir, err := s.cacheDir()
	if err != nil {
		return microvm.BootFiles{}, err
	}
	if vmlinux := findVmlinux(dir); vmlinux != "" {
		return s.addInitramfs(dir, vmlinux)
	}

	unlock, err := image.Cache{Dir: filepath.Dir(dir)}.Lock(ctx, func() {})
	if err != nil {
		return microvm.BootFiles{}, err
	}
	defer unlock()

	// Another process may have stored the kernel while this process waited for the lock.
	if findVmlinux(dir) == "" {
		kernel, err := s.load(ctx)
		if err != nil {
			return microvm.BootFiles{}, err
		}
		if err := kernel.store(dir); err != nil {
			return microvm.BootFiles{}, err
		}
	}
	return s.addInitramfs(dir, findVmlinux(dir))
}

// cacheDir returns the directory of this source's kernel. The name of the directory depends on the content of File.
func (s Source) cacheDir() (string, error) {
	origin := "debian-" + debian.Suite
	hash := sha256.New()
	fmt.Fprint(hash, moduleSetVersion)
	if s.File != "" {
		origin = "own"
		if err := hashFile(hash, s.File); err != nil {
			return "", err
		}
	}
	return filepath.Join(s.Cache, "kernels", fmt.Sprintf("%s-%.8x", origin, hash.Sum(nil))), nil
}

func hashFile(hash io.Writer, name string) error {
	f, err := os.Open(name)
	if err != nil {
		// The caller's message already names the file.
		return errors.Unwrap(err)
	}
	defer f.Close()

	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return errors.New("it is not a regular file of at most 1 GiB")
	}
	if _, err := io.Copy(hash, f); err != nil {
		return fmt.Errorf("hash the file: %w", err)
	}
	return nil
}

// findVmlinux returns the path of the kernel in a cache directory, or "" if the directory is missing or incomplete.
func findVmlinux(dir string) string {
	matches, _ := filepath.Glob(filepath.Join(dir, "vmlinux-*"))
	if len(matches) == 0 {
		return ""
	}
	return matches[0]
}

// addInitramfs builds the initramfs for this source's guest agent next to a cached kernel, unless it exists.
func (s Source) addInitramfs(dir, vmlinux string) (microvm.BootFiles, error) {
	agentVersion := filepath.Base(filepath.Dir(s.BootImage))
	files := microvm.BootFiles{Kernel: vmlinux, Initramfs: filepath.Join(dir, initramfsPrefix+agentVersion)}
	if _, err := os.Stat(files.Initramfs); !errors.Is(err, fs.ErrNotExist) {
		return files, err
	}

	err := image.WriteAtomically(dir, func(f *os.File) (string, error) {
		return files.Initramfs, writeInitramfs(f, s.BootImage, dir)
	})
	return files, err
}

func (s Source) load(ctx context.Context) (*loadedKernel, error) {
	if s.File != "" {
		return loadFile(s.File)
	}

	var kernel *loadedKernel
	err := s.Debian.Extract(ctx, debianPackage, func(files io.Reader) (err error) {
		kernel, err = loadTar(files)
		return err
	})
	return kernel, err
}

// loadedKernel is a kernel in memory.
type loadedKernel struct {
	vmlinux []byte
	// modules are in the order in which they must be loaded.
	modules []module
}

// store replaces dir with the kernel's files. It writes the vmlinux last, because that file marks dir as complete.
func (k *loadedKernel) store(dir string) error {
	write := func(name string, content []byte) error {
		return image.WriteAtomically(dir, func(f *os.File) (string, error) {
			_, err := f.Write(content)
			return filepath.Join(dir, name), err
		})
	}

	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	for i, module := range k.modules {
		// The number keeps the load order when the names are sorted.
		if err := write(fmt.Sprintf("%02d-%s.ko", i, module.name), module.content); err != nil {
			return err
		}
	}
	return write(fmt.Sprintf("vmlinux-%.8x", sha256.Sum256(k.vmlinux)), k.vmlinux)
}
