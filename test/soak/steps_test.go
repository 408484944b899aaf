//go:build soak

package soak

import (
	"context"
	"slices"

	"github.com/stretchr/testify/assert"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// commandStep is a command that has appended a line to the log file.
type commandStep struct {
	id            string
	before, after []string
}

// step runs a command and checks the snapshots on both sides of it. It returns nil if a fault has left the command
// without snapshots of its own.
func (c *client) step() *commandStep {
	earlier := c.log
	diskFaults := c.diskFaults()
	work, id := c.runCommand()
	if id == "" {
		return nil
	}
	step, err := retry(c, func(ctx context.Context) (*paddock.StepInfo, error) {
		return c.box.Step(ctx, id)
	}, "command_not_found")
	_, recovered := c.recoveryOf(c.box)
	if err != nil {
		assert.False(c.t, recovered.Equal(earlier.recovered), "%s has lost %s without a crash: %v", c.box.ID, id, err)
		return nil
	}
	if step.Merged {
		c.counts.add("steps merged")
		return nil
	}

	found := &commandStep{
		id:     id,
		before: c.readLog(c.api.SnapshotFiles(step.Before)),
		after:  c.readLog(c.api.SnapshotFiles(step.After)),
	}
	_, err = earlier.explain(found.before, recovered)
	assert.NoError(c.t, err, "the snapshot before %s in %s", id, c.box.ID)
	if !assert.Equal(c.t, append(slices.Clip(found.before), work), found.after,
		"the snapshot after %s in %s; the disk had room: %t", id, c.box.ID, c.diskHadRoomSince(diskFaults)) {
		return nil
	}
	c.counts.add(stepsChecked)
	return found
}

// These outcomes must each occur in a run.
const (
	stepsChecked = "steps checked"
	stepsUndone  = "steps undone"
	stepsRewound = "steps rewound"
)

func (c *client) undo() {
	step := c.step()
	if step == nil {
		return
	}
	// The databases' writers may have been at work during the command, and half of their writes must not be taken back.
	req := paddock.UndoRequest{Command: step.id, Except: []string{databaseDir}, Overlapping: true}
	_, err := retry(c, func(ctx context.Context) (*paddock.UndoResult, error) {
		return c.box.Undo(ctx, req)
	}, "conflict")
	lines := c.readLog(c.box.Files)
	if _, recovered := c.recoveryOf(c.box); recovered.Equal(c.log.recovered) {
		assert.NoError(c.t, err, "the undo of %s in %s", step.id, c.box.ID)
		assert.Equal(c.t, step.before, lines, "%s, after the undo of %s", c.box.ID, step.id)
		c.counts.add(stepsUndone)
	}

	// Until the next snapshot, a crash can bring the line back.
	c.log.states = append(c.log.states, logState{step.before, c.log.states[0].saved})
	c.snapshot()
}

func (c *client) rewindBefore() {
	step := c.step()
	if step == nil {
		return
	}
	c.command()
	// The step's snapshots have been read from the store, so no crash can lose the step.
	mustRetry(c, func(ctx context.Context) (*paddock.RewindResult, error) {
		return c.box.Rewind(ctx, paddock.RewindRequest{Before: step.id})
	})
	c.counts.add(stepsRewound)
	c.log.states = []logState{{step.before, len(step.before)}}
	c.checkDatabases("a rewind")
}
