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

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func rest(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// wreak does a harm every few seconds. They overlap, and the server is not killed after spared.
func (s *soak) wreak(ctx context.Context, random *rand.Rand, spared time.Time) {
	outages := rand.New(rand.NewPCG(random.Uint64(), 0))
	over := make(chan struct{})
	go func() {
		defer close(over)
		for i := 0; rest(ctx, between(outages, 20*time.Second, time.Minute)); i++ {
			mend := []func() func(){s.fillDisk, s.failStore}[i%2]()
			rest(ctx, between(outages, 3*time.Second, 10*time.Second))
			mend()
		}
	}()
	for rest(ctx, between(random, time.Second, 6*time.Second)) {
		switch n := random.IntN(10); {
		case n < 2 && time.Now().Before(spared):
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

// kill ends one of this home's runners, or one of their kernels.
func (s *soak) kill(random *rand.Rand, program, what string) {
	victims := slices.DeleteFunc(harness.Processes(s.server.Home+"/runners/"), func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline"))
		return harness.Status(pid, "Name") != program || len(line) == 0
	})
	if len(victims) > 0 && syscall.Kill(victims[random.IntN(len(victims))], syscall.SIGKILL) == nil {
		s.counts.add("fault: " + what + " killed")
	}
}

const diskFull, diskMended = "fault: disk full", "fault: disk mended"

// diskFaults counts each filling and each mending of the disk, so it is odd while the disk is full.
func (s *soak) diskFaults() int { return s.counts.of(diskFull) + s.counts.of(diskMended) }

// diskHadRoomSince reports whether the disk has not been full at any time since diskFaults returned a count.
func (s *soak) diskHadRoomSince(faults int) bool { return faults%2 == 0 && faults == s.diskFaults() }

// fillDisk takes all the room under the database, the store and the sandboxes, and whatever is freed meanwhile.
func (s *soak) fillDisk() (mend func()) {
	s.counts.add(diskFull)
	fd, err := unix.Open(s.server.Home, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	assert.NoError(s.t, err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for more := true; more; more = rest(ctx, 100*time.Millisecond) {
			_ = unix.Fallocate(fd, 0, 0, 64<<30) // it keeps what it got before it failed
		}
	}()
	return func() {
		stop()
		<-done
		assert.NoError(s.t, unix.Close(fd))
		s.counts.add(diskMended)
	}
}

// failStore leaves the store's folder empty and unwritable, as when its disk has dropped out.
func (s *soak) failStore() (mend func()) {
	s.counts.add("fault: store away")
	store := filepath.Join(s.server.Home, "store")
	assert.NoError(s.t, unix.Mount("none", store, "tmpfs", unix.MS_RDONLY, ""))
	return func() { assert.NoError(s.t, unix.Unmount(store, unix.MNT_DETACH)) }
}
