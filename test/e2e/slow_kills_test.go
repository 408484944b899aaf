//go:build slow

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// repeatCount returns a quarter of full with -short, which keeps CI within its time limit on a slow machine.
func repeatCount(full int) int {
	if testing.Short() {
		return full / 4
	}
	return full
}

// crashTest tracks a sandbox whose memory and files both hold an increasing number, and which values of that number the
// server has acknowledged as saved.
type crashTest struct {
	t           *testing.T
	s           *harness.Server
	box         *paddock.Sandbox
	fingerprint string
	// now is the sandbox's current number. saved is its number at the last acknowledged snapshot or pause.
	now, saved int
	// snapshots maps the ID of each acknowledged snapshot to the number in its files, and its counter's answer.
	snapshots map[string]string
	// recoveredAt is the time of the last recovery that the test has seen.
	recoveredAt time.Time
}

const counterSize = 8 << 20

// The content depends on the number, so each step leaves unused chunks for garbage collection.
const writeContent = `python3 -c "import random; open('data', 'wb').write(random.Random(%d).randbytes(3000000))"; ` +
	`echo %[1]d >f`

const checkContent = `python3 -c "import random; n = int(open('f').read()); ` +
	`assert open('data', 'rb').read() == random.Random(n).randbytes(3000000); print(n)"`

func (c *crashTest) advance() {
	c.now++
	sh(c.t, c.box, fmt.Sprintf(writeContent, c.now))
	require.Equal(c.t, fmt.Sprint(c.now, c.fingerprint), addToCounter(c.t, c.box, 1))
}

// saveSnapshot notes what an acknowledged snapshot must hold.
func (c *crashTest) saveSnapshot(id string) {
	c.snapshots[id] = fmt.Sprint(c.now, " ", c.now, c.fingerprint)
	c.saved = c.now
}

// An operation is a call that may be interrupted by a crash. It returns a function to run after the crash.
type operation func(context.Context) (func(), error)

func (c *crashTest) snapshot(ctx context.Context) (func(), error) {
	snap, err := c.box.Snapshot(ctx, paddock.SnapshotRequest{})
	return func() { c.saveSnapshot(snap.ID) }, err
}

func (c *crashTest) pause(ctx context.Context) (func(), error) {
	_, err := c.box.Pause(ctx)
	if err == nil {
		c.saved = c.now
		_, err = c.box.Resume(ctx, paddock.ResumeRequest{})
	}
	return func() {}, err
}

func (c *crashTest) fork(ctx context.Context) (func(), error) {
	children, err := c.box.Fork(ctx, paddock.ForkRequest{Count: 2})
	return func() {
		for _, child := range children {
			c.awaitRunning(child)
			require.Equal(c.t, strconv.Itoa(c.now), sh(c.t, child, checkContent))
			// Otherwise the child's runner was killed, and it reported the loss.
			if info(c.t, child).Recovery == nil {
				require.Equal(c.t, fmt.Sprint(c.now, c.fingerprint), addToCounter(c.t, child, 0))
			}
			require.NoError(c.t, child.Delete(ctx))
		}
	}, err
}

func (c *crashTest) collect(ctx context.Context) (func(), error) {
	_, err := c.s.Client.CollectStorage(ctx)
	return func() {}, err
}

// makePartlyUsedPacks leaves packs in which only some chunks are still needed.
func (c *crashTest) makePartlyUsedPacks() {
	var made []string
	for range 3 {
		c.advance()
		made = append(made, snapshot(c.t, c.box, paddock.SnapshotRequest{}).ID)
	}
	c.saveSnapshot(made[2])
	cli(c.t, c.s, "", "snapshot", "rm", made[0], made[1])
}

// awaitRunning retries until a command works, because the server may not have noticed a dead runner yet.
func (c *crashTest) awaitRunning(box *paddock.Sandbox) {
	await(c.t, "the sandbox to run", func() bool {
		_, _ = box.Resume(c.t.Context(), paddock.ResumeRequest{})
		return errOf(box.Run(c.t.Context(), paddock.CommandRequest{Argv: []string{"true"}})) == nil
	})
}

