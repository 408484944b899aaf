package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Kernel provides what a microVM boots.
type Kernel interface {
	Provide(ctx context.Context) (kernel, initramfs string, err error)
}

// found is a driver, with the state of its files at that time.
type found struct {
	*microvm.Driver

	stamp string
}

// stampOf changes when the monitor is upgraded or the cache is cleared.
func stampOf(d *microvm.Driver) (stamp string) {
	for _, name := range []string{d.Program, d.Jailer, d.Kernel, d.Initramfs} {
		if info, err := os.Stat(name); err == nil {
			stamp += fmt.Sprintln(name, info.ModTime())
		}
	}
	return stamp
}

// microVM returns the driver for a new guest, or for a checkpoint of a runtime.
func (l *Launcher) microVM(ctx context.Context, runtime string) (*microvm.Driver, error) {
	settings := l.options.MicroVM
	d, err := l.find(ctx, settings)
	// So that installing Firecracker costs no sandbox of QEMU's its memory.
	if wrote := microvm.MonitorOf(runtime); err == nil && wrote != "" && wrote != d.Monitor && settings.Monitor == "" {
		settings.Monitor = wrote
		if other, err := l.find(ctx, settings); err == nil {
			d = other
		}
	}
	if err == nil && runtime != "" && runtime != d.Runtime() {
		return nil, errdefs.New(errdefs.Incompatible, "it was written by %q, and this host has %q", runtime, d.Runtime())
	}
	return d, err
}

func (l *Launcher) find(ctx context.Context, settings microvm.Settings) (*microvm.Driver, error) {
	l.mu.Lock()
	known := l.microVMs[settings]
	l.mu.Unlock()
	if known.Driver != nil && known.stamp == stampOf(known.Driver) {
		return known.Driver, nil
	}
	d, err := microvm.Find(ctx, settings, rootless())
	if err == nil {
		d.Kernel, d.Initramfs, err = l.options.Kernel.Provide(ctx)
	}
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.microVMs[settings] = found{d, stampOf(d)}
	return d, nil
}

// Provide implements launch.Launcher.
func (l *Launcher) Provide(ctx context.Context, isolation sandbox.Isolation) (launcher.Wall, error) {
	if isolation != sandbox.MicroVM {
		return launcher.Wall{Kind: sandbox.BackendGVisor, Description: l.options.Runtime.Version}, nil
	}
	d, err := l.microVM(ctx, "")
	if err != nil {
		return launcher.Wall{}, err
	}
	return launcher.Wall{Kind: d.Wall(), Passed: d.Passed, Description: fmt.Sprintf("%s %s with %s", filepath.Base(d.Program), d.Version, d.Kernel)}, nil
}
