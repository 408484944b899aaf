package main

import (
	"context"
	"errors"
	"sync"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// echo is the command that every sample runs.
var echo = []string{"sh", "-c", "echo hi"}

func createAndEcho(ctx context.Context, s *harness.Server, req paddock.CreateRequest) sample {
	return createAnd(ctx, s, req, sayHi)
}

// createAnd returns a sample that measures creating a sandbox and doing its first piece of work. Deleting the sandbox
// and refilling the warm pools are not measured.
func createAnd(
	ctx context.Context,
	s *harness.Server,
	req paddock.CreateRequest,
	first func(context.Context, *paddock.Sandbox) error,
) sample {
	return func() (time.Duration, error) {
		time.Sleep(cooldown)
		began := time.Now()
		box, err := s.Client.Create(ctx, req)
		if err != nil {
			return 0, err
		}
		err = first(ctx, box)
		took := time.Since(began)
		return took, errors.Join(err, box.Delete(ctx), s.AwaitPools(ctx))
	}
}

// pooled measures creating a sandbox from the warm pool.
func (b *bench) pooled(ctx context.Context, s *harness.Server) error {
	runc, err := b.runc(ctx, echo)
	if err != nil {
		return err
	}
	return b.compare(*rounds,
		"create to first output, pool ready", createAndEcho(ctx, s, paddock.CreateRequest{}),
		"runc run", timeToOutput(runc),
		atMost(0.5))
}

// unpooled measures creating a sandbox when there is no warm pool.
func (b *bench) unpooled(ctx context.Context, s *harness.Server) error {
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	return b.compare(*rounds,
		"create to first output, no pool", createAndEcho(ctx, s, paddock.CreateRequest{}),
		"runsc restore", shells.restoring(ctx, 1),
		atMost(1.1))
}

// inParallel makes n calls at once and joins their errors.
func inParallel(n int, call func(i int) error) error {
	var all sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		all.Go(func() { errs[i] = call(i) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// fleet is a group of sandboxes that are created all at once and deleted all at once.
type fleet []*paddock.Sandbox

func (f fleet) create(ctx context.Context, s *harness.Server) error {
	return inParallel(len(f), func(i int) (err error) {
		if f[i], err = s.Client.Create(ctx, paddock.CreateRequest{}); err != nil {
			return err
		}
		return sayHi(ctx, f[i])
	})
}

func (f fleet) delete(ctx context.Context) error {
	return inParallel(len(f), func(i int) error { return f[i].Delete(ctx) })
}

// burst measures creating 100 sandboxes at once.
func (b *bench) burst(ctx context.Context, s *harness.Server) error {
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	boxes := make(fleet, 100)
	ours := timed(nil, func() error { return boxes.create(ctx, s) }, func() error {
		defer time.Sleep(fleetCooldown)
		return errors.Join(boxes.delete(ctx), s.AwaitPools(ctx))
	})
	return b.compare(min(*rounds, 5),
		"100 creates at once, to the last output", ours,
		"100 runsc restores", shells.restoring(ctx, len(boxes)),
		atMost(1.2))
}
