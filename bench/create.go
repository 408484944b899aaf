package main

import (
	"context"
	"errors"
	"sync"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// echo is the command of every sample.
var echo = []string{"sh", "-c", "echo hi"}

func createAndEcho(ctx context.Context, s *harness.Server, req paddock.CreateRequest) sample {
	return createAnd(ctx, s, req, sayHi)
}

func createAnd(
	ctx context.Context,
	s *harness.Server,
	req paddock.CreateRequest,
	first func(context.Context, *paddock.Sandbox) error,
) sample {
	return func() (time.Duration, error) {
		time.Sleep(settle)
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

func (b *bench) pooled(ctx context.Context, s *harness.Server) error {
	runc, err := b.runc(ctx, echo)
	if err != nil {
		return err
	}
	return b.compare(
		*rounds,
		"create to first output, pool ready",
		createAndEcho(ctx, s, paddock.CreateRequest{}),
		"runc run",
		toOutput(runc),
		atMost(0.5),
	)
}

func (b *bench) unpooled(ctx context.Context, s *harness.Server) error {
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	return b.compare(
		*rounds,
		"create to first output, no pool",
		createAndEcho(ctx, s, paddock.CreateRequest{}),
		"runsc restore",
		shells.restoring(ctx, 1),
		atMost(1.1),
	)
}

// each makes n calls at once, and returns all their failures.
func each(n int, call func(i int) error) error {
	var all sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		all.Go(func() { errs[i] = call(i) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// crowd is sandboxes that are made and deleted all at once.
type crowd []*paddock.Sandbox

func (c crowd) create(ctx context.Context, s *harness.Server) error {
	return each(len(c), func(i int) (err error) {
		if c[i], err = s.Client.Create(ctx, paddock.CreateRequest{}); err != nil {
			return err
		}
		return sayHi(ctx, c[i])
	})
}

func (c crowd) delete(ctx context.Context) error {
	return each(len(c), func(i int) error { return c[i].Delete(ctx) })
}

func (b *bench) burst(ctx context.Context, s *harness.Server) error {
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	boxes := make(crowd, 100)
	ours := timed(nil, func() error { return boxes.create(ctx, s) }, func() error {
		defer time.Sleep(afterCrowd)
		return errors.Join(boxes.delete(ctx), s.AwaitPools(ctx))
	})
	return b.compare(
		min(*rounds, 5),
		"100 creates at once, to the last output",
		ours,
		"100 runsc restores",
		shells.restoring(ctx, len(boxes)),
		atMost(1.2),
	)
}
