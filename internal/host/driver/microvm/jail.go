package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// What a monitor finds in its root, beside the guest's own files.
const (
	kernelFile    = "kernel"
	initramfsFile = "initramfs"
	templateFile  = "template"
)

// jailID is the jailer's name for every guest. Each has a base folder of its own.
const jailID = "guest"

// jail is the root, user and namespaces of one monitor, so that a guest which breaks into that finds nothing more.
// Its methods are for the thread that made it.
type jail struct {
	guest *guest
	// base and root are as the jailer wants them. root is a small file system in memory.
	base, root string
	// user is 0 if the caller is rootless.
	user    int
	entered bool
}

func newJail(g *guest) (*jail, error) {
	j := &jail{guest: g, base: g.path("jail")}
	j.root = filepath.Join(j.base, filepath.Base(g.driver.Program), jailID, "root")
	if !g.driver.Rootless {
		j.user = strangerID()
	}
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS); err != nil {
		return nil, fmt.Errorf("make namespaces: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("detach from the host's mounts: %w", err)
	}
	err := os.MkdirAll(j.root, 0o700)
	if err == nil {
		err = unix.Mount("jail", j.root, "tmpfs", unix.MS_NOSUID, fmt.Sprintf("size=128m,nr_inodes=256,mode=755,uid=%d", j.user))
	}
	if err != nil {
		return nil, fmt.Errorf("mount the monitor's root: %w", err)
	}
	return j, errors.Join(j.show(templateFile, g.spec.Image), j.give(stateFile), j.give(layerFile), j.give(spoolFile))
}

// strangerID is a user whom no other process runs as. It is nobody in a container that maps too few.
func strangerID() int {
	const first, count, nobody = 0x7100_0000, 1 << 24, 65534 // a range that neither distributions nor systemd hand out
	if users, _ := os.ReadFile("/proc/self/uid_map"); !strings.Contains(string(users), " 4294967295") {
		return nobody
	}
	return first + rand.IntN(count) //nolint:gosec // not a secret
}

// bind puts a file or folder of the host's in the root.
func (j *jail) bind(name, source string) (target string, err error) {
	target = filepath.Join(j.root, name)
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	if err = os.MkdirAll(filepath.Dir(target), 0o755); err == nil && info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if err == nil {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err != nil {
		return "", fmt.Errorf("bind %s: %w", source, err)
	}
	return target, nil
}

// show lets the monitor read something, and never write it.
func (j *jail) show(name, source string) error {
	target, err := j.bind(name, source)
	if err != nil {
		return err
	}
	return makeReadOnly(target)
}

func makeReadOnly(mount string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(mount, &stat); err != nil {
		return err
	}
	// A user namespace may not clear these. They have the same values as flags of mount.
	kept := uintptr(stat.Flags) & (unix.ST_NODEV | unix.ST_NOEXEC)
	return os.NewSyscallError("remount", unix.Mount("", mount, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|kept, ""))
}

// give lets the monitor write a file of the guest's folder, and never replace it.
func (j *jail) give(name string) error {
	_, err := j.bind(name, j.guest.path(name))
	return cmp.Or(err, os.Chown(j.guest.path(name), j.user, j.user))
}

func (j *jail) showKernel() error {
	return errors.Join(j.show(kernelFile, j.guest.driver.Kernel), j.show(initramfsFile, j.guest.driver.Initramfs))
}

// device gives the monitor a node of its own where it can, so that it needs no group of the host's.
func (j *jail) device(name string) error {
	var stat unix.Stat_t
	target := filepath.Join(j.root, name)
	if err := cmp.Or(os.NewSyscallError("stat "+name, unix.Stat(name, &stat)), os.MkdirAll(filepath.Dir(target), 0o755)); err != nil {
		return err
	}
	if j.user != 0 && unix.Mknod(target, unix.S_IFCHR|0o600, int(stat.Rdev)) == nil {
		return os.Chown(target, j.user, j.user)
	}
	_, err := j.bind(name, name)
	return err
}

// enter does the jailer's work for a monitor that has none: it leaves the thread nothing but the
// root, with the monitor's program and libraries and some devices, and no way back to any privilege.
func (j *jail) enter(writable bool, devices ...string) error {
	program := j.guest.driver.Program
	prefix := filepath.Dir(filepath.Dir(program))
	needed := []string{"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache"}
	if !strings.HasPrefix(program, "/usr/") && prefix != "/" {
		needed = append(needed, program, prefix+"/lib", prefix+"/lib64", prefix+"/share/qemu")
	}
	for _, name := range needed {
		if err := j.show(name, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range append(devices, "/dev/null", "/dev/urandom") {
		if err := j.device(name); err != nil {
			return err
		}
	}
	if err := j.pivot(writable); err != nil {
		return fmt.Errorf("enter the monitor's root: %w", err)
	}
	// With none of these left, not even root gains a capability when it starts a program.
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break
		} else if err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	j.entered = true
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

func (j *jail) pivot(writable bool) error {
	// The umask is the operator's, and the monitor is another user.
	err := filepath.WalkDir(j.root, func(name string, entry fs.DirEntry, err error) error {
		var stat, root unix.Stat_t
		if err != nil || !entry.IsDir() {
			return err
		} else if unix.Stat(name, &stat) != nil || unix.Stat(j.root, &root) != nil || stat.Dev != root.Dev {
			return fs.SkipDir
		}
		return os.Chmod(name, 0o755)
	})
	if err == nil && !writable {
		err = makeReadOnly(j.root)
	}
	for _, step := range []func() error{
		func() error { return unix.Chdir(j.root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
	} {
		if err == nil {
			err = step()
		}
	}
	return err
}

// start makes the monitor the first process of a PID namespace, from which it can signal no other.
func (j *jail) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true}
	if j.entered && j.user != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(j.user), Gid: uint32(j.user)}
	}
	return cmd.Start()
}
