package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// guests are what a sandbox runs while it is forked.
var guests = []struct{ name, script string }{
	{"idle", "true"},
	{"200 MB", `python3 -c 'import os, time; held = os.urandom(200 << 20); open("ready", "w"); time.sleep(1e6)' >/dev/null 2>&1 &
		until [ -e ready ]; do sleep 0.05; done`},
}

func sayHi(ctx context.Context, box *paddock.Sandbox) error {
	result, err := box.Run(ctx, paddock.CommandRequest{Argv: echo})
	if err == nil && result.Stdout != "hi\n" {
		err = fmt.Errorf("the output was %q", result.Stdout)
	}
	return err
}

// timed measures work, after before and ahead of after. Either may be nil.
func timed(before, work, after func() error) sample {
	return func() (took time.Duration, err error) {
		if before != nil {
			err = before()
		}
		if time.Sleep(settle); err == nil {
			began := time.Now()
			err = work()
			took = time.Since(began)
		}
		if after != nil && err == nil {
			err = after()
		}
		return took, err
	}
}

func (b *bench) fork(ctx context.Context, s *harness.Server) error {
	for _, guest := range guests {
		box, err := s.Client.Create(ctx, paddock.CreateRequest{})
		if err != nil {
			return err
		}
		twin, err := b.bareGuest(ctx, box, guest.script)
		if err != nil {
			return err
		}
		if _, err = box.Run(ctx, paddock.CommandRequest{Script: guest.script}); err == nil {
			err = b.travel(ctx, guest.name, box, twin)
		}
		if err := errors.Join(err, twin.close(), box.Delete(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func forkAndEcho(ctx context.Context, box *paddock.Sandbox) sample {
	var children []*paddock.Sandbox
	fork := func() (err error) {
		if children, err = box.Fork(ctx, paddock.ForkRequest{}); err != nil {
			return err
		}
		return sayHi(ctx, children[0])
	}
	// The parent's files are stored a moment after a fork, which must not fall into the baseline's time.
	discard := func() error {
		return errors.Join(errOf(children[0].Changes(ctx, paddock.ChangesRequest{})), children[0].Delete(ctx))
	}
	return timed(nil, fork, discard)
}

func (b *bench) travel(ctx context.Context, name string, box *paddock.Sandbox, twin *bare) error {
	past, err := box.Snapshot(ctx, paddock.SnapshotRequest{})
	if err != nil {
		return err
	}
	pause, wake := func() error { return errOf(box.Pause(ctx)) }, func() error { return sayHi(ctx, box) }
	rewind := func() error {
		return errors.Join(errOf(box.Rewind(ctx, paddock.RewindRequest{Snapshot: past.ID})), wake())
	}
	checkpoint, restore := func() error { return twin.checkpoint(ctx) }, func() error { return twin.restore(ctx) }
	both := timed(nil, func() error { return errors.Join(checkpoint(), restore()) }, twin.tidy)
	return errors.Join(
		b.compare("fork to the child's first output, "+name, forkAndEcho(ctx, box), "runsc checkpoint + restore", both, 1.3),
		b.compare("pause, "+name, timed(nil, pause, wake), "runsc checkpoint", timed(nil, checkpoint, twin.tidy), 0),
		b.compare("resume to first output, "+name, timed(pause, wake, nil), "runsc restore", timed(checkpoint, restore, twin.tidy), 0),
		b.compare("rewind to first output, "+name, timed(nil, rewind, nil), "runsc checkpoint + restore", both, 0),
	)
}

func errOf[T any](_ T, err error) error { return err }
