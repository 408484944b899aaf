// Package vm is the agent's part as init of a kernel of its own: what gVisor does for it under the other driver.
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

// IsInit reports whether the kernel itself has started the agent.
func IsInit() bool { return os.Args[0] == guestapi.Init }

// Boot gives the agent what guestapi says that every driver does.
func Boot() error {
	for _, step := range []func() error{loadModules, leaveInitramfs, mountAll, linkDevices, tune, connect} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Halt ends the machine once the console has sent all. If init only exited, the kernel's panic would push its last words out of sight.
func Halt() {
	_ = unix.IoctlSetInt(2, unix.TCSBRK, 1)
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func loadModules() error {
	names, _ := filepath.Glob(guestapi.ModuleDir + "/*")
	for _, name := range names {
		content, err := os.ReadFile(name)
		if err == nil {
			err = unix.InitModule(content, "")
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("load %s: %w", name, err)
		}
	}
	return os.RemoveAll(guestapi.ModuleDir) // they are in memory twice
}

// leaveInitramfs moves to a second mount of it, since pivot_root refuses to leave the first.
func leaveInitramfs() error {
	const again = "/again"
	return errors.Join(os.Mkdir(again, 0o755), unix.Mount("/", again, "", unix.MS_BIND, ""),
		unix.Chdir(again), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/"))
}

func mountAll() error {
	// The inode tables are holes, and so read as zeros without being written. A freed block becomes a hole again.
	const special, disk = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC, "noinit_itable,nobarrier,discard"
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
		options              string
	}{
		{"proc", "/proc", "proc", special, ""},
		{"sysfs", "/sys", "sysfs", special, ""},
		{"cgroup", "/sys/fs/cgroup", "cgroup2", special, ""},
		{"dev", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755"},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "mode=620,gid=5,ptmxmode=666"},
		{"/dev/vda", guestapi.TemplateDir, "erofs", unix.MS_RDONLY, ""},
		{"/dev/vdb", guestapi.LayerDir, "ext4", 0, disk},
		{"/dev/vdc", guestapi.SpoolDir, "ext4", unix.MS_NOATIME, disk},
	} {
		err := os.MkdirAll(m.target, 0o755)
		if err == nil {
			err = unix.Mount(m.source, m.target, m.kind, m.flags, m.options)
		}
		if err != nil {
			return fmt.Errorf("mount %s on %s as %s: %w", m.source, m.target, m.kind, err)
		}
	}
	return nil
}

// linkDevices does what udev would.
func linkDevices() (err error) {
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, "/dev/"+name))
	}
	for _, name := range []string{"/dev/fuse", "/dev/net/tun"} {
		_ = os.Chmod(name, 0o666) // the operator's kernel may have neither
	}
	return err
}

// tune sets what programs find under gVisor.
func tune() error {
	err := errors.Join(
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 65536, Max: 1 << 20}),
		syscall.Setrlimit(unix.RLIMIT_CORE, &syscall.Rlimit{}),
		// The kernel sizes these by its memory, and the sandbox has its own limit.
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}))
	for name, value := range map[string]string{
		"kernel/threads-max": "65536", "kernel/pid_max": "65536", "kernel/dmesg_restrict": "0",
		"fs/inotify/max_user_watches": "524288", "fs/inotify/max_user_instances": "1024",
		"net/ipv4/ping_group_range": "0 2147483647", "net/ipv4/ip_unprivileged_port_start": "0",
		// Linux's own would hold two of the link's packets.
		"net/ipv4/tcp_rmem": "4096 1048576 6291456", "net/ipv4/tcp_wmem": "4096 1048576 4194304",
		// The gateway carries none, so only loopback has it.
		"net/ipv6/conf/" + nic + "/disable_ipv6": "1",
	} {
		if writeErr := os.WriteFile("/proc/sys/"+name, []byte(value), 0); !errors.Is(writeErr, os.ErrNotExist) {
			err = errors.Join(err, writeErr)
		}
	}
	return err
}
