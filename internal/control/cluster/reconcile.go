package cluster

import (
	"context"
	"log/slog"
	"time"
)

const (
	// reconcileInterval bounds how long work stays orphaned if no departure or outage has drawn attention to it.
	reconcileInterval      = 30 * time.Second
	reconcileRetryInterval = 2 * time.Second
)

// Reconcile calls fn, which should take over work that no server is doing, and returns its error. In a cluster, fn is
// then called again in the background until ctx is canceled: periodically, and at once when a replica has gone or the
// database has recovered. The log names the work as what.
func (g *Group) Reconcile(ctx context.Context, what string, fn func(context.Context) error) error {
	return g.topology().reconcile(ctx, what, fn)
}

func (r *replica) reconcile(ctx context.Context, what string, fn func(context.Context) error) error {
	// The channel is taken before each call, so that a disruption during the call is not missed.
	disruption := r.nextDisruption()
	if err := fn(ctx); err != nil {
		return err
	}

	r.member.workers.Go(func() {
		interval := reconcileInterval
		for {
			select {
			case <-disruption:
			case <-time.After(interval):
			case <-ctx.Done():
				return
			}

			disruption = r.nextDisruption()
			interval = reconcileInterval
			if err := fn(ctx); err != nil && ctx.Err() == nil && r.heartbeatFresh() {
				slog.Warn("cannot take over "+what, "error", err)
				interval = reconcileRetryInterval
			}
		}
	})
	return nil
}
