package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestSandboxesOutliveTheServer(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	var boxes []*paddock.Sandbox
	var sleepers []*paddock.Command
	for i := range 3 {
		box := createOn(t, s.Client, paddock.CreateRequest{Name: fmt.Sprint("box", i)})
		write(t, box.Files, "mine", box.ID)
		boxes = append(boxes, box)
		sleepers = append(sleepers, start(t, box, paddock.CommandRequest{Argv: []string{"sleep", "600"}, Background: true}))
	}
	// The counter keeps running while the server is down. The test checks both of its output streams.
	const counter = `import itertools, os, sys, time
for n in itertools.count():
    print(n, flush=True); print(-n, file=sys.stderr, flush=True); time.sleep(0.001)
    if os.path.exists("stop"): sys.exit(9)`
	var stdout, stderr syncBuffer
	cli := s.Command("exec", "box0", "--", "python3", "-c", counter)
	cli.Stdout = &stdout
	cli.Stderr = &stderr
	require.NoError(t, cli.Start())

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		seen := len(stdout.String())
		await(t, "more output", func() bool { return len(stdout.String()) > seen+500 })
		require.NoError(t, s.Signal(signal))
		time.Sleep(200 * time.Millisecond)
		require.NoError(t, s.Start())
	}
	sh(t, boxes[0], "touch stop")
	require.EqualError(t, cli.Wait(), "exit status 9")
	out := strings.Fields(stdout.String())
	errs := strings.Fields(stderr.String())
	require.Len(t, errs, len(out))
	for n := range out {
		require.Equal(t, []string{strconv.Itoa(n), strconv.Itoa(-n)}, []string{out[n], errs[n]})
	}
	commands, err := boxes[0].ListCommands(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, len(stdout.String()), commands[1].StdoutBytes, "the end was not lost")

	require.Len(t, idsOf(t, s.Client, paddock.ListFilter{State: "running"}), 3)
	for i, box := range boxes {
		require.Equal(t, fmt.Sprint(box.ID, " ", sleepers[i].PID), sh(t, box, "echo $(cat mine) $(pgrep -x sleep)"))
	}
}

func TestALifetimeExpiresWhileTheServerIsDown(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	created := createOn(t, s.Client, paddock.CreateRequest{OnExpire: "delete"})
	box, err := created.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Second)})
	require.NoError(t, err)
	require.NoError(t, s.Signal(syscall.SIGKILL))
	time.Sleep(time.Until(*box.ExpiresAt))
	require.NoError(t, s.Start())
	await(t, "the sandbox to go", func() bool { return len(s.Runners()) == 0 })
	require.Empty(t, idsOf(t, s.Client, paddock.ListFilter{}))
}

// createRunDelete creates a sandbox, checks that a command ran exactly once, and deletes the sandbox.
func createRunDelete(ctx context.Context, client *paddock.Client) error {
	box, err := client.Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return err
	}
	result, err := box.Run(ctx, paddock.CommandRequest{Script: "echo $HOSTNAME >>f; echo $(<f)"})
	if err == nil && result.Stdout != box.ID+"\n" {
		err = fmt.Errorf("%s printed %q", box.ID, result.Stdout)
	}
	return errors.Join(err, box.Delete(ctx))
}

func TestKillsAtRandomMomentsLoseAndLeakNothing(t *testing.T) {
	s := newServer(t)
	watch := watchRunners(t, s)
	// A client does not retry for long if the server has never answered.
	require.NoError(t, createRunDelete(t.Context(), s.Client))
	var stop atomic.Bool
	var cycles atomic.Int32
	var workers sync.WaitGroup
	for range 3 {
		workers.Go(func() {
			for !stop.Load() && assert.NoError(t, createRunDelete(t.Context(), s.Client)) {
				cycles.Add(1)
			}
		})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
		require.NoError(t, s.Signal(syscall.SIGKILL))
		require.NoError(t, s.Start())
	}
	stop.Store(true)
	workers.Wait()
	require.GreaterOrEqual(t, cycles.Load(), int32(3))
	require.Empty(t, idsOf(t, s.Client, paddock.ListFilter{}), "no retry made a second sandbox")

	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.Zero(t, s.CLI("shutdown").Status)
	require.Empty(t, harness.Processes(s.Home))
	require.Empty(t, watch.cgroups())
}

