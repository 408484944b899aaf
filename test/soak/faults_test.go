//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/test/harness"
)

// between returns a random duration in [least, most).
func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

// sleep waits for span, and returns false if ctx is done.
func sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// injectFaults injects a fault every few seconds until ctx is done. Faults can overlap. The server is not killed after
// stopKillingServer.
func (s *soak) injectFaults(ctx context.Context, random *rand.Rand, stopKillingServer time.Time) {
	outages := rand.New(rand.NewPCG(random.Uint64(), 0))
	over := make(chan struct{})
	go func() {
		defer close(over)
		for i := 0; sleep(ctx, between(outages, 20*time.Second, time.Minute)); i++ {
			undo := []func() func(){s.fillDisk, s.failStore}[i%2]()
			sleep(ctx, between(outages, 3*time.Second, 10*time.Second))
			undo()
		}
	}()
	for sleep(ctx, between(random, time.Second, 6*time.Second)) {
		switch n := random.IntN(10); {
		case n < 2 && time.Now().Before(stopKillingServer):
			s.killServer(random)
		case n < 6:
			s.kill(random, "paddock-runner", "runner")
		default:
			s.kill(random, "gvisor_sentry", "sandbox")
		}
	}
	<-over
}

func (s *soak) killServer(random *rand.Rand) {
	assert.NoError(s.t, s.server.Signal(syscall.SIGKILL))
	s.counts.add("fault: server killed")
	if random.IntN(3) == 0 {
		s.kill(random, "paddock-runner", "runner")
	}
	time.Sleep(between(random, 0, 2*time.Second))
	// It may have to wait for room on the disk.
	assert.NoError(s.t, harness.Await("the server to start", func() bool { return s.server.Start() == nil }))
}

// kill kills a random process of this home that has the given name: a runner, or a sandbox's gVisor kernel.
func (s *soak) kill(random *rand.Rand, program, what string) {
	victims := slices.DeleteFunc(harness.Processes(s.server.Home+"/runners/"), func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline"))
		return harness.Status(pid, "Name") != program || len(line) == 0
	})
	if len(victims) > 0 && syscall.Kill(victims[random.IntN(len(victims))], syscall.SIGKILL) == nil {
		s.counts.add("fault: " + what + " killed")
	}
}

const (
	diskFull   = "fault: disk full"
	diskMended = "fault: disk mended"
)

// diskFaults counts each time that the disk was filled or freed, so the count is odd while the disk is full.
func (s *soak) diskFaults() int { return s.counts.of(diskFull) + s.counts.of(diskMended) }

// diskHadRoomSince reports whether the disk has had free space ever since diskFaults returned the given count.
func (s *soak) diskHadRoomSince(faults int) bool { return faults%2 == 0 && faults == s.diskFaults() }

// fillDisk uses up the disk that holds the database, the store and the sandboxes, and keeps taking any space that is
// freed until undo is called.
func (s *soak) fillDisk() (undo func()) {
	s.counts.add(diskFull)
	fd, err := unix.Open(s.server.Home, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	assert.NoError(s.t, err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for more := true; more; more = sleep(ctx, 100*time.Millisecond) {
			_ = unix.Fallocate(fd, 0, 0, 64<<30) // The call fails, but the file keeps the blocks that it got.
		}
	}()
	return func() {
		stop()
		<-done
		assert.NoError(s.t, unix.Close(fd))
		s.counts.add(diskMended)
	}
}

// failStore makes the store's directory empty and read-only, as if its disk had gone offline.
func (s *soak) failStore() (undo func()) {
	s.counts.add("fault: store away")
	store := filepath.Join(s.server.Home, "store")
	assert.NoError(s.t, unix.Mount("none", store, "tmpfs", unix.MS_RDONLY, ""))
	return func() { assert.NoError(s.t, unix.Unmount(store, unix.MNT_DETACH)) }
}
