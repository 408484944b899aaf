package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Activity counts the calls to each sandbox, so that a sandbox in use is not paused as idle. It also makes new calls
// wait while a guest is frozen. In a cluster, both happen at the sandbox's owner replica as well as here.
type Activity struct {
	db       Database
	replicas *cluster.Group
	topology topology

	keepAliveCall cluster.LongCall[string, bool]
	freezeCall    cluster.LongCall[string, bool]
	announceEdit  func(id string)

	mu        sync.Mutex
	sandboxes map[string]*sandboxActivity
}

// sandboxActivity is the state that concurrent requests for one sandbox share. It exists while a request or the
// supervisor has acquired it.
type sandboxActivity struct {
	// references is guarded by the mutex of Activity.
	references int
	// edited tells the idle monitor that the sandbox's settings have changed.
	edited chan struct{}
	// called tells followSteps that a call has begun or ended.
	called chan struct{}

	mu    sync.Mutex
	calls callCount
	// thawed is nil unless the guest is frozen, and closes when the guest thaws.
	thawed chan struct{}
}

type callCount struct {
	// open is how many calls are under way.
	open int
	// events rises at the start and at the end of each call, so two equal values mean that nothing happened between.
	events int
}

func newActivity(db Database, replicas *cluster.Group, topology topology) *Activity {
	a := &Activity{db: db, replicas: replicas, topology: topology, sandboxes: map[string]*sandboxActivity{}}
	// These names are routes between replicas of different releases, so they never change.
	a.keepAliveCall = cluster.HandleLongCall(replicas, "hold", func(ctx context.Context, id string) (bool, func()) {
		activity, release := a.keepAliveHere(id)
		waited, _ := activity.awaitThaw(ctx) // fails only if the caller has gone
		return waited, release
	})
	a.freezeCall = cluster.HandleLongCall(replicas, "freeze", func(_ context.Context, id string) (bool, func()) {
		return true, a.freezeHere(id)
	})
	a.announceEdit = replicas.Topic("edited", func(id string) {
		activity, release := a.acquire(id)
		defer release()
		notify(activity.edited)
	})
	return a
}

func (a *Activity) acquire(id string) (activity *sandboxActivity, release func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	activity = a.sandboxes[id]
	if activity == nil {
		activity = &sandboxActivity{edited: make(chan struct{}, 1), called: make(chan struct{}, 1)}
		a.sandboxes[id] = activity
	}
	activity.references++
	return activity, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		activity.references--
		if activity.references == 0 {
			delete(a.sandboxes, id)
		}
	}
}

// Edited tells a sandbox's idle monitor to read the sandbox's settings again.
func (a *Activity) Edited(id string) { a.announceEdit(id) }

// KeepAlive keeps a sandbox from counting as idle until release is called. release may be called more than once.
func (a *Activity) KeepAlive(ctx context.Context, box *sandbox.Sandbox) (release func()) {
	_, releaseHere := a.keepAliveHere(box.ID)
	_, releaseAtOwner := a.topology.keepAliveAtOwner(ctx, a, box)
	return func() {
		releaseAtOwner()
		releaseHere()
	}
}

// EnterCall is KeepAlive for a call to the guest, and waits while the guest is frozen. If it waited, the record may
// have changed meanwhile. The caller must call release even after an error.
func (a *Activity) EnterCall(ctx context.Context, box *sandbox.Sandbox) (release func(), waited bool, err error) {
	activity, releaseHere := a.keepAliveHere(box.ID)
	counted, releaseAtOwner := a.topology.keepAliveAtOwner(ctx, a, box)
	release = func() {
		releaseAtOwner()
		releaseHere()
	}

	var waitedAtOwner bool
	select {
	case waitedAtOwner = <-counted:
	case <-ctx.Done():
	}
	waitedHere, err := activity.awaitThaw(ctx)
	return release, waitedAtOwner || waitedHere, err
}

func (a *Activity) keepAliveHere(id string) (*sandboxActivity, func()) {
	activity, release := a.acquire(id)
	activity.addOpenCalls(1)
	return activity, sync.OnceFunc(func() {
		activity.addOpenCalls(-1)
		release()
	})
}

// followOwner keeps a call counted at the sandbox's owner replica until ctx ends, even if the owner changes.
// After its first try it sends to counted, since no call fails just because the owner cannot be reached.
func (a *Activity) followOwner(ctx context.Context, box *sandbox.Sandbox, counted chan<- bool) {
	call := cluster.OpenCall{End: func() {}}
	defer func() { call.End() }()
	countedAt := ""
	polls := newBackoff(time.Second, maxPollInterval/2)

	for first := true; ; first = false {
		waited := false
		owner := box.OwnerReplica
		if box.State.Live() && owner != countedAt && !a.replicas.IsSelf(owner) {
			if waitedThere, next, err := a.keepAliveCall.Begin(ctx, owner, box.ID); err == nil {
				call.End()
				call = next
				countedAt = owner
				waited = waitedThere
			}
		}
		if first {
			counted <- waited
		}

		select {
		case <-call.Done:
			call.Done = nil
			countedAt = ""
		case <-time.After(polls.NextBackOff()):
		case <-ctx.Done():
			return
		}
		if latest, err := a.db.Sandbox(ctx, box.Team, box.ID); err == nil {
			box = latest
		}
	}
}

// Freeze makes new calls to a sandbox wait, in every replica, until thaw is called. It does not stop the guest itself.
// Only the holder of the sandbox's operation lock may call it. A freeze within a longer freeze has no effect.
func (a *Activity) Freeze(ctx context.Context, box *sandbox.Sandbox) (thaw func()) {
	thawHere := a.freezeHere(box.ID)
	if !box.State.Live() || a.replicas.IsSelf(box.OwnerReplica) {
		return thawHere
	}
	_, call, err := a.freezeCall.Begin(ctx, box.OwnerReplica, box.ID)
	if err != nil {
		return thawHere // an owner that cannot be reached is no reason to fail the operation
	}
	return func() {
		thawHere()
		call.End()
	}
}

func (a *Activity) freezeHere(id string) (thaw func()) {
	activity, release := a.acquire(id)
	activity.mu.Lock()
	defer activity.mu.Unlock()
	if activity.thawed != nil {
		return release
	}
	activity.thawed = make(chan struct{})
	return func() {
		activity.mu.Lock()
		close(activity.thawed)
		activity.thawed = nil
		activity.mu.Unlock()
		release()
	}
}

func (s *sandboxActivity) addOpenCalls(delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls.open += delta
	s.calls.events++
	notify(s.called)
}

func (s *sandboxActivity) callCount() callCount {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

func (s *sandboxActivity) awaitThaw(ctx context.Context) (waited bool, err error) {
	s.mu.Lock()
	thawed := s.thawed
	s.mu.Unlock()
	if thawed == nil {
		return false, nil
	}
	select {
	case <-thawed:
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}