func (c *crashTest) killRunner(random *rand.Rand) bool {
	var runners []int
	for _, pid := range harness.Processes("paddock-runner\x00" + c.s.Home) {
		if harness.Status(pid, "Name") == "paddock-runner" {
			runners = append(runners, pid)
		}
	}
	return len(runners) > 0 && syscall.Kill(runners[random.IntN(len(runners))], syscall.SIGKILL) == nil
}

// verify checks that the sandbox is consistent, and has lost nothing that was acknowledged.
func (c *crashTest) verify(runnerKilled bool) {
	c.awaitRunning(c.box)
	files, err := strconv.Atoi(sh(c.t, c.box, checkContent))
	require.NoError(c.t, err)
	record := info(c.t, c.box)
	recovered := record.Recovery != nil && !record.Recovery.At.Equal(c.recoveredAt)
	require.True(c.t, runnerKilled || !recovered, "the death of a server costs nothing")
	if files != c.now {
		require.True(c.t, recovered, "it was told")
		require.GreaterOrEqual(c.t, files, c.saved)
	}
	if recovered {
		c.recoveredAt = record.Recovery.At
	}
	if recovered && !record.Recovery.Memory {
		// The newest snapshot was a step's or a fork's, which has only the files.
		sh(c.t, c.box, "rm /tmp/ask /tmp/answer")
		c.fingerprint = startCounter(c.t, c.box, counterSize)
		addToCounter(c.t, c.box, files)
	}
	require.Equal(c.t, fmt.Sprint(files, c.fingerprint), addToCounter(c.t, c.box, 0),
		"its memory and its files are of one moment")
	c.now = files
	require.Equal(c.t, []string{c.box.ID}, idsOf(c.t, c.s.Client, paddock.ListFilter{}), "a fork that failed left nothing")
}

func TestSlowKillsLoseNothingAcknowledged(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off", "PADDOCK_STORAGE_GRACE=0")
	c := &crashTest{t: t, s: s, box: createOn(t, s.Client, paddock.CreateRequest{}), snapshots: map[string]string{}}
	c.fingerprint = startCounter(t, c.box, counterSize)
	c.makePartlyUsedPacks()
	random := rand.New(rand.NewPCG(3, 4))
	names := []string{"snapshot", "fork", "pause", "collect"}
	for i, op := range []operation{c.snapshot, c.fork, c.pause, c.collect} {
		// Only a kill that arrives during the operation counts. The first attempt is not killed, and measures how long the
		// operation takes.
		for span, hits := time.Duration(0), 0; hits < repeatCount(25); {
			c.advance()
			if names[i] == "collect" {
				c.makePartlyUsedPacks()
			}
			var then func()
			done := make(chan error, 1)
			began := time.Now()
			go func() {
				var err error
				then, err = op(t.Context())
				done <- err
			}()
			var moment <-chan time.Time
			if span > 0 {
				moment = time.After(time.Duration(random.Int64N(int64(span))))
			}
			var err error
			runnerKilled := false
			select {
			case err = <-done:
				span = time.Since(began)
			case <-moment:
				// Runners take no part in garbage collection.
				runnerKilled = hits%2 == 1 && names[i] != "collect" && c.killRunner(random)
				if !runnerKilled {
					require.NoError(t, s.Signal(syscall.SIGKILL))
					require.NoError(t, s.Start())
				}
				hits++
				err = <-done
			}
			require.True(t, err == nil || runnerKilled, "%s, after the server came back: %v", names[i], err)
			if err == nil {
				then()
			}
			c.verify(runnerKilled)
		}
		requireStorageIntact(t, s.Client)
	}
	for id, want := range c.snapshots {
		box := createOn(t, s.Client, paddock.CreateRequest{From: id})
		require.Equal(t, want, sh(t, box, checkContent)+" "+addToCounter(t, box, 0))
		require.NoError(t, box.Delete(t.Context()))
	}
	cli(t, s, "", "storage", "gc")
	require.Len(t, s.Runners(), 1)
	captures, _ := os.ReadDir(filepath.Join(s.Home, "captures"))
	require.Empty(t, captures)
	require.NotContains(t, strings.ToLower(s.Log()), "panic")
}