// runnerWatch records every runner that a server's home has had.
type runnerWatch struct{ seen sync.Map }

func watchRunners(t *testing.T, s *harness.Server) *runnerWatch {
	t.Helper()
	w := &runnerWatch{}
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			for _, dir := range s.Runners() {
				w.seen.Store("paddock-"+filepath.Base(dir), true)
			}
		}
	}()
	return w
}

func (w *runnerWatch) cgroups() (found []string) {
	dirs := []string{"/sys/fs/cgroup/paddock"}
	for _, dir := range cgroup.Current().Dirs {
		dirs = append(dirs, dir, filepath.Dir(dir))
	}
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if _, ours := w.seen.Load(entry.Name()); ours {
				found = append(found, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return found
}

type footprint struct {
	Runners, Cgroups, Descriptors, Children int
	Mounts, Files                           []string
}

func footprintOf(t *testing.T, s *harness.Server, w *runnerWatch) (f footprint) {
	t.Helper()
	f.Runners = len(harness.Processes("paddock-runner\x00" + s.Home))
	f.Cgroups = len(w.cgroups())
	proc := fmt.Sprint("/proc/", s.PID())
	fds, _ := filepath.Glob(proc + "/fd/*")
	for _, fd := range fds {
		// The connections of SQLite and of the client are pooled, so their number varies.
		target, _ := os.Readlink(fd)
		if !strings.Contains(target, "paddock.db") &&
			!strings.Contains(readLocal(t, proc+"/net/tcp"), " "+strings.Trim(target, "socket:[]")+" ") {
			f.Descriptors++
		}
	}
	lists, _ := filepath.Glob(proc + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		f.Children += len(strings.Fields(string(children)))
	}
	for line := range strings.Lines(readLocal(t, proc+"/mountinfo")) {
		if strings.Contains(line, "paddock") || strings.Contains(line, "runsc") {
			f.Mounts = append(f.Mounts, line)
		}
	}
	_ = filepath.WalkDir(s.Dir, func(name string, _ fs.DirEntry, _ error) error {
		f.Files = append(f.Files, name)
		return nil
	})
	for _, dir := range []string{"/tmp", "/run", "/var/run"} {
		strays, _ := filepath.Glob(dir + "/runsc*")
		f.Files = append(f.Files, strays...)
	}
	return f
}

func TestCreateAndDeleteCyclesLeakNothing(t *testing.T) {
	// A step's snapshot would rightly stay in the store for the grace period.
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_STEP_SNAPSHOTS=false")
	watch := watchRunners(t, s)
	require.NoError(t, createRunDelete(t.Context(), s.Client))
	before := footprintOf(t, s, watch)

	box := createOn(t, s.Client, paddock.CreateRequest{})
	await(t, "the runner to be seen", func() bool {
		return box.Enforcement.Memory == "polling" || len(watch.cgroups()) > 0
	})
	during := footprintOf(t, s, watch)
	require.True(t, during.Runners > 0 && during.Descriptors > before.Descriptors && len(during.Files) > len(before.Files),
		"the measure sees a sandbox: %+v", during)
	require.NoError(t, box.Delete(t.Context()))

	var workers sync.WaitGroup
	for range 3 {
		workers.Go(func() {
			for range 100 {
				if !assert.NoError(t, createRunDelete(t.Context(), s.Client)) {
					return
				}
			}
		})
	}
	workers.Wait()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		after := footprintOf(t, s, watch)
		assert.LessOrEqual(c, after.Descriptors, before.Descriptors)
		assert.Equal(c, footprint{Descriptors: after.Descriptors, Mounts: before.Mounts, Files: before.Files}, after)
	}, 20*time.Second, 100*time.Millisecond)
	sockets, _ := filepath.Glob(fmt.Sprint("/proc/", s.PID(), "/fd/*"))
	require.Less(t, len(sockets), 40, "nor are the pooled descriptors growing")
}
