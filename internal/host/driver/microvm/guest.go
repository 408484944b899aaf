package microvm

import (
	"context"
	"errors"
	"fmt"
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

// monitor is what differs between Firecracker and QEMU. Each gives the guest the template,
// the layer and the spool as disks, in that order, and a NIC, a serial port and a balloon.
type monitor interface {
	fmt.Stringer
	// boot and restore start the process, set the guest's link, and return when its CPUs run.
	boot(ctx context.Context) error
	restore(ctx context.Context) error
	// save writes the devices' state into stateFile, and all memory into an empty
	// file. It pauses the guest through still, for as short a time as it can.
	save(ctx context.Context, memory *os.File, still func(func() error) error) error
	pause(ctx context.Context) error
	resume(ctx context.Context) error
	// stoppedForSpace reports, once, that the monitor has paused the guest because the host refused a write.
	stoppedForSpace() bool
}

type guest struct {
	driver  *Driver
	spec    driver.Spec
	monitor monitor
	// base is the memory that the guest began with. Nothing ever writes to it.
	base *os.File
	link guestnet.Conn

	process *exec.Cmd
	console driver.Console
	done    chan struct{}
	// held are closed by Stop.
	held     []io.Closer
	stopping sync.Once

	// control is held to call the monitor of a guest that runs, and guards the fields below.
	control sync.Mutex
	// suspended says that the guest is paused until the host's disk has room.
	suspended bool
	// usedWithRoom is the size of its disks when the host last had room.
	usedWithRoom int64
}

func newGuest(d *Driver, spec driver.Spec) *guest {
	g := &guest{driver: d, spec: spec, done: make(chan struct{})}
	g.monitor = (&qemu{guest: g})
	if d.Monitor == Firecracker {
		g.monitor = &firecracker{guest: g}
	}
	return g
}

// ram has room for the kernel and the agent, beside all that the user's processes may hold.
func (g *guest) ram() int64 {
	const kernel, step = 96 << 20, 2 << 20
	memory := g.spec.Shape.Memory
	return (memory + memory/48 + kernel + step - 1) / step * step
}

// launch starts the command that prepare returns. That runs in the namespaces which the monitor will have.
func (g *guest) launch(prepare func(*jail) (*exec.Cmd, error)) error {
	fromMonitor, output, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	hold(g, fromMonitor)
	var cmd *exec.Cmd
	err = thread.Disposable(func() error {
		j, err := newJail(g)
		if err == nil {
			cmd, err = prepare(j)
		}
		if err != nil {
			return err
		}
		// The last is for a monitor that must be given its console apart from its standard streams.
		cmd.Stdout = output
		cmd.Stderr = output
		cmd.Env = []string{}
		cmd.ExtraFiles = append(cmd.ExtraFiles, output)
		return j.start(cmd)
	})
	if err != nil {
		return err
	}
	g.process = cmd
	go func() {
		defer close(g.done)
		_, _ = io.CopyBuffer(&g.console, struct{ io.Reader }{fromMonitor}, make([]byte, 4096))
		_ = cmd.Wait() // the console says more than the status
	}()
	return nil
}

func (g *guest) Link() guestnet.Conn { return g.link }

func (g *guest) Checkpoint(ctx context.Context, dir string) error {
	if err := g.checkCheckpointSpace(ctx, dir); err != nil {
		return fmt.Errorf("%s failed to checkpoint the guest: %w", g.monitor, err)
	}
	g.control.Lock()
	defer g.control.Unlock()
	err := g.writeFiles(dir, func(memory *os.File, disks func() error) error {
		return g.monitor.save(ctx, memory, func(capture func() error) error {
			err := g.monitor.pause(ctx)
			if err == nil {
				err = errors.Join(capture(), disks())
			}
			// One that stayed paused would seem alive for ever.
			if resumeErr := g.monitor.resume(context.WithoutCancel(ctx)); resumeErr != nil {
				g.Stop()
				return errors.Join(err, resumeErr)
			}
			g.suspended = false
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("%s failed to checkpoint the guest: %w", g.monitor, err)
	}
	return nil
}

// Memory is the monitor's private pages: those that the guest has written since it started, and has not given back.
func (g *guest) Memory() (driver.Memory, error) {
	private, err := driver.PrivateMemory(g.process.Process.Pid)
	return driver.Memory{Guest: private, Bounded: true}, err
}

func (g *guest) Load() (driver.Load, error) { return driver.LoadOf(g.process.Process.Pid) }

func (g *guest) Done() <-chan struct{} { return g.done }

// kernelNoise is a panic's stack and registers, which would push its cause out of sight, and a complaint of every boot.
var kernelNoise = regexp.MustCompile(`^\[[ \d.]+\] ( |Call Trace:|Code: |R[^I]\w: |PCI: Fatal: No config space)`)

func (g *guest) Console() string { return g.console.Without(kernelNoise) }

func (g *guest) Stop() {
	g.stopping.Do(func() {
		if g.process != nil {
			_ = g.process.Process.Kill() // it may have ended
			<-g.done
		}
		for _, held := range g.held {
			_ = held.Close()
		}
	})
}

// proc is a path in the monitor's folder of /proc.
func (g *guest) proc(name string) string {
	return "/proc/" + strconv.Itoa(g.process.Process.Pid) + "/" + name
}
