package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Call is a function that every replica has registered, and that any replica can run on any other.
// A call to this server is a plain function call.
type Call[In, Out any] struct {
	group *Group
	route string
	fn    func(context.Context, In) (Out, error)
}

// Handle registers fn under a name. Two releases call each other during a rolling upgrade, so neither the name nor
// the JSON form of In and Out may change.
func Handle[In, Out any](g *Group, name string, fn func(context.Context, In) (Out, error)) Call[In, Out] {
	c := Call[In, Out]{group: g, route: "/v1/" + name, fn: fn}
	g.topology().serve(c.route, rpc.JSONHandler(fn))
	return c
}

// HandleAction is Handle for a function that has no result.
func HandleAction[In any](g *Group, name string, fn func(context.Context, In) error) Call[In, struct{}] {
	return Handle(g, name, func(ctx context.Context, in In) (struct{}, error) {
		return struct{}{}, fn(ctx, in)
	})
}

// On runs the function on the replica with an ID. It fails with ErrReplicaGone if that replica is not a member.
func (c Call[In, Out]) On(ctx context.Context, id string, in In) (out Out, err error) {
	if c.group.IsSelf(id) {
		return c.fn(ctx, in)
	}
	p, err := c.group.topology().findPeer(ctx, id)
	if err != nil {
		return out, err
	}

	ctx, cancel := p.whileMember(ctx)
	defer cancel()
	return rpc.CallJSON[Out](ctx, p.client, peerName, p.url(c.route), in)
}

// OnLeader runs the function on the leader.
func (c Call[In, Out]) OnLeader(ctx context.Context, in In) (Out, error) {
	return c.On(ctx, c.group.topology().leader(), in)
}

// OnAll runs the function on every replica concurrently. It ignores the error of a replica that leaves meanwhile.
func (c Call[In, Out]) OnAll(ctx context.Context, in In) error {
	peers := c.group.topology().peers()
	errs := make([]error, len(peers))
	var calls sync.WaitGroup
	for i, p := range peers {
		calls.Go(func() {
			_, err := c.On(ctx, p.id, in)
			if p.membership.Err() == nil {
				errs[i] = err
			}
		})
	}

	_, err := c.fn(ctx, in)
	calls.Wait()
	return errors.Join(append(errs, err)...)
}

// OnAnyPeer runs the function on one other replica after another, until a call succeeds. It works while the database
// is down. It fails with ErrReplicaGone if there is no other replica.
func (c Call[In, Out]) OnAnyPeer(ctx context.Context, in In) error {
	err := ErrReplicaGone
	for _, p := range c.group.topology().peers() {
		if _, err = c.On(ctx, p.id, in); err == nil {
			return nil
		}
	}
	return err
}
