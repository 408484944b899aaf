package main

import (
	"cmp"
	"context"
	"errors"
	"os/exec"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func (b *bench) exec(ctx context.Context, s *harness.Server) (err error) {
	box, createErr := s.Client.Create(ctx, paddock.CreateRequest{})
	runc, runcErr := b.runc(ctx, []string{"true"})
	shells, err := b.bareShells(ctx)
	if err := cmp.Or(createErr, runcErr, err, s.AwaitPools(ctx)); err != nil {
		return err
	}
	_, err = shells.restore(ctx, 1)
	defer func() { err = errors.Join(err, shells.stop(ctx)) }()
	if err != nil {
		return err
	}
	ours := timed(nil, func() error { return sayHi(ctx, box) }, nil)
	theirs := toOutput(func() *exec.Cmd { return shells.runsc(ctx, 0, append([]string{"exec", "bare"}, echo...)...) })
	cli := timed(nil, func() error { return s.Command("exec", box.ID, "--", "true").Run() }, nil)
	return errors.Join(
		b.compare(*rounds, "a command in a running sandbox", ours, "runsc exec", theirs, atMost(0.8)),
		b.compare(
			*rounds,
			"paddock exec ID -- true, the whole process",
			cli,
			"runc run",
			timed(nil, func() error { return runc().Run() }, nil),
			atMost(0.8),
		),
	)
}
