//go:build soak

package soak

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/model"
	"github.com/paddock-run/paddock/test/workloads"
)

type operation struct {
	name   string
	weight int
	do     func(*client)
}

var operations = []operation{
	{"command", 30, (*client).command},
	{"cell", 8, (*client).cell},
	{"turn", 3, (*client).turn},
	{"edit", 8, (*client).edit},
	{"volume write", 6, (*client).writeVolume},
	{"database writes", 2, (*client).writeDatabases},
	{"snapshot", 4, (*client).snapshot},
	{"pause", 4, (*client).pause},
	{"fork", 2, (*client).fork},
	{"rewind", 2, (*client).rewind},
	{"step", 4, func(c *client) { c.step() }},
	{"undo", 4, (*client).undo},
	{"rewind before a command", 2, (*client).rewindBefore},
	{"delete and create", 1, (*client).replace},
}

// script returns the shell script for a piece of work. The script calls the witness first, so that a recovery cannot
// hide that the work ran twice.
func script(work string) string {
	return fmt.Sprintf("curl -sf http://%s/%s; head -c 100000 /dev/urandom >/home/user/data; echo %[2]s >>%s",
		witnessHost, work, logFile)
}

// lostWorkCodes are the errors that mean that work was lost with its sandbox.
var lostWorkCodes = []string{"sandbox_restarted", "command_not_found", "cell_not_found", "output_expired"}

// twice repeats lost work once under the same idempotency key, like a client that never got the first answer.
func twice[T any](call func(context.Context) (T, error)) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		if result, err := call(ctx); paddock.ErrorCode(err) != "sandbox_restarted" {
			return result, err
		}
		return call(ctx)
	}
}

func (c *client) command() { c.runCommand() }

// runCommand does a piece of work. It returns the command's ID too, if the command is known to have succeeded.
func (c *client) runCommand() (work, id string) {
	work = c.newWork()
	result, err := retry(c, twice(func(ctx context.Context) (*paddock.CommandInfo, error) {
		return c.box.Run(ctx, paddock.CommandRequest{Script: script(work)})
	}), lostWorkCodes...)
	if err == nil && result.OK() {
		id = result.ID
	}
	c.log.append(work, id != "")
	return work, id
}

func (c *client) cell() {
	work := c.newWork()
	cell, err := retry(c, twice(func(ctx context.Context) (*paddock.CellInfo, error) {
		return c.box.Code(ctx, paddock.CodeRequest{Language: "bash", Code: script(work)})
	}), append(lostWorkCodes, "kernel_unavailable")...)
	c.log.append(work, err == nil && cell.Error == nil)
}

func (c *client) turn() {
	work := c.newWork()
	fills := c.diskFaults()
	mustRetry(c, func(ctx context.Context) (*paddock.Entry, error) {
		return c.box.Files.Write(ctx, "/home/user/agent.py", []byte(model.Agent))
	})
	turn := mustRetry(c, func(ctx context.Context) (*paddock.Turn, error) {
		return c.box.Prompt(ctx, paddock.PromptRequest{Turn: work, Prompt: "run " + script(work)})
	})
	turn = mustRetry(c, func(ctx context.Context) (*paddock.Turn, error) { return c.api.WaitTurn(ctx, turn.ID) })
	c.counts.add("turn " + turn.State)
	// A turn completes even if its tool could not write.
	c.log.append(work, turn.State == "completed" && c.diskHadRoomSince(fills))
}

func (c *client) edit() {
	c.label = c.newWork()
	c.expiresAt = c.expiresAt.Add(time.Minute)
	mustRetry(c, func(ctx context.Context) (*paddock.SandboxInfo, error) {
		return c.box.Update(ctx, paddock.UpdateRequest{Labels: map[string]*string{"work": &c.label}})
	})
	mustRetry(c, func(ctx context.Context) (*paddock.SandboxInfo, error) { return c.box.Extend(ctx, paddock.Minute) })
}

func (c *client) checkVolume() {
	content, _ := retry(c, func(ctx context.Context) ([]byte, error) {
		return c.api.VolumeFiles(c.name).Read(ctx, "f")
	}, "file_not_found")
	assert.Equal(c.t, c.stored, string(content), "the volume %s", c.name)
}

func (c *client) writeVolume() {
	c.checkVolume()
	c.stored = c.newWork()
	mustRetry(c, func(ctx context.Context) (*paddock.Entry, error) {
		return c.api.VolumeFiles(c.name).Write(ctx, "f", []byte(c.stored))
	})
}

