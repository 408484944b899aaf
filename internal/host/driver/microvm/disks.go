package microvm

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

const (
	// graceGrowth is how much a guest's disks may grow while the host is below half of its reserve.
	// It covers what an ordinary guest's kernel still has to write back.
	graceGrowth = 8 << 20
	// minFreeToResume applies where the reserve is smaller.
	minFreeToResume = 4 << 20
)

// GuardDisks implements driver.DiskGuard.
func (g *guest) GuardDisks(ctx context.Context) (driver.DiskUse, error) {
	use, err := g.measureDisks()
	if err != nil {
		return use, err
	}
	if !g.control.TryLock() {
		return use, nil // a checkpoint has the monitor
	}
	defer g.control.Unlock()
	host := use.Host
	if g.monitor.stoppedForSpace() {
		g.suspended = true
	}
	switch {
	case g.suspended && host.Free >= max(host.Reserve*3/4, minFreeToResume):
		if err := g.monitor.resume(ctx); err != nil {
			return use, fmt.Errorf("resume the guest: %w", err)
		}
		g.suspended = false
		g.usedWithRoom = use.Total()
	case g.suspended:
	case host.Free >= host.Reserve/2 || g.usedWithRoom == 0:
		g.usedWithRoom = use.Total()
	case use.Total() > g.usedWithRoom+graceGrowth:
		if err := g.monitor.pause(ctx); err != nil {
			return use, fmt.Errorf("suspend the guest: %w", err)
		}
		g.suspended = true
	}
	return use, nil
}

func (g *guest) measureDisks() (use driver.DiskUse, err error) {
	if use.Host, err = g.spec.Reserve.Measure(g.spec.Dir); err != nil {
		return use, err
	}
	if use.Layer, err = diskspace.Used(g.path(layerFile)); err != nil {
		return use, err
	}
	use.Spool, err = diskspace.Used(g.path(spoolFile))
	return use, err
}

// checkCheckpointSpace fails with fault.StorageFull unless dir has room for the guest's memory and disks.
func (g *guest) checkCheckpointSpace(ctx context.Context, dir string) error {
	disks, err := diskspace.Used(g.path(layerFile), g.path(spoolFile))
	if err != nil {
		return err
	}
	written, err := g.Memory()
	if err != nil {
		return fmt.Errorf("measure the guest's memory: %w", err)
	}
	inherited, err := diskspace.UsedBy(g.base)
	if err != nil {
		return err
	}
	return g.spec.Reserve.Check(ctx, dir, disks+min(written.Guest+inherited, g.ram()))
}
