//go:build soak

package soak

import (
	"context"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/workloads"
)

// databases are SQLite in both journal modes, PostgreSQL and a git repository. The template has them from the start.
var databases = workloads.All("/home/user/work")

// writeDatabases leaves writers running for some seconds, so that snapshots, pauses and kills meet them at work.
func (c *client) writeDatabases() {
	if !c.hasDatabases {
		return
	}
	_, _ = insist(c, func(ctx context.Context) (*paddock.Command, error) {
		return c.box.Start(ctx, databases.Write("--seconds=8", "--pause=0.1"))
	}, lost...)
	c.counts.add("databases written")
	// No snapshot may come by itself in that time. This one is the same kind, and the next recovery may start from it.
	time.Sleep(between(c.random, time.Second, 4*time.Second))
	sure(c, func(ctx context.Context) ([]paddock.Change, error) {
		return c.box.Changes(ctx, paddock.ChangesRequest{})
	})
}

// checkDatabases has each one recover and verify itself. A check that meets a full disk is repeated.
func (c *client) checkDatabases(after string) {
	for c.hasDatabases {
		fills := c.diskFaults()
		check, err := insist(c, func(ctx context.Context) (*paddock.CommandInfo, error) {
			return c.box.Run(ctx, databases.Check())
		}, lost...)
		if err != nil {
			continue // the sandbox died under the check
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
