package main

import (
	"context"
	"errors"
	"os/exec"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// exec measures running a command in an existing sandbox, through the SDK and through the CLI.
func (b *bench) exec(ctx context.Context, s *harness.Server) (err error) {
	box, err := s.Client.Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return err
	}
	runc, err := b.runc(ctx, []string{"true"})
	if err != nil {
		return err
	}
	shells, err := b.bareShells(ctx)
	if err != nil {
		return err
	}
	if err := s.AwaitPools(ctx); err != nil {
		return err
	}
	_, err = shells.restore(ctx, 1)
	defer func() { err = errors.Join(err, shells.stop(ctx)) }()
	if err != nil {
		return err
	}

	ours := timed(nil, func() error { return sayHi(ctx, box) }, nil)
	theirs := timeToOutput(func() *exec.Cmd {
		return shells.runsc(ctx, 0, append([]string{"exec", "bare"}, echo...)...)
	})
	cli := timed(nil, func() error { return s.Command("exec", box.ID, "--", "true").Run() }, nil)
	runcRun := timed(nil, func() error { return runc().Run() }, nil)
	return errors.Join(
		b.compare(*rounds, "a command in a running sandbox", ours, "runsc exec", theirs, atMost(0.8)),
		b.compare(*rounds, "paddock exec ID -- true, the whole process", cli, "runc run", runcRun, atMost(0.8)),
	)
}
