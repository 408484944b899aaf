package warmpool

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// patience is how long a create waits for the replica that has the pools. It does without, if need be.
const patience = time.Second

// leader is the way to the pools, which only the replica that leads has.
type leader struct {
	take          cluster.Call[order, string]
	putBack, want cluster.Call[order, struct{}]
	status        cluster.Call[struct{}, []Status]
	drop, yield   func(string)
}

type order struct {
	Template *image.Manifest
	Kind     Kind
	Spare    string
}

func (p *Pools) listen(g *cluster.Group) {
	p.leader = leader{
		take: cluster.Handle(g, "take-spare", func(_ context.Context, o order) (string, error) { return p.take(o.Template, o.Kind), nil }),
		putBack: cluster.HandleAction(g, "return-spare", func(_ context.Context, o order) error {
			p.putBack(o.Template, o.Kind, o.Spare)
			return nil
		}),
		want: cluster.HandleAction(g, "want-spares", func(_ context.Context, o order) error {
			p.want(o.Template, o.Kind)
			return nil
		}),
		status: cluster.Handle(g, "pools", func(context.Context, struct{}) ([]Status, error) { return p.status(), nil }),
		drop:   g.Topic("image-gone", p.drop),
		yield:  g.Topic("crowded", p.yield),
	}
}

func ask[In, Out any](ctx context.Context, p *Pools, call cluster.Call[In, Out], in In) (out Out) {
	if p.size > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		out, _ = call.OnLeader(ctx, in)
	}
	return out
}

// Take returns a spare, which is then the caller's to claim or to discard.
func (p *Pools) Take(ctx context.Context, t *image.Manifest, kind Kind) (id string, ok bool) {
	id = ask(ctx, p, p.leader.take, order{Template: t, Kind: kind})
	return id, id != ""
}

// Return gives back a spare that was taken and not touched.
func (p *Pools) Return(ctx context.Context, t *image.Manifest, kind Kind, id string) {
	ask(ctx, p, p.leader.putBack, order{t, kind, id})
}

// Want keeps the pool of a template and kind filled for a while.
func (p *Pools) Want(ctx context.Context, t *image.Manifest, kind Kind) {
	ask(ctx, p, p.leader.want, order{Template: t, Kind: kind})
}

// Drop empties the pools of an image that is gone.
func (p *Pools) Drop(image string) { p.leader.drop(image) }

// Yield gives up the spare that is least wanted, for a sandbox that lacks room.
func (p *Pools) Yield() { p.leader.yield("room") }

// Status describes the pools.
func (p *Pools) Status(ctx context.Context) []Status { return ask(ctx, p, p.leader.status, struct{}{}) }
