// Package rootfs assembles the guest's file system.
package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guestapi"
)

// CgroupDir is where the guest's own cgroup v2 tree is mounted.
const CgroupDir = "/sys/fs/cgroup"

// Assemble lays the writable layer over the template and makes that the root.
// The agent mounts the overlay, not the driver, so that the layer is the same
// under every driver.
func Assemble() error {
	upper, work := guestapi.LayerDir+"/upper", guestapi.LayerDir+"/work"
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", guestapi.TemplateDir, upper, work)
	if err := mount("overlay", guestapi.RootDir, "overlay", 0, options); err != nil {
		return err
	}
	for _, dir := range []string{"/proc", "/sys", "/dev"} {
		if err := mount(dir, guestapi.RootDir+dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return err
		}
	}
	if err := pivot(guestapi.RootDir); err != nil {
		return err
	}
	return useGateway()
}

func pivot(root string) error {
	if err := unix.Chdir(root); err != nil {
		return err
	}
	// Stacks the old root on the new one, so that it needs no folder there.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the boot root: %w", err)
	}
	return unix.Chdir("/")
}

// MountSharedMemory gives the guest a /dev/shm of the size.
func MountSharedMemory(size int64) error {
	_ = unix.Unmount("/dev/shm", unix.MNT_DETACH) // a driver may have put one there
	return mount("shm", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d", size))
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

// replace writes a file where an image may have left a link to nowhere. It is
// part of every claim, so it makes the three system calls that it needs and not os's dozen.
func replace(path, content string) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o644)
	if err != nil {
		_, _ = os.Remove(path), os.MkdirAll(filepath.Dir(path), 0o755) // the second try reports what is still wrong
		if fd, err = unix.Open(path, flags, 0o644); err != nil {
			return &fs.PathError{Op: "write", Path: path, Err: err}
		}
	}
	_, err = unix.Write(fd, []byte(content))
	return errors.Join(err, unix.Close(fd))
}
