package main

import (
	"context"
	"errors"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// settle lets the kernel finish tearing down the last sample, which it does in the background.
const settle = 150 * time.Millisecond

// echo is the command of every sample.
var echo = []string{"sh", "-c", "echo hi"}

func createAndEcho(ctx context.Context, s *harness.Server, req paddock.CreateRequest) sample {
	return createAnd(ctx, s, req, sayHi)
}

func createAnd(ctx context.Context, s *harness.Server, req paddock.CreateRequest, first func(context.Context, *paddock.Sandbox) error) sample {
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
	baseline, err := b.runcRun(ctx)
	if err != nil {
		return err
	}
	return b.compare("create to first output, pool ready", createAndEcho(ctx, s, paddock.CreateRequest{}), "runc run", baseline, 1.0)
}

func (b *bench) unpooled(ctx context.Context, s *harness.Server) error {
	baseline, err := b.runscRestore(ctx)
	if err != nil {
		return err
	}
	return b.compare("create to first output, no pool", createAndEcho(ctx, s, paddock.CreateRequest{}), "runsc restore", baseline, 1.5)
}
