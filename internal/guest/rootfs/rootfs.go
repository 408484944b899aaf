// Package rootfs assembles the guest's file system.
package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// CgroupDir is where the guest's own cgroup v2 tree is mounted.
const CgroupDir = "/sys/fs/cgroup"

// OwnDir has the agent's own files. It is in memory, and so in no snapshot of files.
const OwnDir = "/dev/paddock"

// VolumeDir has a folder for each volume, if there are any.
const VolumeDir = OwnDir + "/volumes"

const upper, work = guestapi.LayerDir + "/upper", guestapi.LayerDir + "/work"

// Mounted are the folders that hold other file systems.
var Mounted = []string{"/proc", "/sys", "/dev"}

// Assemble lays the writable layer over the template and makes that the root.
// The agent mounts the overlay, not the driver, so that the layer is the same
// under every driver. It returns the layer's folder, which no path leads to afterwards.
func Assemble(linux bool) (layer int, err error) {
	if err := overlay(linux); err != nil {
		return -1, err
	}
	// A mount of its own, so that reading it for a snapshot changes no file's time of access.
	const view = guestapi.LayerDir + "/view"
	if err := cmp.Or(mount(upper, view, "", unix.MS_BIND, ""), mount("", view, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOATIME, "")); err != nil {
		return -1, err
	}
	if layer, err = unix.Open(view, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return -1, err
	}
	if err := pivot(guestapi.RootDir); err != nil {
		return -1, err
	}
	return layer, useGateway()
}

func overlay(linux bool) error {
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", guestapi.TemplateDir, upper, work)
	if linux {
		// With the first two on, the layer would hold references where a snapshot needs whole files.
		// With no index, two names of one file may show two inodes; with xino, inodes too large for JavaScript.
		options += ",redirect_dir=off,metacopy=off,index=on,xino=off"
	}
	if err := mount("overlay", guestapi.RootDir, "overlay", 0, options); err != nil {
		return err
	}
	for _, dir := range Mounted {
		if err := mount(dir, guestapi.RootDir+dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return err
		}
	}
	if _, err := os.Stat(guestapi.VolumeDir + "/0"); err == nil {
		return mount(guestapi.VolumeDir, guestapi.RootDir+VolumeDir, "", unix.MS_BIND, "")
	}
	return nil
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
