package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/test/harness"
)

const (
	// idleFirst outlasts the snapshot that follows a sandbox's last command.
	idleFirst = 75 * time.Second
	// idleSpan takes in all that comes round: the server's looks at a sandbox, and the garbage collections that Go forces.
	idleSpan = 2 * time.Minute
)

// idle measures 300 sandboxes that have each run a command, and beside them 30 bare shells.
func (b *bench) idle(ctx context.Context, s *harness.Server) (err error) {
	const bare = 30
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	_, err = shells.restore(ctx, bare)
	defer func() { err = errors.Join(err, shells.stop(ctx)) }()
	boxes := make(crowd, 300)
	if err := errors.Join(err, boxes.create(ctx, s)); err != nil {
		return err
	}
	time.Sleep(idleFirst)
	ours := processesOf(s.Home)
	server := []int{s.PID()}
	theirs := harness.Processes(shells.dir)
	before := []time.Duration{cpuTime(ours), cpuTime(server), cpuTime(theirs)}
	time.Sleep(idleSpan)
	percent := func(i int, pids []int) float64 { return 100 * float64(cpuTime(pids)-before[i]) / float64(idleSpan) }
	sandboxes := percent(0, ours)
	control := percent(1, server)
	baseline := percent(2, theirs) * float64(len(boxes)) / bare
	held := pss(ours) / 1e6 / float64(len(boxes))
	least := pss(theirs) / 1e6 / bare
	if running := len(s.Runners()); running != len(boxes) {
		return fmt.Errorf("only %d sandboxes were still running", running)
	}
	b.row(
		"each of 300 idle sandboxes, with its runner: PSS",
		fmt.Sprintf("%.1f MB", held),
		"each of 30 bare shells",
		fmt.Sprintf("%.1f MB", least),
		fmt.Sprintf("%.2fx", held/least),
		verdict(held <= 25, "at most 25 MB"),
	)
	b.row(
		"  all 300 and the server, of one CPU",
		fmt.Sprintf("%.1f%% + %.1f%%", sandboxes, control),
		"10 times those",
		fmt.Sprintf("%.1f%%", baseline),
		fmt.Sprintf("%.2fx", (sandboxes+control)/baseline),
		verdict(sandboxes+control < 5, "under 5%"),
	)
	return nil
}

// processesOf lists the runners in a folder, and their guests.
func processesOf(dir string) []int { return harness.Processes("paddock-runner\x00" + dir) }

// pss is the bytes of memory that some processes hold, with their share of what is shared.
func pss(pids []int) (held float64) {
	for _, pid := range pids {
		var kilobytes float64
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		if _, err := fmt.Sscan(rest, &kilobytes); err == nil {
			held += kilobytes * 1024
		}
	}
	return held
}

// cpuTime reads the processes' own clocks, since /proc counts in ticks that an idle process never fills.
func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		var spent unix.Timespec
		if unix.ClockGettime(^int32(pid)<<3|2, &spent) == nil { // as clock_getcpuclockid(3) names it
			total += time.Duration(spent.Nano())
		}
	}
	return total
}
