//go:build soak

// Package soak runs many clients against one server while its processes are killed, its disk fills up and its store
// fails. Each client checks the server against a model of what it was promised. Run it as root with `make soak`.
package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
	"github.com/paddock-run/paddock/test/workloads"
)

var (
	duration = flag.Duration("duration", 30*time.Minute, "how long the clients work")
	clients  = flag.Int("clients", 50, "how many work at once")
	seed     = flag.Uint64("seed", uint64(time.Now().Unix()), "chooses the work and the faults, though not their timing")
)

// witnessHost is a mock server that counts the sandboxes' calls. No rewind or recovery can undo a call.
const witnessHost = "witness.mock.test"

type soak struct {
	t      *testing.T
	server *harness.Server
	api    *paddock.Client
	// witnessed counts the runs of each piece of work. counts counts each kind of outcome.
	witnessed, counts tally
	// diskAtStart is workingDisk before any client has worked.
	diskAtStart float64
}

type tally struct {
	mu sync.Mutex
	n  map[string]int
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.n == nil {
		t.n = map[string]int{}
	}
	t.n[name]++
}

func (t *tally) of(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.n[name]
}

func setUp(t *testing.T) *soak {
	t.Helper()
	require.Zero(t, os.Geteuid(), "it mounts a disk of its own, which needs root")
	// Snapshots are taken and pruned within minutes, so that the store's size has time to level off. A step is kept as
	// long as that allows, because faults can delay a client's use of the step by minutes.
	retention := max(*duration/6, 2*time.Minute).Truncate(time.Second)
	server, err := harness.New(
		fmt.Sprintf("PADDOCK_SNAPSHOT_SCHEDULE=20s:1m,%[1]v:%[1]v", retention),
		"PADDOCK_CHECKPOINT_EVERY=1m",
		"PADDOCK_STORAGE_GRACE=20s",
	)
	require.NoError(t, err)

	disk := filepath.Join(server.Dir, "disk")
	// The disk holds two templates of over 1 GB each, and the server's reserve.
	size := fmt.Sprint(4096+128**clients, "m")
	require.NoError(t, os.Mkdir(server.Home, 0o700))
	for _, argv := range [][]string{
		{"mkfs.ext4", "-qm0", disk, size},
		{"mount", "-o", "loop", disk, server.Home},
		{"chmod", "700", server.Home},
	} {
		result := harness.Run(exec.CommandContext(t.Context(), argv[0], argv[1:]...))
		require.Zero(t, result.Status, result.Stderr)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the home is kept, with its server running, in", server.Home)
			return
		}
		require.Zero(t, server.CLI("shutdown", "--force").Status)
		require.NoError(t, unix.Unmount(server.Home, unix.MNT_DETACH))
		require.NoError(t, os.RemoveAll(server.Dir))
	})

	world, err := mock.Start()
	require.NoError(t, err)
	t.Cleanup(func() { world.Close() })
	s := &soak{t: t, server: server}
	world.Mux.HandleFunc(witnessHost+"/{work}", func(_ http.ResponseWriter, r *http.Request) {
		s.witnessed.add(r.PathValue("work"))
	})
	require.NoError(t, server.Reach(world))
	require.NoError(t, server.Start())
	s.api, err = paddock.NewClient(paddock.Options{
		Home:       server.Home,
		HTTPClient: &http.Client{Transport: fixedKeyTransport{}},
	})
	require.NoError(t, err)
	require.NoError(t, workloads.BuildTemplate(t.Context(), s.api, databases, "--accounts=1000"))
	_, err = s.api.CollectStorage(t.Context())
	require.NoError(t, err)
	s.diskAtStart = s.workingDisk()
	return s
}

