package runner

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	// busyDiskPoll is the time between two measurements of disks that grow and could reach the host's reserve.
	busyDiskPoll = 50 * time.Millisecond
	// limitTimeout bounds the call that tells a guest its limit.
	limitTimeout = 30 * time.Second
)

// guardDisks keeps a microVM out of the host's reserve until the guest ends. It returns once the guest has its first
// limit, which replaces any that a checkpoint brought along. The limit only gives writers a timely ENOSPC:
// the driver suspends a guest that ignores it.
func (m *machine) guardDisks(ctx context.Context) error {
	guard, needed := m.guest.(driver.DiskGuard)
	if !needed {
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
	// Two goroutines, because a guest that does not answer must not hold up the guard.
	limits := make(chan guestapi.DiskLimit, 1)
	ctx = context.WithoutCancel(ctx)
	go m.pollDisks(ctx, guard, limits)
	go m.sendDiskLimits(ctx, limit, limits)
	return nil
}

// diskLimit is the same for all measurements at which the host has room for the guest's whole disks.
func (m *machine) diskLimit(use driver.DiskUsage) guestapi.DiskLimit {
	if plenty := 2 * (m.shape.Disk + guestapi.SpoolSize); use.Host.AboveReserve() >= plenty {
		return guestapi.DiskLimit{Available: plenty}
	}
	return guestapi.DiskLimit{Available: max(use.Host.AboveReserve(), 0), Layer: use.Layer, Spool: use.OutputLog}
}

func (m *machine) pollDisks(ctx context.Context, guard driver.DiskGuard, limits chan<- guestapi.DiskLimit) {
	defer close(limits)
	var previous int64
	var failing bool
	for wait := busyDiskPoll; ; {
		select {
		case <-time.After(wait):
		case <-m.stopped:
			return
		}
		wait = pulse
		use, err := guard.GuardDisks(ctx)
		if err != nil && !failing {
			slog.Warn("cannot guard the host's disk", "error", err)
		}
		failing = err != nil
		if failing {
			continue
		}
		if use.Total() > previous && use.Host.AboveReserve() < m.shape.Disk {
			wait = busyDiskPoll
		}
		previous = use.Total()
		select {
		case limits <- m.diskLimit(use):
		default: // the guest has yet to take an earlier one
		}
	}
}

func (m *machine) sendDiskLimits(ctx context.Context, sent guestapi.DiskLimit, limits <-chan guestapi.DiskLimit) {
	for limit := range limits {
		if !differsEnough(sent, limit) {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, limitTimeout)
		err := m.agent.LimitDisks(limited, limit)
		cancel()
		if err == nil { // else the next measurement differs too, and is sent
			sent = limit
		}
	}
}

// differsEnough keeps an idle guest from being woken by every small change on the host.
func differsEnough(sent, next guestapi.DiskLimit) bool {
	distance := func(a, b int64) int64 { return max(a-b, b-a) }
	change := distance(sent.Available, next.Available) + distance(sent.Layer, next.Layer) + distance(sent.Spool, next.Spool)
	return change > max(sent.Available/16, 256<<10)
}
