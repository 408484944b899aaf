// Package microvm gives a guest a Linux kernel of its own, in a virtual machine
// that Firecracker or QEMU runs. The caller must be root, if only in a user namespace of its own.
package microvm

import (
	"cmp"
	"context"
	"errors"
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

// layout rises when the devices or the files of a checkpoint change. Earlier checkpoints then start from their files alone.
const layout = 1

// Driver implements driver.Driver. Find makes one.
type Driver struct {
	Monitor string `json:"monitor"`
	Program string `json:"program"`
	Version string `json:"version"`
	// Jailer is empty unless Firecracker runs under it.
	Jailer string `json:"jailer"`
	Mkfs   string `json:"mkfs"`
	// Emulated is no wall at all, and is for tests.
	Emulated bool `json:"emulated"`
	// CPU names the host's model, and ClockRate is that of its time stamp counter, in kHz.
	CPU       string `json:"cpu"`
	ClockRate int64  `json:"clock_rate"`

	// Kernel is an ELF file. Only a boot needs it and the Initramfs, since a checkpoint holds both.
	Kernel      string        `json:"kernel"`
	Initramfs   string        `json:"initramfs"`
	BootTimeout time.Duration `json:"boot_timeout"`
	// Rootless says that there is no user but the caller to run the monitor as.
	Rootless bool `json:"rootless"`
	// Passed is why an installed Firecracker was passed over, if it was.
	Passed *errdefs.Error `json:"-"`
}

// Wall is what a sandbox's record shows.
func (d *Driver) Wall() sandbox.Backend {
	switch {
	case d.Emulated:
		return sandbox.BackendQEMUEmulated
	case d.Monitor == QEMU:
		return sandbox.BackendQEMU
	case d.Jailer == "":
		return sandbox.BackendFirecrackerUnjailed
	}
	return sandbox.BackendFirecracker
}

// Runtime implements driver.Driver. It leaves out the patch level, so that a security update keeps every checkpoint.
func (d *Driver) Runtime() string {
	series := d.Version[:strings.LastIndexByte(d.Version, '.')]
	return fmt.Sprintf("microvm %s %s emulated=%t layout=%d %s", d.Monitor, series, d.Emulated, layout, d.CPU)
}

// MonitorOf returns the monitor that a Runtime names, or "" for another driver's.
func MonitorOf(runtime string) string {
	if words := strings.Fields(runtime); len(words) > 1 && words[0] == "microvm" {
		return words[1]
	}
	return ""
}

func (d *Driver) commandLine() string {
	words := []string{
		"console=ttyS0 8250.nr_uarts=1 quiet reboot=t panic=-1",
		// Probing for what a microVM lacks takes most of a boot.
		"pci=off i8042.noaux i8042.nokbd i8042.nopnp cryptomgr.notests initcall_blacklist=cmos_init",
		// Free memory goes back to the host in runs of 128 KiB, and may come back with any content.
		"page_reporting.page_reporting_order=5 init_on_free=0 transparent_hugepage=madvise",
	}
	if d.Emulated {
		// An emulated kernel may hang while it measures its clock.
		words = append(words, fmt.Sprintf("tsc=reliable tsc_early_khz=%d no_timer_check mitigations=off", d.ClockRate))
		// QEMU 7.2 garbles the flags in CMPXCHG16B, which now and then ends in a double fault. This keeps the kernel from using it.
		words = append(words, "clearcpuid=141")
	}
	return strings.Join(words, " ")
}

// Boot implements driver.Driver. It returns when the agent listens.
func (d *Driver) Boot(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	return d.start(ctx, spec, "boot", func(ctx context.Context, g *guest) error {
		if err := g.blankFiles(ctx); err != nil {
			return err
		}
		if err := g.monitor.boot(ctx); err != nil {
			return err
		}
		// The agent sends one packet to say so. Stop ends this read.
		up := make(chan error, 1)
		go func() {
			_, err := g.link.ReadPacket(make([]byte, guestnet.MaxPacket))
			up <- err
		}()
		select {
		case err := <-up:
			return err
		case <-g.Done():
			return errEnded
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// Restore implements driver.Driver.
func (d *Driver) Restore(ctx context.Context, spec driver.Spec, checkpoint string) (driver.Guest, error) {
	return d.start(ctx, spec, "restore", func(ctx context.Context, g *guest) error {
		if err := g.inheritFiles(checkpoint); err != nil {
			return err
		}
		return g.monitor.restore(ctx)
	})
}

var errEnded = errors.New("it ended")

func (d *Driver) start(ctx context.Context, spec driver.Spec, verb string, run func(context.Context, *guest) error) (driver.Guest, error) {
	limit := d.BootTimeout
	// Ends first, so that the caller learns what the console showed.
	if deadline, ok := ctx.Deadline(); ok && (verb != "boot" || time.Until(deadline)*9/10 < limit) {
		limit = (time.Until(deadline) * 9 / 10).Round(100 * time.Millisecond)
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	g := newGuest(d, spec)
	err := run(limited, g)
	if err == nil {
		return g, nil
	}
	late := limited.Err() != nil && ctx.Err() == nil
	if g.process != nil && limited.Err() == nil {
		select {
		case <-g.Done(): // then a broken connection is not the cause
			err = fmt.Errorf("it ended with %v", g.process.ProcessState)
		case <-time.After(10 * time.Second):
		}
	}
	g.Stop()
	if late {
		err = fmt.Errorf("it did not come up within %v", limit)
	}
	return nil, fmt.Errorf("%s failed to %s the guest: %w; the console's last lines were:\n%s", g.monitor, verb, err, cmp.Or(g.Console(), "(none)"))
}