func TestSoak(t *testing.T) {
	s := setUp(t)
	t.Log("the seed is", *seed)
	working, stop := context.WithTimeout(t.Context(), *duration)
	defer stop()
	var all sync.WaitGroup
	users := make([]*client, *clients)
	for i := range users {
		users[i] = &client{soak: s, name: fmt.Sprint("c", i), random: rand.New(rand.NewPCG(*seed, uint64(i)))}
		users[i].hasDatabases = i%5 != 4
		all.Go(func() { users[i].work(working) })
	}
	// The server is not killed during the last part of the run, because a restart would hide a leak.
	stopKillingServer := time.Now().Add(*duration * 6 / 10)
	all.Go(func() { s.injectFaults(working, rand.New(rand.NewPCG(*seed, 1<<32)), stopKillingServer) })
	all.Go(func() { s.collectGarbage(working) })
	levels := s.sampleGauges(working, stopKillingServer)
	all.Wait()

	var boxes []string
	for _, c := range users {
		all.Go(c.finish)
		boxes = append(boxes, c.box.ID)
	}
	all.Wait()
	s.checkLevels(levels)
	s.checkRecords(boxes)
	s.checkNothingIsLeft(boxes)
	s.checkTheDiskEmpties(users)
	for _, name := range slices.Sorted(maps.Keys(s.counts.n)) {
		t.Logf("%7d %s", s.counts.n[name], name)
	}
	for work, times := range s.witnessed.n {
		assert.Equal(t, 1, times, "the times that %s ran", work)
	}
	for _, op := range operations {
		assert.Positive(t, s.counts.of("done: "+op.name), "no %s was done", op.name)
	}
	for _, outcome := range []string{stepsChecked, stepsUndone, stepsRewound} {
		assert.Positive(t, s.counts.of(outcome), outcome)
	}
}

func (s *soak) checkRecords(boxes []string) {
	t := s.t
	ctx := s.t.Context()
	listed, err := s.api.List(ctx, paddock.ListFilter{})
	require.NoError(t, err)
	var ids []string
	for _, box := range listed {
		ids = append(ids, box.ID)
	}
	assert.ElementsMatch(t, boxes, ids, "each create and fork made one sandbox, and each delete held")

	verdict, err := s.api.VerifyAudit(ctx, "", paddock.VerifyRequest{})
	require.NoError(t, err)
	assert.True(t, verdict.Verified, verdict.Error)
	t.Log("the audit log verifies, with", verdict.Events, "events")

	requests, err := s.api.ListAudit(ctx, paddock.AuditFilter{Types: []string{"net.request"}})
	require.NoError(t, err)
	recorded := map[string]bool{}
	for _, e := range requests {
		recorded[e.Target[strings.LastIndexByte(e.Target, '/')+1:]] = true
	}
	for work := range s.witnessed.n {
		assert.True(t, recorded[work], "the request of %s is not on record", work)
	}

	report, err := s.api.CheckStorage(ctx, false)
	require.NoError(t, err)
	assert.Empty(t, report.Problems)
	assert.NotContains(t, s.server.Log(), "panic")
}

// maxSpares is how many runners may be waiting for a checkpoint. The server does not list them among its pools.
const maxSpares = 4

func (s *soak) checkNothingIsLeft(boxes []string) {
	for _, id := range boxes {
		require.NoError(s.t, s.api.Sandbox(id).Delete(s.t.Context()))
	}
	starts, err := s.api.ListAudit(s.t.Context(), paddock.AuditFilter{Types: []string{"sandbox.start"}})
	require.NoError(s.t, err)
	used := map[any]bool{}
	for _, start := range starts {
		used[start.Details["runner"]] = true
	}
	hasBeenUsed := func(dir string) bool { return used[filepath.Base(dir)] }

	var left []string
	err = harness.Await("the server to tidy up", func() bool {
		info, err := s.api.Server(s.t.Context())
		require.NoError(s.t, err)
		warm := 0
		for _, pool := range info.Pools {
			warm += pool.Ready
		}
		left, _ = filepath.Glob(filepath.Join(s.server.Home, "captures", "*"))
		runners := s.server.Runners()
		if len(runners) > warm+maxSpares || slices.ContainsFunc(runners, hasBeenUsed) {
			left = append(left, runners...)
		}
		time.Sleep(time.Second)
		return len(left) == 0
	})
	assert.NoError(s.t, err, left)
}
