package sandboxes

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// peers is what one replica asks of another. Any may serve a call or take a step, while the one that a record names as its Keeper
// has the keeper, and counts the calls.
type peers struct {
	hold, freeze     cluster.LongCall[string, bool]
	abort            cluster.Call[aborting, struct{}]
	dismiss          cluster.Call[dismissal, struct{}]
	reconfigure      cluster.Call[string, struct{}]
	edited, deadline func(string)
}

type aborting struct {
	Sandbox string
	Cause   *errdefs.Error
}

type dismissal struct {
	Sandbox string
	Epoch   int64
}

// dismissTimeout bounds the wait for a keeper, which would end by itself with its runner.
const dismissTimeout = 2 * time.Second

func (s *Service) listen() {
	g := s.Replicas
	s.peers = peers{
		hold: cluster.HandleLongCall(g, "hold", func(ctx context.Context, id string) (bool, func()) {
			held, release := s.holdHere(id)
			waited, _ := held.awaitThaw(ctx) // else the caller has gone
			return waited, release
		}),
		freeze: cluster.HandleLongCall(g, "freeze", func(_ context.Context, id string) (bool, func()) {
			held, leave := s.seat(id)
			thaw := held.freeze()
			return true, func() {
				thaw()
				leave()
			}
		}),
		abort: cluster.HandleAction(g, "abort", func(_ context.Context, a aborting) error {
			held, leave := s.seat(a.Sandbox)
			defer leave()
			held.interrupt(a.Cause)
			return nil
		}),
		dismiss: cluster.HandleAction(g, "dismiss", func(_ context.Context, d dismissal) error {
			if k := s.keeper(d.Sandbox); k != nil && k.epoch.Load() <= d.Epoch {
				k.cancel()
				<-k.done
			}
			return nil
		}),
		reconfigure: cluster.HandleAction(g, "reconfigure", func(ctx context.Context, id string) error {
			s.adopting.RLock()
			k := s.keeper(id)
			s.adopting.RUnlock()
			return k.reconfigure(ctx)
		}),
		edited: g.Topic("edited", func(id string) {
			held, leave := s.seat(id)
			defer leave()
			poke(held.edited)
		}),
		deadline: g.Topic("deadline", func(string) { poke(s.deadlines) }),
	}
	// The commands whose ends a replica was waiting for need another to.
	g.Topic("departure", func(string) { s.lendAll() })
}

func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
