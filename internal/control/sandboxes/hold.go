package sandboxes

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Hold keeps a sandbox from counting as idle, until the function that it returns is called.
func (s *Service) Hold(ctx context.Context, box *sandbox.Sandbox) (release func()) {
	_, release = s.holdHere(box.ID)
	if !s.Replicas.Clustered() {
		return release
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, release)
	go s.holdThere(ctx, box, func(bool) {})
	return cancel
}

// enter is Hold for a call to the guest, which waits while that is frozen. It reports whether it has.
func (s *Service) enter(ctx context.Context, box *sandbox.Sandbox) (release func(), waited bool, err error) {
	held, release := s.holdHere(box.ID)
	if s.Replicas.Clustered() {
		holding, cancel := context.WithCancel(context.WithoutCancel(ctx))
		context.AfterFunc(holding, release)
		begun := make(chan bool, 1)
		go s.holdThere(holding, box, func(waited bool) {
			select {
			case begun <- waited:
			default:
			}
		})
		select {
		case waited = <-begun:
		case <-ctx.Done():
		}
		release = cancel
	}
	waitedHere, err := held.awaitThaw(ctx)
	return release, waited || waitedHere, err
}

func (s *Service) holdHere(id string) (*seat, func()) {
	held, leave := s.seat(id)
	held.count(1)
	return held, sync.OnceFunc(func() {
		held.count(-1)
		leave()
	})
}

// holdThere holds a sandbox at whichever other replica keeps it, until ctx ends. No call fails for want of that one.
func (s *Service) holdThere(ctx context.Context, box *sandbox.Sandbox, tried func(waited bool)) {
	held := cluster.OpenCall{End: func() {}}
	at := ""
	defer func() { held.End() }()
	for pause := time.Second; ; pause = min(2*pause, longestLook/2) {
		waited := false
		if box.State.Live() && box.OwnerReplica != at && !s.Replicas.IsSelf(box.OwnerReplica) {
			if thawed, next, err := s.peers.hold.Begin(ctx, box.OwnerReplica, box.ID); err == nil {
				held.End()
				held = next
				at = box.OwnerReplica
				waited = thawed
			}
		}
		tried(waited)
		select {
		case <-held.Done:
			held.Done = nil
			at = ""
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if latest, err := s.Store.Sandbox(ctx, box.Team, box.ID); err == nil {
			box = latest
		}
	}
}

// freeze makes new calls wait, in every replica, until thaw is called.
func (st *step) freeze(ctx context.Context) (thaw func()) {
	here := st.seat.freeze()
	if !st.box.State.Live() || st.Replicas.IsSelf(st.box.OwnerReplica) {
		return here
	}
	_, held, err := st.peers.freeze.Begin(ctx, st.box.OwnerReplica, st.box.ID)
	return func() {
		here()
		if err == nil {
			held.End()
		}
	}
}
