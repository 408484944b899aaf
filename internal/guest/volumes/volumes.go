// Package volumes puts a sandbox's volumes at their paths. Under gVisor the runner has mounted them. In a
// microVM a second process does, since the agent would hang if it touched a mount that it serves itself.
package volumes

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/storage/volume/volumefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Program is the name under which the agent's executable is that process.
const Program = "paddock-volumes"

// Serve is that process. It tells of its start by closing its output, or of its failure there.
func Serve(listener net.Listener) error {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
	if err := volumefs.Serve(rootfs.VolumeDir, volumefs.Remote(listener), true); err != nil {
		return err
	}
	_ = os.Stdout.Close()
	_ = os.Stderr.Close()
	select {}
}

// Start returns that process once it has mounted.
func Start() (pid int, err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer r.Close()
	if err = os.MkdirAll(rootfs.VolumeDir, 0o755); err == nil {
		pid, err = syscall.ForkExec("/proc/self/exe", []string{Program}, &syscall.ProcAttr{Files: []uintptr{0, w.Fd(), w.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true}})
	}
	_ = w.Close()
	if said, _ := io.ReadAll(r); len(said) > 0 {
		err = errors.New(string(said))
	}
	return pid, err
}

// Bind shows each volume at its path.
func Bind(mounts []*guestpb.Mount) error {
	for i, m := range mounts {
		err := os.MkdirAll(m.GetPath(), 0o755)
		if err == nil {
			err = unix.Mount(rootfs.VolumeDir+"/"+strconv.Itoa(i), m.GetPath(), "", unix.MS_BIND, "")
		}
		if err == nil && m.GetReadOnly() {
			err = unix.Mount("", m.GetPath(), "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
		}
		if err != nil {
			return fmt.Errorf("cannot mount a volume at %s: %w", m.GetPath(), err)
		}
	}
	return nil
}

// Mapped lists the files on the volumes that a process may have written through a mapping. Every other write has
// reached the runner by the time that its system call returns.
func Mapped() []process.Mapping {
	mappings := process.SharedMappings()
	if len(mappings) == 0 {
		return nil
	}
	var volume unix.Stat_t
	if unix.Stat(rootfs.VolumeDir+"/0", &volume) != nil { // all of them are on one file system
		return nil
	}
	var files []process.Mapping
	listed := map[uint64]bool{}
	for _, m := range mappings {
		if m.Device == volume.Dev && !listed[m.Inode] && m.MayWrite() {
			listed[m.Inode] = true
			files = append(files, m)
		}
	}
	return files
}

// Flush hands the runner what has been written through mappings. It syncs only the mapped files if it can find them,
// because gVisor syncs a file system by syncing every file that it has written lately.
func Flush() error {
	for _, m := range Mapped() {
		if !syncMapped(m) {
			return syncAll()
		}
	}
	return nil
}

func syncMapped(m process.Mapping) bool {
	fd, err := unix.Open(m.Path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Dev == m.Device && stat.Ino == m.Inode && unix.Fsync(fd) == nil
}

func syncAll() error {
	fd, err := unix.Open(rootfs.VolumeDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Syncfs(fd)
}

// Forget has a kernel that was restored drop the names that it knows, since the volumes may have changed.
func Forget() { _ = os.WriteFile("/proc/sys/vm/drop_caches", []byte("2"), 0) }
