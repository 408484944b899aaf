// Package volumes mounts a sandbox's volumes at their paths, and flushes them for a snapshot. It runs in the guest
// agent.
//
// All volumes are in one FUSE file system at rootfs.VolumeDir. Under gVisor the runner mounts it before the guest
// boots. In a microVM a second process, the volume server, mounts it and forwards each call to the runner. The guest
// agent cannot do that itself, because it would deadlock on accessing a file system that it serves.
package volumes

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Bind mounts each volume at the path that the user has chosen for it.
func Bind(mounts []*guestpb.Mount) error {
	for index, mount := range mounts {
		if err := bind(volumePath(index), mount); err != nil {
			return fmt.Errorf("cannot mount a volume at %s: %w", mount.GetPath(), err)
		}
	}
	return nil
}

func volumePath(index int) string { return rootfs.VolumeDir + "/" + strconv.Itoa(index) }

func bind(source string, mount *guestpb.Mount) error {
	if err := os.MkdirAll(mount.GetPath(), 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, mount.GetPath(), "", unix.MS_BIND, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if !mount.GetReadOnly() {
		return nil
	}
	const readOnly = unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	return os.NewSyscallError("remount", unix.Mount("", mount.GetPath(), "", readOnly, ""))
}

// MappedFiles lists the files on volumes that a process may have written through a memory mapping. Only these can have
// changes that the runner has not seen, because any other write reaches the runner before its system call returns.
func MappedFiles() []process.Mapping {
	mappings := process.SharedMappings()
	if len(mappings) == 0 {
		return nil
	}
	// All volumes are on the same device as the first.
	var volume unix.Stat_t
	if unix.Stat(volumePath(0), &volume) != nil {
		return nil
	}

	var files []process.Mapping
	listed := map[uint64]bool{}
	for _, mapping := range mappings {
		if mapping.Device == volume.Dev && !listed[mapping.Inode] && mapping.MayWrite() {
			listed[mapping.Inode] = true
			files = append(files, mapping)
		}
	}
	return files
}

// Flush sends the runner whatever has been written through memory mappings. It syncs the mapped files one by one, and
// falls back on syncing the whole file system only if that fails, because gVisor then syncs every recently written
// file.
func Flush() error {
	for _, mapping := range MappedFiles() {
		if !syncMappedFile(mapping) {
			return syncFileSystem()
		}
	}
	return nil
}

// syncMappedFile reports whether it found the mapped file at its path, and synced it.
func syncMappedFile(mapping process.Mapping) bool {
	fd, err := unix.Open(mapping.Path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)

	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Dev != mapping.Device || stat.Ino != mapping.Inode {
		return false
	}
	return unix.Fsync(fd) == nil
}

func syncFileSystem() error {
	fd, err := unix.Open(rootfs.VolumeDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", rootfs.VolumeDir, err)
	}
	defer unix.Close(fd)
	return os.NewSyscallError("syncfs", unix.Syncfs(fd))
}

// DropCaches makes a Linux kernel drop its cached directory entries and inodes. That is needed after a restore, because
// the volumes may have changed since the checkpoint.
func DropCaches() { _ = os.WriteFile("/proc/sys/vm/drop_caches", []byte("2"), 0) }
