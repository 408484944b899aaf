// Package microvm is the driver that gives a guest its own Linux kernel, in a virtual machine. The program that runs
// the machine, Firecracker or QEMU, is called the monitor.
//
// The server calls Find to choose a monitor, and passes the resulting Driver to each runner in the runner's config
// file. The runner must be root, if only in a user namespace of its own.
package microvm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// The monitors.
const (
	Firecracker = "firecracker"
	QEMU        = "qemu"
)

// checkpointLayout must be raised when the machine's devices or the files of a checkpoint change. Sandboxes with an
// earlier checkpoint then start from their files alone, without their memory.
const checkpointLayout = 1

// exitWait is how long a failed start waits to see whether the monitor exits.
const exitWait = 10 * time.Second

// Driver implements driver.Driver. Find creates it, and it is stored in each runner's config file.
type Driver struct {
	// Monitor is Firecracker or QEMU.
	Monitor string `json:"monitor"`
	// Program is the path of the monitor, and Version is its version in the form MAJOR.MINOR.PATCH.
	Program string `json:"program"`
	Version string `json:"version"`
	// Jailer is the path of Firecracker's jailer, or empty if the jailer is not used.
	Jailer string `json:"jailer"`
	// Mkfs is the path of mkfs.ext4.
	Mkfs string `json:"mkfs"`
	// Emulated means that QEMU emulates the CPU. That is meant for tests, and is not a security boundary.
	Emulated bool `json:"emulated"`
	// CPU identifies the model of the host's CPU.
	CPU string `json:"cpu"`
	// ClockRate is the rate of the host's time stamp counter in kHz. It is only set for emulation.
	ClockRate int64 `json:"clock_rate"`

	// Kernel, an ELF file, and Initramfs are only needed for a boot, because a checkpoint contains both.
	Kernel      string        `json:"kernel"`
	Initramfs   string        `json:"initramfs"`
	BootTimeout time.Duration `json:"boot_timeout"`
	// Rootless means that the caller's user is the only user that the monitor can run as.
	Rootless bool `json:"rootless"`
	// FallbackReason, if set, says why QEMU is used although Firecracker is installed.
	FallbackReason *errdefs.Error `json:"-"`
}

// BootFiles are the paths of the files that a microVM boots from. Package kernel prepares them.
type BootFiles struct {
	Kernel    string
	Initramfs string
}

// Backend returns the isolation backend that a sandbox's record shows.
func (d *Driver) Backend() sandbox.Backend {
	switch {
	case d.Emulated:
		return sandbox.BackendQEMUEmulated
	case d.Monitor == QEMU:
		return sandbox.BackendQEMU
	case d.Jailer == "":
		return sandbox.BackendFirecrackerUnjailed
	default:
		return sandbox.BackendFirecracker
	}
}

// Runtime implements driver.Driver. It leaves out the monitor's patch level, so that checkpoints survive a security
// update.
func (d *Driver) Runtime() string {
	majorMinor := d.Version[:strings.LastIndexByte(d.Version, '.')]
	return fmt.Sprintf("microvm %s %s emulated=%t layout=%d %s",
		d.Monitor, majorMinor, d.Emulated, checkpointLayout, d.CPU)
}

// MonitorOf extracts the monitor from a string that Runtime returned. It returns "" for the runtime of another driver.
func MonitorOf(runtime string) string {
	if fields := strings.Fields(runtime); len(fields) > 1 && fields[0] == "microvm" {
		return fields[1]
	}
	return ""
}

func (d *Driver) kernelCommandLine() string {
	options := []string{
		"console=ttyS0 8250.nr_uarts=1 quiet reboot=t panic=-1",
		// Probing for hardware that a microVM lacks would take most of a boot.
		"pci=off i8042.noaux i8042.nokbd i8042.nopnp cryptomgr.notests initcall_blacklist=cmos_init",
		// Free memory is returned to the host in runs of 128 KiB, and may come back with any content.
		"page_reporting.page_reporting_order=5 init_on_free=0 transparent_hugepage=madvise",
	}
	if d.Emulated {
		options = append(options,
			// An emulated kernel may hang while it calibrates its clock, so it is told the rate.
			fmt.Sprintf("tsc=reliable tsc_early_khz=%d no_timer_check mitigations=off", d.ClockRate),
			// QEMU 7.2 corrupts the flags in CMPXCHG16B, which sometimes ends in a double fault. This keeps the
			// kernel from using that instruction.
			"clearcpuid=141",
		)
	}
	return strings.Join(options, " ")
}

// Boot implements driver.Driver. It returns when the guest agent is listening.
func (d *Driver) Boot(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	timeout := d.BootTimeout
	if available, ok := timeBeforeDeadline(ctx); ok {
		timeout = min(timeout, available)
	}
	startCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	g := newGuest(d, spec)
	if err := g.bootAndWait(startCtx); err != nil {
		return nil, g.abortStart(ctx, startCtx, "boot", timeout, err)
	}
	return g, nil
}

// Restore implements driver.Driver. A restore takes longer the larger the guest is, so BootTimeout only applies if
// ctx has no deadline.
func (d *Driver) Restore(ctx context.Context, spec driver.Spec, checkpoint string) (driver.Guest, error) {
	timeout := d.BootTimeout
	if available, ok := timeBeforeDeadline(ctx); ok {
		timeout = available
	}
	startCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	g := newGuest(d, spec)
	if err := g.restoreFrom(startCtx, checkpoint); err != nil {
		return nil, g.abortStart(ctx, startCtx, "restore", timeout, err)
	}
	return g, nil
}

// timeBeforeDeadline returns nine tenths of the time that ctx has left. A start that times out first can still tell
// the caller what the console showed.
func timeBeforeDeadline(ctx context.Context) (time.Duration, bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0, false
	}
	return (time.Until(deadline) * 9 / 10).Round(100 * time.Millisecond), true
}

func (g *guest) bootAndWait(ctx context.Context) error {
	if err := g.createFiles(ctx); err != nil {
		return err
	}
	if err := g.monitor.boot(ctx); err != nil {
		return err
	}

	// The guest agent sends one packet when it is listening. If the boot fails, Stop ends this read.
	listening := make(chan error, 1)
	go func() {
		_, err := g.link.ReadPacket(make([]byte, guestnet.MaxPacket))
		listening <- err
	}()
	select {
	case err := <-listening:
		return err
	case <-g.Done():
		return errMonitorExited
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *guest) restoreFrom(ctx context.Context, checkpoint string) error {
	if err := g.cloneFiles(checkpoint); err != nil {
		return err
	}
	return g.monitor.restore(ctx)
}

// abortStart stops a guest whose boot or restore failed with err, and returns an error that gives the most likely
// cause and the console's last lines. startCtx is ctx with the given timeout.
func (g *guest) abortStart(ctx, startCtx context.Context, operation string, timeout time.Duration, err error) error {
	switch {
	case startCtx.Err() != nil && ctx.Err() == nil:
		err = fmt.Errorf("the guest did not come up within %v", timeout)
	case startCtx.Err() == nil && g.process != nil:
		// If the monitor is exiting, err is only a broken connection to it, and the exit is the real cause.
		select {
		case <-g.Done():
			err = fmt.Errorf("%w with %v", errMonitorExited, g.process.ProcessState)
		case <-time.After(exitWait):
		}
	}
	g.Stop()

	return fmt.Errorf("%s failed to %s the guest: %w; the console's last lines were:\n%s",
		g.monitor, operation, err, cmp.Or(g.Console(), "(none)"))
}
