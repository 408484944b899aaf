package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// workloads are the programs that a sandbox runs while it is paused and rewound.
var workloads = []struct{ name, script string }{
	{"idle", "true"},
	{
		"200 MB",
		`python3 -c 'import os, time; held = os.urandom(200 << 20); open("ready", "w"); time.sleep(1e6)' >/dev/null 2>&1 &
		until [ -e ready ]; do sleep 0.05; done`,
	},
}

func sayHi(ctx context.Context, box *paddock.Sandbox) error {
	result, err := box.Run(ctx, paddock.CommandRequest{Argv: echo})
	if err == nil && result.Stdout != "hi\n" {
		err = fmt.Errorf("the output was %q", result.Stdout)
	}
	return err
}

const (
	// loadPandas builds the interpreter state that a fork must carry over.
	loadPandas = "import pandas as pd; df = pd.DataFrame({'a': [1, 2, 3]})"
	// sumColumn is the child's first cell, which reads that state.
	sumColumn = "df.a.sum().item()"
)

// fork measures the two operations that have targets: a fork with pandas loaded, and a resume.
func (b *bench) fork(ctx context.Context, s *harness.Server) error {
	err := b.withTwin(ctx, s, "code", func(box *paddock.Sandbox, twin *bare) error {
		if err := evaluate(ctx, box, "python", loadPandas, ""); err != nil {
			return err
		}
		if err := twin.parent.evaluate(ctx, loadPandas, ""); err != nil {
			return err
		}

		ours := forkAnd(ctx, box, func(ctx context.Context, child *paddock.Sandbox) error {
			return evaluate(ctx, child, "python", sumColumn, "6")
		})
		theirs := timed(nil, func() error {
			if err := errors.Join(twin.checkpoint(ctx), twin.restore(ctx)); err != nil {
				return err
			}
			return twin.child.evaluate(ctx, sumColumn, "6")
		}, twin.discardChild)
		return b.compare(*rounds,
			"fork with pandas loaded, to the child's first result", ours,
			"runsc checkpoint + restore", theirs,
			atMost(1))
	})
	return errors.Join(err, b.withTwin(ctx, s, "base", func(box *paddock.Sandbox, twin *bare) error {
		return b.resume(ctx, *rounds, "idle", box, twin)
	}))
}

// withTwin calls measure with a new sandbox and a bare guest of the same template, then removes both.
func (b *bench) withTwin(
	ctx context.Context,
	s *harness.Server,
	template string,
	measure func(*paddock.Sandbox, *bare) error,
) error {
	box, err := s.Client.Create(ctx, paddock.CreateRequest{Template: template})
	if err != nil {
		return err
	}
	twin, err := b.newBare(ctx, box)
	if err != nil {
		return err
	}
	return errors.Join(measure(box, twin), twin.close(), box.Delete(ctx))
}

// forkAnd returns a sample that measures forking box and doing the child's first piece of work.
func forkAnd(ctx context.Context, box *paddock.Sandbox, first func(context.Context, *paddock.Sandbox) error) sample {
	var children []*paddock.Sandbox
	fork := func() (err error) {
		if children, err = box.Fork(ctx, paddock.ForkRequest{}); err != nil {
			return err
		}
		return first(ctx, children[0])
	}
	// The parent's files are stored shortly after a fork. Changes waits for that, so that the work does not count toward
	// the baseline's time.
	discard := func() error {
		return errors.Join(errOf(children[0].Changes(ctx, paddock.ChangesRequest{})), children[0].Delete(ctx))
	}
	return timed(nil, fork, discard)
}

func (b *bench) resume(ctx context.Context, rounds int, name string, box *paddock.Sandbox, twin *bare) error {
	ours := timed(func() error { return errOf(box.Pause(ctx)) }, func() error { return sayHi(ctx, box) }, nil)
	theirs := timed(
		func() error { return twin.checkpoint(ctx) },
		func() error { return twin.restoreAndEcho(ctx) },
		twin.discardChild,
	)
	return b.compare(rounds, "resume to first output, "+name, ours, "runsc restore", theirs, atMost(1.5))
}

// travel measures pause, rewind and resume, for an idle sandbox and for a sandbox that uses much memory.
func (b *bench) travel(ctx context.Context, s *harness.Server) (err error) {
	rounds := min(*rounds, fewRounds)
	for i, workload := range workloads {
		err = errors.Join(err, b.withTwin(ctx, s, "base", func(box *paddock.Sandbox, twin *bare) error {
			if _, err := box.Run(ctx, paddock.CommandRequest{Script: workload.script}); err != nil {
				return err
			}
			if _, err := twin.parent.run(ctx, &guestpb.StartRequest{Script: workload.script}); err != nil {
				return err
			}

			err := b.compareHistory(ctx, rounds, workload.name, box, twin)
			if i == 0 { // The "fork" part already measures resuming an idle sandbox.
				return err
			}
			return errors.Join(err, b.resume(ctx, rounds, workload.name, box, twin))
		}))
	}
	return err
}

func (b *bench) compareHistory(ctx context.Context, rounds int, name string, box *paddock.Sandbox, twin *bare) error {
	past, err := box.Snapshot(ctx, paddock.SnapshotRequest{})
	if err != nil {
		return err
	}

	pause := func() error { return errOf(box.Pause(ctx)) }
	wake := func() error { return sayHi(ctx, box) }
	rewind := func() error {
		return errors.Join(errOf(box.Rewind(ctx, paddock.RewindRequest{Snapshot: past.ID})), wake())
	}
	checkpoint := func() error { return twin.checkpoint(ctx) }

	return errors.Join(
		b.compare(rounds,
			"pause, "+name, timed(nil, pause, wake),
			"runsc checkpoint", timed(nil, checkpoint, twin.discardChild),
			noTarget),
		b.compare(rounds,
			"rewind to first output, "+name, timed(nil, rewind, nil),
			"runsc checkpoint + restore", twin.forking(ctx),
			noTarget),
	)
}

// errOf drops a call's result and keeps its error.
func errOf[T any](_ T, err error) error { return err }
