package microvm

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/thread"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// guest implements driver.Guest and driver.DiskGuard.
type guest struct {
	driver  *Driver
	spec    driver.Spec
	monitor monitor
	// baseMemory is the RAM that the guest started with. The monitor maps it privately, and nothing ever writes to it.
	baseMemory *os.File
	link       guestnet.Conn

	// process is the monitor's process, and is nil until that process has started.
	process  *exec.Cmd
	console  driver.Console
	done     chan struct{}
	closers  []io.Closer
	stopOnce sync.Once

	// monitorMu serializes calls to the monitor of a running guest, and guards the fields below.
	monitorMu sync.Mutex
	// suspended means that the guest is paused until the host's disk has room.
	suspended bool
	// baselineUsage is the size of the guest's disks when the host last had room.
	baselineUsage int64
}

func newGuest(d *Driver, spec driver.Spec) *guest {
	g := &guest{driver: d, spec: spec, done: make(chan struct{})}
	if d.Monitor == Firecracker {
		g.monitor = &firecracker{guest: g}
	} else {
		g.monitor = &qemu{guest: g}
	}
	return g
}

// ramSize returns the size of the guest's RAM. It adds room for the kernel and the guest agent to the memory limit of
// the user's processes. A checkpoint only restores into the same size, so the formula must not change.
func (g *guest) ramSize() int64 {
	const (
		fixedOverhead = 96 << 20
		alignment     = 2 << 20
	)
	limit := g.spec.Resources.Memory
	size := limit + limit/48 + fixedOverhead
	return (size + alignment - 1) / alignment * alignment
}

// launch starts the monitor in a new jail. It calls command on a thread that is inside the jail's namespaces, and
// starts the returned command from the same thread.
func (g *guest) launch(command func(*jail) (*exec.Cmd, error)) error {
	consoleReader, consoleWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer consoleWriter.Close()
	g.closeOnStop(consoleReader)

	var cmd *exec.Cmd
	err = thread.Disposable(func() error {
		j, err := newJail(g)
		if err != nil {
			return err
		}
		cmd, err = command(j)
		if err != nil {
			return err
		}

		cmd.Env = []string{}
		cmd.Stdout = consoleWriter
		cmd.Stderr = consoleWriter
		// QEMU needs the serial console on a descriptor other than its standard streams.
		cmd.ExtraFiles = append(cmd.ExtraFiles, consoleWriter)
		return j.start(cmd)
	})
	if err != nil {
		return err
	}

	g.process = cmd
	go func() {
		defer close(g.done)
		g.console.Drain(consoleReader)
		// The console explains an exit better than the exit status does.
		_ = cmd.Wait()
	}()
	return nil
}

func (g *guest) Link() guestnet.Conn { return g.link }

// Memory returns the monitor's private pages, which are the pages that the guest has written since it started and has
// not yet returned to the host.
func (g *guest) Memory() (driver.Memory, error) {
	private, err := driver.PrivateMemory(g.process.Process.Pid)
	return driver.Memory{Guest: private, Bounded: true}, err
}

func (g *guest) Load() (driver.Load, error) { return driver.ProcessTreeLoad(g.process.Process.Pid) }

func (g *guest) Done() <-chan struct{} { return g.done }

// kernelNoise matches the stack trace and registers of a kernel panic, which would push the panic's cause out of the
// last lines. It also matches a harmless complaint about PCI that every boot prints.
var kernelNoise = regexp.MustCompile(`^\[[ \d.]+\] ( |Call Trace:|Code: |R[^I]\w: |PCI: Fatal: No config space)`)

func (g *guest) Console() string { return g.console.Without(kernelNoise) }

// closeOnStop adds something for Stop to close. It may only be called while the guest is starting.
func (g *guest) closeOnStop(closer io.Closer) { g.closers = append(g.closers, closer) }

func (g *guest) Stop() {
	g.stopOnce.Do(func() {
		if g.process != nil {
			// Kill fails only if the monitor has already exited.
			_ = g.process.Process.Kill()
			<-g.done
		}
		for _, closer := range g.closers {
			_ = closer.Close()
		}
	})
}

// procPath returns the path of a file in the monitor's /proc/PID directory.
func (g *guest) procPath(name string) string {
	return "/proc/" + strconv.Itoa(g.process.Process.Pid) + "/" + name
}
