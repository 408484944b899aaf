// Package rootfs assembles a sandbox's root file system, and writes the system files that Paddock manages in it, such
// as /etc/hostname. It runs in the guest agent.
package rootfs

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// Paths in the assembled root.
const (
	// CgroupDir is where the guest's own cgroup v2 hierarchy is mounted.
	CgroupDir = "/sys/fs/cgroup"
	// AgentDir has the guest agent's own files. It is in memory, so it is not part of a snapshot of files.
	AgentDir = "/dev/paddock"
	// VolumeDir has a directory for each volume, named by its index. It exists only if the sandbox has volumes.
	VolumeDir = AgentDir + "/volumes"
)

// Paths in the boot root, which are unreachable once Assemble has returned.
const (
	upperDir = guestapi.LayerDir + "/upper"
	workDir  = guestapi.LayerDir + "/work"
	// noatimeDir is a second mount of upperDir.
	noatimeDir = guestapi.LayerDir + "/view"
)

// SystemMounts are the directories on which other file systems are mounted.
var SystemMounts = []string{"/proc", "/sys", "/dev"}

// Assemble mounts an overlay of the writable layer on the template, and makes it the root. The guest agent does this,
// and not the driver, so that the layer has the same format under every isolation backend. inVM says that the kernel is
// Linux and not gVisor.
//
// It returns a descriptor for the overlay's upper directory, which no path leads to afterwards.
func Assemble(inVM bool) (upperFD int, err error) {
	if err := mountOverlay(inVM); err != nil {
		return -1, err
	}
	if err := bindSystemMounts(); err != nil {
		return -1, err
	}
	upperFD, err = openUpperDir()
	if err != nil {
		return -1, err
	}
	if err := pivotRoot(guestapi.RootDir); err != nil {
		return -1, err
	}
	return upperFD, writeManaged("/etc/resolv.conf", fmt.Sprintf("nameserver %s\n", guestnet.Gateway))
}

func mountOverlay(inVM bool) error {
	if err := os.Mkdir(upperDir, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(workDir, 0o700); err != nil {
		return err
	}

	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", guestapi.TemplateDir, upperDir, workDir)
	if inVM {
		// redirect_dir and metacopy would put references to the template in the layer, but a snapshot needs whole
		// files. Without index, two hard links to one file can show different inode numbers. With xino, inode numbers
		// are too large for JavaScript.
		options += ",redirect_dir=off,metacopy=off,index=on,xino=off"
	}
	return mount("overlay", guestapi.RootDir, "overlay", 0, options)
}

// bindSystemMounts makes SystemMounts, and any volumes that the runner has mounted, visible in the new root.
func bindSystemMounts() error {
	for _, dir := range SystemMounts {
		if err := mount(dir, guestapi.RootDir+dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return err
		}
	}
	if _, err := os.Stat(guestapi.VolumeDir + "/0"); err == nil {
		return mount(guestapi.VolumeDir, guestapi.RootDir+VolumeDir, "", unix.MS_BIND, "")
	}
	return nil
}

// openUpperDir opens the upper directory through a noatime mount, so that a snapshot does not change access times.
func openUpperDir() (int, error) {
	if err := mount(upperDir, noatimeDir, "", unix.MS_BIND, ""); err != nil {
		return -1, err
	}
	if err := mount("", noatimeDir, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOATIME, ""); err != nil {
		return -1, err
	}
	fd, err := unix.Open(noatimeDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open the writable layer: %w", err)
	}
	return fd, nil
}

func pivotRoot(newRoot string) error {
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	// Passing "." twice stacks the old root on top of the new root, so that the image needs no directory for it.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the boot root: %w", err)
	}
	return os.Chdir("/")
}

// MountSharedMemory mounts a new /dev/shm of size bytes.
func MountSharedMemory(size int64) error {
	_ = unix.Unmount("/dev/shm", unix.MNT_DETACH) // The driver may or may not have mounted something there.
	return mount("shm", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d", size))
}

// mount creates the target directory if necessary, and mounts on it.
func mount(source, target, fsType string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, fsType, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}
