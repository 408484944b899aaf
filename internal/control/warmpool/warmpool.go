// Package warmpool keeps runners booted ahead of demand, in the server, so that a create has only to claim one. There
// is a pool for each template, isolation and size that was used recently.
//
// A warm runner holds nothing of any user's, so it has no record: after a restart it is removed, and a new one is
// booted. In a cluster only the leader has pools, and the other replicas call the leader.
package warmpool

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// leaderTimeout is how long a create waits for the leader's answer. Without one, it boots a runner of its own.
const leaderTimeout = time.Second

// Fleet starts and removes runners.
type Fleet interface {
	Admit(ctx context.Context, resources sandbox.Resources) error
	Start(ctx context.Context, spec launcher.Spec, request *runnerpb.StartRequest) error
	// LaunchForRestore launches a runner that waits for a checkpoint. If it fails, it leaves nothing behind.
	LaunchForRestore(ctx context.Context, spec launcher.Spec) error
	Discard(id string)
	Disown(id string)
	Own(id string)
}

// BuiltIns knows the templates that all teams share.
type BuiltIns interface {
	Includes(template *image.Manifest) bool
}

// Kind is what is fixed when a guest boots, beside its template.
// It is sent between replicas, so its JSON keys are never renamed.
type Kind struct {
	Isolation sandbox.Isolation
	Resources sandbox.Resources `json:"Shape"`
	// Team is empty for a built-in template. Guests of one kind start as copies of each other, with whatever keys and
	// seeds the template's start command has made. So two teams never share a kind, even if their templates are equal.
	Team string `json:",omitempty"`
}

// KindOf returns the kind of guest that a sandbox needs to start from a template.
func (p *Pools) KindOf(template *image.Manifest, box *sandbox.Sandbox) Kind {
	kind := Kind{Isolation: box.Isolation, Resources: box.Resources}
	if !p.builtIns.Includes(template) {
		kind.Team = box.Team
	}
	return kind
}

// StartRequest returns the request to start a guest of this kind from a template, or from its warm checkpoint.
func (k Kind) StartRequest(template *image.Manifest, volumes ...*runnerpb.Volume) *runnerpb.StartRequest {
	request := runner.NewStartRequest(template, k.Resources, volumes...)
	request.Team = k.Team
	return request
}

// Status describes one pool. It is sent between replicas.
type Status struct {
	Kind

	Template string
	// Ready is how many warm runners the pool has, and Size is how many it should have.
	Ready int
	Size  int
}

// request names a pool, and perhaps a runner of that pool. It is sent between replicas.
type request struct {
	Template *image.Manifest
	Kind     Kind
	Runner   string `json:"Spare"`
}

// Pools gives every replica access to the leader's pools.
type Pools struct {
	local    *poolSet
	spares   *poolSet
	builtIns BuiltIns

	takeCall   cluster.Call[request, string]
	returnCall cluster.Call[request, struct{}]
	wantCall   cluster.Call[request, struct{}]
	statusCall cluster.Call[struct{}, []Status]

	announceImageGone func(digest string)
	announceNoRoom    func(subject string)
}

// New returns empty pools, each of up to poolSize runners and together of up to maxTotal. Run fills them.
func New(fleet Fleet, builtIns BuiltIns, replicas *cluster.Group, poolSize, maxTotal int) *Pools {
	local := newPoolSet(fleet, poolSize, maxTotal)
	local.bootInParallel = replicas.Clustered()
	spares := newPoolSet(fleet, min(poolSize, sparesPerPool), min(maxTotal, maxSpares))
	spares.forRestores = true
	if replicas.Clustered() {
		spares.poolSize = 0
	}
	dropImage := func(digest string) {
		local.dropImage(digest)
		spares.dropImage(digest)
	}
	take := func(_ context.Context, r request) (string, error) { return local.take(r.Template, r.Kind), nil }
	putBack := func(_ context.Context, r request) error {
		local.putBack(r.Template, r.Kind, r.Runner)
		return nil
	}
	want := func(_ context.Context, r request) error {
		local.want(r.Template, r.Kind)
		return nil
	}
	status := func(context.Context, struct{}) ([]Status, error) { return local.status(), nil }

	// These names are routes between replicas of different releases, so they never change.
	return &Pools{
		local:             local,
		spares:            spares,
		builtIns:          builtIns,
		takeCall:          cluster.Handle(replicas, "take-spare", take),
		returnCall:        cluster.HandleAction(replicas, "return-spare", putBack),
		wantCall:          cluster.HandleAction(replicas, "want-spares", want),
		statusCall:        cluster.Handle(replicas, "pools", status),
		announceImageGone: replicas.Topic("image-gone", dropImage),
		announceNoRoom:    replicas.Topic("crowded", local.yield),
	}
}

// askLeader returns the zero value after a failure, because the pools only ever save time.
func askLeader[In, Out any](ctx context.Context, p *Pools, call cluster.Call[In, Out], in In) Out {
	var out Out
	if p.local.poolSize == 0 {
		return out
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaderTimeout)
	defer cancel()
	out, _ = call.OnLeader(ctx, in)
	return out
}

// Take returns a warm runner, if the pool has one. The caller must then claim, return or discard that runner.
func (p *Pools) Take(ctx context.Context, template *image.Manifest, kind Kind) (id string, ok bool) {
	id = askLeader(ctx, p, p.takeCall, request{Template: template, Kind: kind})
	return id, id != ""
}

// Return gives back a runner that was taken and has not been touched.
func (p *Pools) Return(ctx context.Context, template *image.Manifest, kind Kind, id string) {
	askLeader(ctx, p, p.returnCall, request{Template: template, Kind: kind, Runner: id})
}

// Want keeps the pool of a template and kind filled for a while.
func (p *Pools) Want(ctx context.Context, template *image.Manifest, kind Kind) {
	askLeader(ctx, p, p.wantCall, request{Template: template, Kind: kind})
}

// Drop empties the pools of an image that has been removed.
func (p *Pools) Drop(digest string) { p.announceImageGone(digest) }

// Yield gives up the warm runner that is least wanted, to make room for a sandbox.
func (p *Pools) Yield() { p.announceNoRoom("room") }

// Status describes the pools.
func (p *Pools) Status(ctx context.Context) []Status {
	return askLeader(ctx, p, p.statusCall, struct{}{})
}

// Run keeps the pools filled until ctx ends, and then empties them.
func (p *Pools) Run(ctx context.Context) {
	var spares sync.WaitGroup
	defer spares.Wait()
	if p.spares.poolSize > 0 {
		spares.Go(func() { p.spares.run(ctx) })
	}
	p.local.run(ctx)
}
