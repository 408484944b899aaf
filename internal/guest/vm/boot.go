// Package vm has the extra work of the guest agent in a microVM, where it is the init process of a real Linux kernel.
// Under gVisor, the driver and gVisor itself do these things.
package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// IsInit reports whether a Linux kernel has started this process as its init, which means that the guest is a microVM.
func IsInit() bool { return os.Args[0] == guestapi.Init }

// Boot brings up the machine. Afterwards the network works, and the paths that package guestapi lists are mounted.
func Boot() error {
	steps := []func() error{
		loadModules, leaveInitramfs, mountFileSystems, setUpDevices, setResourceLimits, setSysctls, configureNetwork,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Halt stops the machine once the console has sent everything. If init simply exited, the kernel would panic, and the
// panic's output would push the guest agent's error message out of view.
func Halt() {
	_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1) // This is tcdrain.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func loadModules() error {
	names, _ := filepath.Glob(guestapi.ModuleDir + "/*") // The pattern is valid.
	for _, name := range names {
		module, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if err := unix.InitModule(module, ""); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("load %s: %w", name, err)
		}
	}
	// The initramfs is in memory, so the files are a second copy of the modules.
	return os.RemoveAll(guestapi.ModuleDir)
}

// leaveInitramfs makes a bind mount of the initramfs the root, because pivot_root refuses to leave the original mount.
func leaveInitramfs() error {
	const bindDir = "/again"
	if err := os.Mkdir(bindDir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("/", bindDir, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("bind-mount the initramfs: %w", err)
	}
	if err := os.Chdir(bindDir); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return fmt.Errorf("move the bind mount to the root: %w", err)
	}
	if err := unix.Chroot("."); err != nil {
		return fmt.Errorf("enter the bind mount: %w", err)
	}
	return os.Chdir("/")
}

// The machine's virtio disks, in the order in which the driver attaches them.
const (
	templateDisk = "vda"
	layerDisk    = "vdb"
	spoolDisk    = "vdc"
)

func mountFileSystems() error {
	const restricted = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	// The disks are sparse files on the host. Their inode tables are holes, which read as zeros without being
	// initialized, and discard turns a freed block back into a hole.
	const ext4Options = "noinit_itable,nobarrier,discard"

	for _, m := range []struct {
		source, target, fsType string
		flags                  uintptr
		options                string
	}{
		{"proc", "/proc", "proc", restricted, ""},
		{"sysfs", "/sys", "sysfs", restricted, ""},
		{"cgroup", "/sys/fs/cgroup", "cgroup2", restricted, ""},
		{"dev", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755"},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "mode=620,gid=5,ptmxmode=666"},
		{"/dev/" + templateDisk, guestapi.TemplateDir, "erofs", unix.MS_RDONLY, ""},
		{"/dev/" + layerDisk, guestapi.LayerDir, "ext4", 0, ext4Options},
		{"/dev/" + spoolDisk, guestapi.SpoolDir, "ext4", unix.MS_NOATIME, ext4Options},
	} {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.fsType, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s on %s as %s: %w", m.source, m.target, m.fsType, err)
		}
	}
	return nil
}

// setUpDevices creates the links and sets the permissions in /dev that udev normally would.
func setUpDevices() error {
	for link, target := range map[string]string{
		"/dev/fd":     "/proc/self/fd",
		"/dev/stdin":  "/proc/self/fd/0",
		"/dev/stdout": "/proc/self/fd/1",
		"/dev/stderr": "/proc/self/fd/2",
	} {
		if err := os.Symlink(target, link); err != nil {
			return err
		}
	}
	for _, device := range []string{"/dev/fuse", "/dev/net/tun"} {
		_ = os.Chmod(device, 0o666) // A kernel that the operator supplies may lack the device.
	}
	return nil
}

// setResourceLimits gives programs the same limits that they have under gVisor.
func setResourceLimits() error {
	if err := syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 65536, Max: 1 << 20}); err != nil {
		return fmt.Errorf("set the limit on open files: %w", err)
	}
	if err := syscall.Setrlimit(unix.RLIMIT_CORE, &syscall.Rlimit{}); err != nil {
		return fmt.Errorf("turn off core dumps: %w", err)
	}
	// Linux derives this limit from the size of memory, but the sandbox's cgroup already limits its processes.
	unlimited := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unlimited); err != nil {
		return fmt.Errorf("lift the limit on processes: %w", err)
	}
	return nil
}

// setSysctls makes the kernel behave as programs find it under gVisor. It skips settings that the kernel lacks.
func setSysctls() error {
	for name, value := range map[string]string{
		"kernel/threads-max":                  "65536",
		"kernel/pid_max":                      "65536",
		"kernel/dmesg_restrict":               "0",
		"fs/inotify/max_user_watches":         "524288",
		"fs/inotify/max_user_instances":       "1024",
		"net/ipv4/ping_group_range":           "0 2147483647",
		"net/ipv4/ip_unprivileged_port_start": "0",
		// With the link's large MTU, the default buffers would hold only two packets.
		"net/ipv4/tcp_rmem": "4096 1048576 6291456",
		"net/ipv4/tcp_wmem": "4096 1048576 4194304",
		// The gateway does not carry IPv6, so only loopback keeps it.
		"net/ipv6/conf/" + nic + "/disable_ipv6": "1",
	} {
		if err := os.WriteFile("/proc/sys/"+name, []byte(value), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
