package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// KernelSource provides the files that a microVM boots from. It is an interface so that the runner, which also imports
// this package, does not link the code that downloads and unpacks kernels.
type KernelSource interface {
	BootFiles(ctx context.Context) (microvm.BootFiles, error)
}

// cachedDriver is the result of microvm.Find, which stays valid while the fingerprint of its files does not change.
type cachedDriver struct {
	driver      *microvm.Driver
	fingerprint string
}

// fingerprint returns a string that changes when the monitor is upgraded or the cache is cleared.
func fingerprint(d *microvm.Driver) string {
	var b strings.Builder
	for _, name := range []string{d.Program, d.Jailer, d.Kernel, d.Initramfs} {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&b, name, info.ModTime())
		}
	}
	return b.String()
}

// PrepareBackend implements launcher.Launcher.
func (l *Launcher) PrepareBackend(ctx context.Context, isolation sandbox.Isolation) (launcher.Backend, error) {
	if isolation != sandbox.MicroVM {
		return launcher.Backend{Kind: sandbox.BackendGVisor, Description: l.options.Runtime.Version}, nil
	}

	d, err := l.microVMDriver(ctx, "")
	if err != nil {
		return launcher.Backend{}, err
	}
	return launcher.Backend{
		Kind:           d.Backend(),
		Description:    fmt.Sprintf("%s %s with %s", filepath.Base(d.Program), d.Version, d.Kernel),
		FallbackReason: d.FallbackReason,
	}, nil
}

// microVMDriver returns the driver that can restore a checkpoint of the given runtime. If runtime is empty, it returns
// the driver for a new guest.
func (l *Launcher) microVMDriver(ctx context.Context, runtime string) (*microvm.Driver, error) {
	settings := l.options.MicroVM
	d, err := l.findDriver(ctx, settings)
	if err != nil || runtime == "" {
		return d, err
	}

	// Unless the operator has chosen a monitor, a checkpoint is restored by the monitor that wrote it. Installing
	// Firecracker then does not cost the sandboxes that were paused under QEMU their memory.
	if monitor := microvm.MonitorOf(runtime); monitor != "" && monitor != d.Monitor && settings.Monitor == "" {
		settings.Monitor = monitor
		if other, err := l.findDriver(ctx, settings); err == nil {
			d = other
		}
	}

	if runtime != d.Runtime() {
		return nil, errdefs.New(errdefs.Incompatible, "the checkpoint was written by %q, and this host has %q",
			runtime, d.Runtime())
	}
	return d, nil
}

// findDriver returns a driver that is ready to boot, from the cache if its files have not changed.
func (l *Launcher) findDriver(ctx context.Context, settings microvm.Settings) (*microvm.Driver, error) {
	l.mu.Lock()
	cached, ok := l.microVMDrivers[settings]
	l.mu.Unlock()
	if ok && cached.fingerprint == fingerprint(cached.driver) {
		return cached.driver, nil
	}

	d, err := microvm.Find(ctx, settings, isRootless())
	if err != nil {
		return nil, err
	}
	files, err := l.options.Kernel.BootFiles(ctx)
	if err != nil {
		return nil, err
	}
	d.Kernel = files.Kernel
	d.Initramfs = files.Initramfs

	l.mu.Lock()
	defer l.mu.Unlock()
	l.microVMDrivers[settings] = cachedDriver{driver: d, fingerprint: fingerprint(d)}
	return d, nil
}
