package local

import (
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/host/driver/gvisor"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// socketFD is the descriptor of the listening socket that a runner inherits after its three standard streams.
const socketFD = 3

// Run is the entry point of a runner's process. dir is the directory that a Launcher has prepared for the runner.
// Run only returns if it fails.
func Run(dir string) error {
	lock, err := acquireLock(filepath.Join(dir, lockFile))
	if err != nil {
		return err
	}
	go exitWhenRevoked(lock)

	config, err := readConfig(dir)
	if err != nil {
		return err
	}
	socket := os.NewFile(socketFD, socketFile)
	listener, err := net.FileListener(socket)
	if err != nil {
		return fmt.Errorf("use the inherited socket: %w", err)
	}
	_ = socket.Close()

	if err := mountProc(); err != nil {
		return fmt.Errorf("cannot mount /proc in new namespaces: %w; run `paddock doctor`", err)
	}
	return runner.Serve(listener, config.serveConfig(dir))
}

// exitWhenRevoked ends the process once its lock file has been deleted. If the server's whole home is deleted, no
// server will ever come to stop the runner.
//
// Its reference to lock also keeps the garbage collector from closing the file, which would release the lock.
func exitWhenRevoked(lock *os.File) {
	for range time.Tick(time.Minute) {
		if err := checkNotRevoked(lock); err != nil {
			log.Fatal(err)
		}
	}
}

// serveConfig returns the arguments of runner.Serve for the runner whose directory is dir.
func (c runnerConfig) serveConfig(dir string) runner.Config {
	// The lock file's modification time tells a later server until when the guest was alive.
	heartbeat := func(until time.Time) { _ = os.Chtimes(filepath.Join(dir, lockFile), time.Time{}, until) }

	config := runner.Config{
		EmptyImage:      c.Runtime.BootImage,
		Dir:             dir,
		Images:          image.Cache{Dir: c.Cache, PrivateDir: c.TeamImages},
		WarmDir:         c.WarmDir,
		CaptureDir:      c.CaptureDir,
		VolumeDir:       c.VolumeDir,
		Reserve:         diskspace.Reserve(c.Reserve),
		HasCPUCgroup:    c.Cgroup.Has(cgroup.CPU),
		ColdBoot:        c.GPU != "" || c.ColdBoot,
		Heartbeat:       heartbeat,
		HasMemoryCgroup: c.Cgroup.Has(cgroup.Memory),
		CountThreads:    !c.Cgroup.Has(cgroup.Pids),
	}

	if c.MicroVM != nil {
		config.Driver = c.MicroVM
		config.Backend = c.MicroVM.Backend()
		config.BootVersion = c.MicroVM.Kernel + c.MicroVM.Initramfs
		return config
	}
	config.Driver = &gvisor.Driver{
		Runsc:     c.Runtime.Runsc,
		BootImage: c.Runtime.BootImage,
		Version:   c.Runtime.Version,
		Rootless:  c.Rootless,
		GPU:       c.GPU,
	}
	config.Backend = sandbox.BackendGVisor
	return config
}

// mountProc mounts a /proc that shows the runner's own PID namespace, without letting the mount reach the host.
func mountProc() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the host's mounts: %w", err)
	}
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	return os.NewSyscallError("mount", unix.Mount("proc", "/proc", "proc", flags, ""))
}
