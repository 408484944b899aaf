// Package warmpool keeps started, unclaimed runners for the templates, shapes and
// walls in recent use. Spares hold nothing of anyone's, so they have no record: after
// a restart they are swept away and made again.
package warmpool

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const (
	// refillDelay lets the sandbox that emptied a place run its first command first.
	refillDelay = 150 * time.Millisecond
	// unused is how long a pool lasts with no claim.
	unused = time.Hour
	// backoff is the pause after a spare could not be started, or a sandbox has lacked room.
	backoff = 30 * time.Second
)

// Fleet starts and removes runners.
type Fleet interface {
	Admit(ctx context.Context, shape sandbox.Resources) error
	Start(ctx context.Context, spec launcher.Spec, req *runnerpb.StartRequest) error
	Discard(id string)
	Disown(id string)
	Own(id string)
}

// Kind is what a guest is given at its start, beside its template.
type Kind struct {
	Isolation sandbox.Isolation
	Resources sandbox.Resources
}

// Pools holds a pool for each template and kind.
type Pools struct {
	fleet Fleet
	// size is the spares of one pool, and total those of all.
	size, total int
	// together starts spares side by side. On one host that would only slow the sandboxes.
	together bool
	wake     chan struct{}
	filling  sync.WaitGroup
	leader   leader

	mu    sync.Mutex
	pools []*pool // the most recently used first
	// crowded is when a sandbox last lacked room. owed spares are to go for that, and giveUp ends those that are starting.
	crowded time.Time
	owed    int
	giveUp  map[*context.CancelFunc]bool
}

type pool struct {
	template *image.Manifest
	digest   string
	kind     Kind
	spares   []string
	starting int
	used     time.Time
	failed   time.Time
}

// New returns empty pools. Run fills them.
func New(fleet Fleet, group *cluster.Group, size, total int) *Pools {
	p := &Pools{fleet: fleet, size: size, total: total, together: group.Clustered(), wake: make(chan struct{}, 1), giveUp: map[*context.CancelFunc]bool{}}
	p.listen(group)
	return p
}

func (p *Pools) index(t *image.Manifest, kind Kind) int {
	digest := t.Digest()
	return slices.IndexFunc(p.pools, func(pl *pool) bool { return pl.digest == digest && pl.kind == kind })
}

func (p *Pools) take(t *image.Manifest, kind Kind) (id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := p.index(t, kind)
	if i < 0 || len(p.pools[i].spares) == 0 {
		return ""
	}
	id = p.pools[i].spares[0]
	p.pools[i].spares = p.pools[i].spares[1:]
	p.poke()
	p.fleet.Disown(id)
	return id
}

func (p *Pools) putBack(t *image.Manifest, kind Kind, id string) {
	p.mu.Lock()
	i := p.index(t, kind)
	if i >= 0 {
		p.fleet.Own(id)
		p.pools[i].spares = append(p.pools[i].spares, id)
	}
	p.mu.Unlock()
	if i < 0 {
		p.fleet.Discard(id)
	}
}

func (p *Pools) want(t *image.Manifest, kind Kind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pl := &pool{template: t, digest: t.Digest(), kind: kind}
	if i := p.index(t, kind); i >= 0 {
		pl = p.pools[i]
		p.pools = slices.Delete(p.pools, i, i+1)
	}
	pl.used = time.Now()
	p.pools = slices.Insert(p.pools, 0, pl)
	p.poke()
}

func (p *Pools) drop(image string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pl := range p.pools {
		if pl.template.Image == image {
			pl.used = time.Time{}
		}
	}
	p.poke()
}

func (p *Pools) yield(subject string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if subject == cluster.AllSubjects {
		return
	}
	p.crowded = time.Now()
	p.owed = p.owed + 1
	for cancel := range p.giveUp {
		(*cancel)()
	}
	p.poke()
}

func (p *Pools) poke() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Status describes one pool.
type Status struct {
	Kind

	Template    string
	Ready, Size int
}

func (p *Pools) status() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []Status
	for i, pl := range p.pools {
		all = append(all, Status{Template: pl.template.Name, Kind: pl.kind, Ready: len(pl.spares), Size: p.share(i)})
	}
	return all
}

// share is the size of the i'th pool: the recently used come first.
func (p *Pools) share(i int) int {
	if time.Since(p.pools[i].used) > unused {
		return 0
	}
	return min(p.size, max(p.total-i*p.size, 0))
}

// Run fills the pools, until ctx ends. It then empties them.
func (p *Pools) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-p.wake:
			time.Sleep(refillDelay)
		case <-time.After(backoff):
		case <-ctx.Done():
		}
		for more := true; more && ctx.Err() == nil; {
			more = p.step(ctx)
		}
	}
	p.filling.Wait()
	p.mu.Lock()
	p.total = 0
	p.mu.Unlock()
	p.step(ctx)
}

// step discards the surplus and adds one spare. It reports whether there may be more to do.
func (p *Pools) step(ctx context.Context) bool {
	surplus, short := p.plan()
	for _, id := range surplus {
		p.fleet.Discard(id)
	}
	if short == nil || p.fleet.Admit(ctx, short.kind.Resources) != nil {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	p.mu.Lock()
	short.starting = short.starting + 1
	p.giveUp[&cancel] = true
	p.mu.Unlock()
	p.filling.Go(func() { p.fill(ctx, short, &cancel) })
	if !p.together {
		p.filling.Wait()
	}
	return true
}

func (p *Pools) fill(ctx context.Context, short *pool, cancel *context.CancelFunc) {
	defer (*cancel)()
	id := ids.New(ids.Runner)
	req := runner.StartRequest(short.template, short.kind.Resources)
	req.Rehearse = true
	err := p.fleet.Start(ctx, launcher.Spec{ID: id, Isolation: short.kind.Isolation, Resources: short.kind.Resources, Image: short.template.Image, Warm: true}, req)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.giveUp, cancel)
	short.starting--
	if err == nil {
		short.spares = append(short.spares, id)
		p.poke() // it may be one too many by now
	} else if ctx.Err() == nil {
		short.failed = time.Now()
		slog.Warn("cannot fill a pool", "template", short.template.Name, "error", err)
	}
}

func (p *Pools) plan() (surplus []string, short *pool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pl := range slices.Backward(p.pools) {
		n := min(p.owed, len(pl.spares))
		surplus = append(surplus, pl.spares[:n]...)
		pl.spares = pl.spares[n:]
		p.owed = p.owed - n
	}
	p.owed = 0
	kept := 0
	for i, pl := range p.pools {
		share := p.share(i)
		if share > 0 || pl.starting > 0 {
			kept = i + 1
		}
		if len(pl.spares) > share {
			surplus = append(surplus, pl.spares[share:]...)
			pl.spares = pl.spares[:share]
		} else if len(pl.spares)+pl.starting < share && short == nil && min(time.Since(pl.failed), time.Since(p.crowded)) >= backoff {
			short = pl
		}
	}
	p.pools = p.pools[:kept]
	return surplus, short
}

// KindOf returns the kind of warm runner that a sandbox can use.
func KindOf(box *sandbox.Sandbox) Kind {
	return Kind{Isolation: box.Isolation, Resources: box.Resources}
}
