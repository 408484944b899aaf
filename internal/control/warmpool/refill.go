package warmpool

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/ids"
)

const (
	// refillDelay lets the sandbox that took a warm runner run its first command before a boot competes for the CPU.
	refillDelay = 150 * time.Millisecond
	// retryDelay is how long no runner is booted after a boot has failed, or after a sandbox has lacked room.
	retryDelay = 30 * time.Second
)

func (s *poolSet) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-s.wakeUp:
			time.Sleep(refillDelay)
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
		for ctx.Err() == nil {
			if !s.adjust(ctx) {
				break
			}
		}
	}

	s.boots.Wait()
	s.mu.Lock()
	s.maxTotal = 0
	s.mu.Unlock()
	s.adjust(ctx)
}

// adjust discards the runners that are too many, and boots one that is missing. It reports whether it booted one.
func (s *poolSet) adjust(ctx context.Context) bool {
	surplus, short := s.plan()
	for _, id := range surplus {
		s.fleet.Discard(id)
	}
	if short == nil || s.fleet.Admit(ctx, short.kind.Resources) != nil {
		return false
	}

	id := ids.New(ids.Runner)
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	short.booting++
	s.booting[id] = cancel
	s.mu.Unlock()
	s.boots.Go(func() {
		defer cancel()
		s.boot(ctx, short, id)
	})
	if !s.bootInParallel {
		s.boots.Wait()
	}
	return true
}

func (s *poolSet) boot(ctx context.Context, p *pool, id string) {
	spec := launcher.Spec{
		ID:        id,
		Isolation: p.kind.Isolation,
		Resources: p.kind.Resources,
		Image:     p.template.Image,
		Warm:      true,
	}
	var err error
	if s.forRestores {
		err = s.fleet.LaunchForRestore(ctx, spec)
	} else {
		request := p.kind.StartRequest(p.template)
		request.Rehearse = true
		err = s.fleet.Start(ctx, spec, request)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.booting, id)
	p.booting--
	if err == nil {
		p.ready = append(p.ready, id)
		s.wake() // the runner may be one too many by now
	} else if ctx.Err() == nil {
		p.lastFailure = time.Now()
		slog.Warn("cannot fill a warm pool", "template", p.template.Name, "error", err)
	}
}

// plan takes the surplus runners out of their pools, and returns the first pool that is short of a runner, or nil.
func (s *poolSet) plan() (surplus []string, short *pool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range slices.Backward(s.pools) {
		yielded := min(s.toYield, len(p.ready))
		surplus = append(surplus, p.ready[:yielded]...)
		p.ready = p.ready[yielded:]
		s.toYield -= yielded
	}
	s.toYield = 0

	inUse := 0 // the pools from this index on are empty, and can be forgotten
	for i, p := range s.pools {
		target := s.targetSizeLocked(i)
		if target > 0 || p.booting > 0 {
			inUse = i + 1
		}
		if len(p.ready) > target {
			surplus = append(surplus, p.ready[target:]...)
			p.ready = p.ready[:target]
		}
		mayBoot := time.Since(p.lastFailure) >= retryDelay && time.Since(s.lastNoRoom) >= retryDelay
		if short == nil && mayBoot && len(p.ready)+p.booting < target {
			short = p
		}
	}
	s.pools = s.pools[:inUse]
	return surplus, short
}
