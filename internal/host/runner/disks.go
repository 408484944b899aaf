package runner

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	diskPollInterval = time.Second
	// fastDiskPollInterval is for disks that are growing, and could reach the host's reserve.
	fastDiskPollInterval = 50 * time.Millisecond
	sendLimitTimeout     = 30 * time.Second
)

// guardDisks keeps a microVM from filling the host's reserve, until the guest stops. It does nothing for a guest that
// is not a driver.DiskGuard. It returns once the guest has its first limit, which replaces any limit from a checkpoint.
//
// The limit only lets the guest give its writers a timely ENOSPC. The driver suspends a guest that ignores it.
func (m *machine) guardDisks(ctx context.Context) error {
	guard, ok := m.guest.(driver.DiskGuard)
	if !ok {
		return nil
	}
	use, err := guard.GuardDisks(ctx)
	if err != nil {
		return err
	}
	limit := m.diskLimit(use)
	if err := m.agent.LimitDisks(ctx, limit); err != nil {
		return err
	}

	// Measuring and sending are separate goroutines, so that a guest that does not answer cannot delay the guard.
	limits := make(chan guestapi.DiskLimit, 1)
	ctx = context.WithoutCancel(ctx)
	go m.pollDisks(ctx, guard, limits)
	go m.sendDiskLimits(ctx, limit, limits)
	return nil
}

// diskLimit returns the limit for a measurement. While the host has ample room for the guest's disks, the limit is
// constant, so nothing needs to be sent.
func (m *machine) diskLimit(use driver.DiskUsage) guestapi.DiskLimit {
	ample := 2 * (m.resources.Disk + guestapi.SpoolSize)
	if use.Host.AboveReserve() >= ample {
		return guestapi.DiskLimit{Available: ample}
	}
	return guestapi.DiskLimit{Available: max(use.Host.AboveReserve(), 0), Layer: use.Layer, Spool: use.OutputLog}
}

func (m *machine) pollDisks(ctx context.Context, guard driver.DiskGuard, limits chan<- guestapi.DiskLimit) {
	defer close(limits)

	var previousTotal int64
	var failing bool
	interval := fastDiskPollInterval
	for m.sleep(interval) {
		interval = diskPollInterval
		use, err := guard.GuardDisks(ctx)
		if err != nil {
			if !failing {
				slog.Warn("cannot guard the host's disk", "error", err)
			}
			failing = true
			continue
		}
		failing = false

		if use.Total() > previousTotal && use.Host.AboveReserve() < m.resources.Disk {
			interval = fastDiskPollInterval
		}
		previousTotal = use.Total()

		select {
		case limits <- m.diskLimit(use):
		default: // An earlier limit is still waiting to be sent.
		}
	}
}

// sendDiskLimits sends each limit that differs enough from the last that the guest has accepted. A failed call needs
// no retry, because the next measurement will differ too.
func (m *machine) sendDiskLimits(ctx context.Context, accepted guestapi.DiskLimit, limits <-chan guestapi.DiskLimit) {
	for limit := range limits {
		if !isSignificantChange(accepted, limit) {
			continue
		}
		callCtx, cancel := context.WithTimeout(ctx, sendLimitTimeout)
		err := m.agent.LimitDisks(callCtx, limit)
		cancel()
		if err == nil {
			accepted = limit
		}
	}
}

// isSignificantChange keeps an idle guest from being woken by every small change in the host's free space.
func isSignificantChange(from, to guestapi.DiskLimit) bool {
	distance := func(a, b int64) int64 { return max(a-b, b-a) }
	change := distance(from.Available, to.Available) + distance(from.Layer, to.Layer) + distance(from.Spool, to.Spool)
	return change > max(from.Available/16, 256<<10)
}
