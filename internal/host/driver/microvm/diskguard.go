package microvm

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

const (
	// graceGrowth is how much a guest's disks may grow while the host has less than half of its reserve free.
	// It covers the dirty pages that a well-behaved guest's kernel still has to write back.
	graceGrowth = 8 << 20
	// minFreeToResume is the free space that resuming a guest needs, however small the reserve is.
	minFreeToResume = 4 << 20
)

// GuardDisks implements driver.DiskGuard.
func (g *guest) GuardDisks(ctx context.Context) (driver.DiskUsage, error) {
	usage, err := g.measureDisks()
	if err != nil {
		return usage, err
	}
	if !g.monitorMu.TryLock() {
		// A checkpoint is in progress, and the next call will check again.
		return usage, nil
	}
	defer g.monitorMu.Unlock()

	if g.monitor.stoppedForSpace() {
		g.suspended = true
	}
	if g.suspended {
		return usage, g.resumeIfRoom(ctx, usage)
	}
	return usage, g.suspendIfGrowing(ctx, usage)
}

func (g *guest) resumeIfRoom(ctx context.Context, usage driver.DiskUsage) error {
	if usage.Host.Free < max(usage.Host.Reserve*3/4, minFreeToResume) {
		return nil
	}
	if err := g.monitor.resume(ctx); err != nil {
		return fmt.Errorf("resume the guest: %w", err)
	}
	g.suspended = false
	g.baselineUsage = usage.Total()
	return nil
}

func (g *guest) suspendIfGrowing(ctx context.Context, usage driver.DiskUsage) error {
	hostHasRoom := usage.Host.Free >= usage.Host.Reserve/2
	if hostHasRoom || g.baselineUsage == 0 {
		g.baselineUsage = usage.Total()
		return nil
	}
	if usage.Total() <= g.baselineUsage+graceGrowth {
		return nil
	}

	if err := g.monitor.pause(ctx); err != nil {
		return fmt.Errorf("suspend the guest: %w", err)
	}
	g.suspended = true
	return nil
}

func (g *guest) measureDisks() (driver.DiskUsage, error) {
	host, err := g.spec.Reserve.Measure(g.spec.Dir)
	if err != nil {
		return driver.DiskUsage{}, err
	}
	layer, err := diskspace.Used(g.path(layerFile))
	if err != nil {
		return driver.DiskUsage{}, err
	}
	outputLog, err := diskspace.Used(g.path(outputLogFile))
	if err != nil {
		return driver.DiskUsage{}, err
	}
	return driver.DiskUsage{Layer: layer, OutputLog: outputLog, Host: host}, nil
}
