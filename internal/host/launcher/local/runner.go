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

// socketFD follows the three standard streams.
const socketFD = 3

// Run serves as the runner of a folder that a Launcher has prepared. It returns only a failure.
func Run(dir string) error {
	lock, err := hold(filepath.Join(dir, lockFile))
	if err != nil {
		return err
	}
	go func() {
		// No server will ever come for a runner whose home has been deleted.
		for range time.Tick(time.Minute) {
			if err := checkHeld(lock); err != nil {
				log.Fatal(err)
			}
		}
	}()
	config, err := readConfig(dir)
	if err != nil {
		return err
	}
	socket := os.NewFile(socketFD, socketFile)
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	_ = socket.Close()
	if err := mountProc(); err != nil {
		return err
	}
	c := runner.Config{
		Driver: &gvisor.Driver{
			Runsc: config.Runtime.Runsc, BootImage: config.Runtime.BootImage,
			Version: config.Runtime.Version, Rootless: config.Rootless, GPU: config.GPU,
		},
		Wall:          sandbox.BackendGVisor,
		EmptyImage:    config.Runtime.BootImage,
		Dir:           dir,
		Images:        image.Cache{Dir: config.Cache, Own: config.OwnImages},
		WarmDir:       config.WarmDir,
		CaptureDir:    config.CaptureDir,
		VolumeDir:     config.VolumeDir,
		Reserve:       diskspace.Reserve(config.Reserve),
		OwnCPUGroup:   config.Cgroup.Has(cgroup.CPU),
		Cold:          config.GPU != "" || config.Cold,
		Beat:          func(until time.Time) { _ = os.Chtimes(filepath.Join(dir, lockFile), time.Time{}, until) },
		MemoryBounded: config.Cgroup.Has(cgroup.Memory),
		CountThreads:  !config.Cgroup.Has(cgroup.Pids),
	}
	if d := config.MicroVM; d != nil {
		c.Driver, c.Wall, c.Edition = d, d.Wall(), d.Kernel+d.Initramfs
	}
	return runner.Serve(listener, c)
}

func mountProc() error {
	err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	if err == nil {
		err = unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	}
	if err != nil {
		return fmt.Errorf("cannot mount /proc in new namespaces: %w; run `paddock doctor`", err)
	}
	return nil
}
