package cluster

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// whom is what a failed call is put down to.
const whom = "another replica of the server"

// ErrReplicaGone is the error of a call to a replica that is no member.
var ErrReplicaGone error = errdefs.New(errdefs.Unavailable, "the replica of the server that had this in hand has gone").WithHint("try again in a few seconds")

// Call is a function that every replica has. Releases meet during an upgrade, so none is renamed.
type Call[In, Out any] struct {
	group *Group
	route string
	fn    func(context.Context, In) (Out, error)
}

// Handle lets the others call fn.
func Handle[In, Out any](g *Group, name string, fn func(context.Context, In) (Out, error)) Call[In, Out] {
	c := Call[In, Out]{g, "/v1/" + name, fn}
	if g.Clustered() {
		g.mux.Handle(c.route, rpc.JSONHandler(fn))
	}
	return c
}

// HandleAction is Handle for a function with no result.
func HandleAction[In any](g *Group, name string, fn func(context.Context, In) error) Call[In, struct{}] {
	return Handle(g, name, func(ctx context.Context, in In) (struct{}, error) { return struct{}{}, fn(ctx, in) })
}

// reach returns a context that ends with the peer's membership too.
func (p *peer) reach(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (g *Group) find(ctx context.Context, replica string) (*peer, error) {
	p, err := g.peer(ctx, replica)
	if p == nil && err == nil {
		err = ErrReplicaGone
	}
	return p, err
}

// On calls one replica's, which may be this one's.
func (c Call[In, Out]) On(ctx context.Context, replica string, in In) (out Out, err error) {
	if c.group.IsSelf(replica) {
		return c.fn(ctx, in)
	}
	p, err := c.group.find(ctx, replica)
	if err != nil {
		return out, err
	}
	ctx, done := p.reach(ctx)
	defer done()
	return rpc.CallJSON[Out](ctx, c.group.client, whom, "https://"+p.address+c.route, in)
}

// OnLeader calls that of the replica that does the chores.
func (c Call[In, Out]) OnLeader(ctx context.Context, in In) (Out, error) {
	c.group.mu.Lock()
	leader := c.group.leader
	c.group.mu.Unlock()
	return c.On(ctx, leader, in)
}

// OnAll calls every replica's at once.
func (c Call[In, Out]) OnAll(ctx context.Context, in In) error {
	others := c.group.others()
	errs := make([]error, len(others))
	var all sync.WaitGroup
	for i, p := range others {
		all.Go(func() {
			if _, err := c.On(ctx, p.id, in); p.life.Err() == nil {
				errs[i] = err
			}
		})
	}
	_, err := c.fn(ctx, in)
	all.Wait()
	return errors.Join(append(errs, err)...)
}

// OnAnyPeer calls the other replicas' in turn until one succeeds. It needs no database.
func (c Call[In, Out]) OnAnyPeer(ctx context.Context, in In) error {
	err := ErrReplicaGone
	for _, p := range c.group.others() {
		if _, err = c.On(ctx, p.id, in); err == nil {
			break
		}
	}
	return err
}

const routeHello = "/v1/hello"

func (g *Group) routes() {
	g.mux.Handle(routeHello, rpc.JSONHandler(func(ctx context.Context, _ struct{}) (struct{}, error) {
		_, err := g.look(ctx)
		return struct{}{}, err
	}))
	g.mux.Handle(routeNews, rpc.JSONHandler(g.hear))
	g.mux.Handle("/", rpc.StreamHandler(func(io.Writer, *http.Request) error {
		return errdefs.New(errdefs.Unavailable, "%s is starting, or is of another release", whom).WithHint("try again")
	}))
}

// greet tells the others that the members have changed, a beat before they would find out.
func (g *Group) greet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var all sync.WaitGroup
	for _, p := range g.others() {
		all.Go(func() {
			_, _ = rpc.CallJSON[struct{}](ctx, g.client, whom, "https://"+p.address+routeHello, struct{}{})
		})
	}
	all.Wait()
}
