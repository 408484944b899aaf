package microvm

import (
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

	"github.com/paddock-run/paddock/internal/host/driver"
)

// The files in a jail's root, besides the guest's own files.
const (
	kernelFile    = "kernel"
	initramfsFile = "initramfs"
	templateFile  = "template"
)

// jailID is the ID that Firecracker's jailer gets for every guest. It need not be unique, because each guest has its
// own base directory.
const jailID = "guest"

// rootMode says whether a monitor may create files in the root of its jail.
type rootMode int

const (
	readOnlyRoot rootMode = iota
	writableRoot
)

// jail is the root directory, user and namespaces of one monitor. A guest that breaks into its monitor finds nothing
// there but its own files.
//
// A jail changes the state of the thread that creates it. Create and use it within one call of thread.Disposable.
type jail struct {
	guest *guest
	// base and root follow the layout that Firecracker's jailer expects. root is a small tmpfs.
	base string
	root string
	// uid is the monitor's user and group ID. It is 0 if the driver is rootless.
	uid int
	// entered means that enter has confined the thread, so that no jailer will.
	entered bool
}

// newJail moves the calling thread into new namespaces, and creates a root that has the guest's disks and state file.
func newJail(g *guest) (*jail, error) {
	j := &jail{guest: g, base: g.path("jail")}
	j.root = filepath.Join(j.base, filepath.Base(g.driver.Program), jailID, "root")
	if !g.driver.Rootless {
		j.uid = unusedUID()
	}

	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS); err != nil {
		return nil, fmt.Errorf("create namespaces: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("detach from the host's mounts: %w", err)
	}
	if err := os.MkdirAll(j.root, 0o700); err != nil {
		return nil, err
	}
	options := fmt.Sprintf("size=128m,nr_inodes=256,mode=755,uid=%d", j.uid)
	if err := unix.Mount("jail", j.root, "tmpfs", unix.MS_NOSUID, options); err != nil {
		return nil, fmt.Errorf("mount the monitor's root: %w", err)
	}

	if err := j.bindReadOnly(templateFile, g.spec.Image); err != nil {
		return nil, err
	}
	for _, name := range []string{stateFile, layerFile, outputLogFile} {
		if err := j.bindWritable(name); err != nil {
			return nil, err
		}
	}
	return j, nil
}

// unusedUID picks a user ID that no other process is likely to have. In a user namespace that does not map every ID,
// it falls back to the user nobody.
func unusedUID() int {
	const (
		// Neither distributions nor systemd assign IDs from this range.
		first  = 0x7100_0000
		count  = 1 << 24
		nobody = 65534
	)
	uidMap, _ := os.ReadFile("/proc/self/uid_map")
	if !strings.Contains(string(uidMap), " 4294967295") {
		return nobody
	}
	return first + rand.IntN(count) //nolint:gosec // the ID is not a secret
}

// bind mounts a host file or directory at name within the jail's root, and returns the mount point.
func (j *jail) bind(name, source string) (string, error) {
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}

	target := filepath.Join(j.root, name)
	if err := createMountPoint(target, info.IsDir()); err != nil {
		return "", fmt.Errorf("bind %s: %w", source, err)
	}
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return "", fmt.Errorf("bind %s: %w", source, err)
	}
	return target, nil
}

func createMountPoint(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

// bindReadOnly lets the monitor read a host file or directory.
func (j *jail) bindReadOnly(name, source string) error {
	target, err := j.bind(name, source)
	if err != nil {
		return err
	}
	return driver.RemountReadOnly(target)
}

// bindWritable lets the monitor write to a file of the guest's directory. Because the file is a mount point in the
// jail, the monitor cannot replace the file.
func (j *jail) bindWritable(name string) error {
	source := j.guest.path(name)
	if _, err := j.bind(name, source); err != nil {
		return err
	}
	return os.Chown(source, j.uid, j.uid)
}

// bindKernel adds the files that only a boot needs.
func (j *jail) bindKernel() error {
	if err := j.bindReadOnly(kernelFile, j.guest.driver.Kernel); err != nil {
		return err
	}
	return j.bindReadOnly(initramfsFile, j.guest.driver.Initramfs)
}

// addDevice gives the monitor a device of the host. Where possible it creates a node that the monitor's user owns, so
// that the user need not be in a host group such as kvm. Otherwise it binds the host's node.
func (j *jail) addDevice(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return fmt.Errorf("stat %s: %w", path, err)
	}
	target := filepath.Join(j.root, path)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}

	if j.uid != 0 && unix.Mknod(target, unix.S_IFCHR|0o600, int(stat.Rdev)) == nil {
		return os.Chown(target, j.uid, j.uid)
	}
	_, err := j.bind(path, path)
	return err
}

// enter does the jailer's work for a monitor that runs without Firecracker's jailer. It adds the monitor's program,
// its libraries and the given devices to the root, confines the thread to that root, and makes sure that no child
// process can gain a privilege.
func (j *jail) enter(mode rootMode, devices ...string) error {
	for _, path := range programPaths(j.guest.driver.Program) {
		if err := j.bindReadOnly(path, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, path := range append(devices, "/dev/null", "/dev/urandom") {
		if err := j.addDevice(path); err != nil {
			return err
		}
	}

	if err := j.pivotRoot(mode); err != nil {
		return fmt.Errorf("enter the monitor's root: %w", err)
	}
	if err := dropPrivileges(); err != nil {
		return err
	}
	j.entered = true
	return nil
}

// programPaths lists the host paths that a monitor may need in order to run. Not all of them exist on every host.
func programPaths(program string) []string {
	paths := []string{"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache"}
	prefix := filepath.Dir(filepath.Dir(program))
	if !strings.HasPrefix(program, "/usr/") && prefix != "/" {
		paths = append(paths, program, prefix+"/lib", prefix+"/lib64", prefix+"/share/qemu")
	}
	return paths
}

// dropPrivileges empties the calling thread's capability bounding set, after which not even root gains a capability
// by executing a program.
func dropPrivileges() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			// This number is past the kernel's last capability.
			break
		}
		if err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	return os.NewSyscallError("set no_new_privs", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// pivotRoot makes the jail's root the root of the calling thread, and unmounts the host's file system.
func (j *jail) pivotRoot(mode rootMode) error {
	if err := filepath.WalkDir(j.root, j.makeSearchable); err != nil {
		return fmt.Errorf("set the modes of directories: %w", err)
	}
	if mode != writableRoot {
		if err := driver.RemountReadOnly(j.root); err != nil {
			return err
		}
	}

	if err := unix.Chdir(j.root); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	// This stacks the old root on top of the new root, from where the unmount removes it. See pivot_root(2).
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.NewSyscallError("chdir", unix.Chdir("/"))
}

// makeSearchable is a fs.WalkDirFunc that opens the jail's own directories to the monitor's user, whatever the
// operator's umask was. It skips the directories that are bound from the host.
func (j *jail) makeSearchable(name string, entry fs.DirEntry, err error) error {
	if err != nil || !entry.IsDir() {
		return err
	}
	var dir, root unix.Stat_t
	if unix.Stat(name, &dir) != nil || unix.Stat(j.root, &root) != nil || dir.Dev != root.Dev {
		return fs.SkipDir
	}
	return os.Chmod(name, 0o755)
}

// start starts the monitor as PID 1 of a new PID namespace, from where it cannot signal any other process.
func (j *jail) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true}
	// Firecracker's jailer must start as root, and changes the user by itself.
	if j.entered && j.uid != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(j.uid), Gid: uint32(j.uid)}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the monitor: %w", err)
	}
	return nil
}
