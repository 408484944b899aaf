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
	// idleDelay is long enough for the automatic snapshot that follows a sandbox's last command to finish.
	idleDelay = 75 * time.Second
	// idleSpan is long enough to include all periodic work: the server's polls of each sandbox, and the garbage
	// collections that the Go runtime forces.
	idleSpan = 2 * time.Minute
)

// idle measures the memory and CPU use of 300 sandboxes that have each run a command, against 30 bare shells.
func (b *bench) idle(ctx context.Context, s *harness.Server) (err error) {
	const bare = 30
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	_, err = shells.restore(ctx, bare)
	defer func() { err = errors.Join(err, shells.stop(ctx)) }()
	boxes := make(fleet, 300)
	if err := errors.Join(err, boxes.create(ctx, s)); err != nil {
		return err
	}

	time.Sleep(idleDelay)
	ours := s.RunnerProcesses()
	server := []int{s.PID()}
	theirs := harness.Processes(shells.dir)
	before := []time.Duration{cpuTime(ours), cpuTime(server), cpuTime(theirs)}
	time.Sleep(idleSpan)

	percent := func(i int, pids []int) float64 { return 100 * float64(cpuTime(pids)-before[i]) / float64(idleSpan) }
	sandboxes := percent(0, ours)
	serverCPU := percent(1, server)
	baseline := percent(2, theirs) * float64(len(boxes)) / bare
	memory := pss(ours) / 1e6 / float64(len(boxes))
	bareMemory := pss(theirs) / 1e6 / bare
	if running := len(s.Runners()); running != len(boxes) {
		return fmt.Errorf("only %d sandboxes were still running", running)
	}

	b.row(
		"each of 300 idle sandboxes, with its runner: PSS",
		fmt.Sprintf("%.1f MB", memory),
		"each of 30 bare shells",
		fmt.Sprintf("%.1f MB", bareMemory),
		fmt.Sprintf("%.2fx", memory/bareMemory),
		verdict(memory <= 25, "at most 25 MB"),
	)
	b.row(
		"  all 300 and the server, of one CPU",
		fmt.Sprintf("%.1f%% + %.1f%%", sandboxes, serverCPU),
		"10 times those",
		fmt.Sprintf("%.1f%%", baseline),
		fmt.Sprintf("%.2fx", (sandboxes+serverCPU)/baseline),
		verdict(sandboxes+serverCPU < 5, "under 5%"),
	)
	return nil
}

// processesOf lists the processes of the runners under dir, including their guests.
func processesOf(dir string) []int { return harness.Processes("paddock-runner\x00" + dir) }

// pss returns the total proportional set size of the processes in bytes, which counts a share of each shared page.
func pss(pids []int) (memory float64) {
	for _, pid := range pids {
		var kilobytes float64
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		if _, err := fmt.Sscan(rest, &kilobytes); err == nil {
			memory += kilobytes * 1024
		}
	}
	return memory
}

// cpuTime returns the total CPU time of the processes. It reads their CPU clocks, because /proc counts in ticks and an
// idle process never uses a whole tick.
func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		var spent unix.Timespec
		clock := ^int32(pid)<<3 | 2 // the ID that clock_getcpuclockid(3) returns
		if unix.ClockGettime(clock, &spent) == nil {
			total += time.Duration(spent.Nano())
		}
	}
	return total
}