// markSaved checks a snapshot that the server has just acknowledged, and returns its lines. From then on, those lines
// must survive any crash.
func (c *client) markSaved(snapshot string) []string {
	lines := c.readLog(c.api.SnapshotFiles(snapshot))
	_, recovered := c.recoveryOf(c.box)
	_, err := c.log.explain(lines, recovered)
	assert.NoError(c.t, err, "the snapshot %s of %s", snapshot, c.box.ID)
	c.log.states = []logState{{lines, len(lines)}}
	return lines
}

func (c *client) snapshot() {
	filesOnly := c.random.IntN(2) == 0
	snap := mustRetry(c, func(ctx context.Context) (*paddock.SnapshotInfo, error) {
		return c.box.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: filesOnly})
	})
	c.snapshots = append(c.snapshots, savedSnapshot{snap.ID, c.markSaved(snap.ID)})
	if len(c.snapshots) > 2 {
		c.deleteOldestSnapshot()
	}
}

func (c *client) deleteOldestSnapshot() {
	oldest := c.snapshots[0]
	assert.Equal(c.t, oldest.lines, c.readLog(c.api.SnapshotFiles(oldest.id)), "the snapshot %s", oldest.id)
	mustRetry(c, func(ctx context.Context) (any, error) { return nil, c.api.DeleteSnapshot(ctx, oldest.id) })
	c.snapshots = c.snapshots[1:]
}

func (c *client) pause() {
	// A sandbox that had already died has no state to save, and reports that when it next starts.
	info := mustRetry(c, c.box.Pause)
	if info.Head != "" && info.Failure == nil && info.State == "paused" {
		c.markSaved(info.Head)
	}
}

// maxForkTries is more new requests for one fork than the faults should ever spoil in a row.
const maxForkTries = 20

// startFork repeats a fork under a new idempotency key if the copy could not start, since that outcome is final.
func (c *client) startFork() []*paddock.Sandbox {
	for tries := 1; ; tries++ {
		children, err := retry(c, func(ctx context.Context) ([]*paddock.Sandbox, error) {
			return c.box.Fork(ctx, paddock.ForkRequest{})
		}, "sandbox_failed")
		if err == nil {
			return children
		}
		if tries == maxForkTries {
			panic(stuck{err})
		}
		mustRetry(c, func(ctx context.Context) (any, error) { return c.box.Resume(ctx, paddock.ResumeRequest{}) })
	}
}

func (c *client) fork() {
	children := c.startFork()
	lines := c.readLog(children[0].Files)
	_, recovered := c.recoveryOf(c.box)
	if _, childRecovered := c.recoveryOf(children[0]); childRecovered.IsZero() {
		_, err := c.log.explain(lines, recovered)
		assert.NoError(c.t, err, "the fork %s of %s", children[0].ID, c.box.ID)
	}
	mustRetry(c, func(ctx context.Context) (any, error) { return nil, children[0].Delete(ctx) })
}

func (c *client) rewind() {
	if len(c.snapshots) == 0 {
		c.snapshot()
	}
	to := c.snapshots[c.random.IntN(len(c.snapshots))]
	mustRetry(c, func(ctx context.Context) (*paddock.RewindResult, error) {
		return c.box.Rewind(ctx, paddock.RewindRequest{Snapshot: to.id})
	})
	c.log.states = []logState{{to.lines, len(to.lines)}}
	c.checkDatabases("a rewind")
}

func (c *client) replace() {
	for len(c.snapshots) > 0 {
		c.deleteOldestSnapshot()
	}
	mustRetry(c, func(ctx context.Context) (any, error) { return nil, c.box.Delete(ctx) })
	c.create()
}

func (c *client) create() {
	req := paddock.CreateRequest{
		Allow:  []string{"http://" + witnessHost},
		TTL:    paddock.Day,
		Labels: map[string]string{"client": c.name},
	}
	req.Harness = "acp:python3 /home/user/agent.py"
	if c.hasDatabases {
		req.Template = workloads.Template
	}
	for {
		box, err := retry(c, func(ctx context.Context) (*paddock.Sandbox, error) {
			return c.api.Create(ctx, req)
		}, "sandbox_failed")
		if err == nil {
			c.box = box
			c.expiresAt = *box.ExpiresAt
			c.label = ""
			c.log = expectation{states: []logState{{}}}
			return
		}
		// The sandbox was killed while it was starting, and is recorded as failed.
		failed := mustRetry(c, func(ctx context.Context) ([]paddock.SandboxInfo, error) {
			return c.api.List(ctx, paddock.ListFilter{Labels: req.Labels, State: "failed"})
		})
		for _, box := range failed {
			mustRetry(c, func(ctx context.Context) (any, error) { return nil, c.api.Sandbox(box.ID).Delete(ctx) })
		}
	}
}
