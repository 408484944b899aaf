//go:build soak

package soak

import (
	"context"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/workloads"
)

// databases are SQLite in both journal modes, PostgreSQL and a git repository. They are created when the template is
// built.
var databases = workloads.All(databaseDir)

const databaseDir = "/home/user/work"

// writeDatabases leaves writers running for several seconds, so that snapshots, pauses and kills happen mid-write.
func (c *client) writeDatabases() {
	if !c.hasDatabases {
		return
	}
	_, _ = retry(c, func(ctx context.Context) (*paddock.Command, error) {
		return c.box.Start(ctx, databases.Write("--seconds=8", "--pause=0.1"))
	}, lostWorkCodes...)
	c.counts.add("databases written")
	// The timer may not take an automatic snapshot while the writers run. Asking for changes takes the same kind of
	// snapshot, and the next recovery may start from it.
	time.Sleep(between(c.random, time.Second, 4*time.Second))
	mustRetry(c, func(ctx context.Context) ([]paddock.Change, error) {
		return c.box.Changes(ctx, paddock.ChangesRequest{})
	})
}

// checkDatabases makes each database recover and verify itself. It repeats a check that ran while the disk was full.
func (c *client) checkDatabases(after string) {
	for c.hasDatabases {
		fills := c.diskFaults()
		check, err := retry(c, func(ctx context.Context) (*paddock.CommandInfo, error) {
			return c.box.Run(ctx, databases.Check())
		}, lostWorkCodes...)
		if err != nil {
			continue // The sandbox died during the check.
		}
		_, err = workloads.Commits(check)
		switch {
		case err == nil:
			c.counts.add("databases checked")
			return
		case c.diskHadRoomSince(fills):
			c.t.Errorf("%s, after %s: %v", c.box.ID, after, err)
			return
		}
		time.Sleep(time.Second)
	}
}
