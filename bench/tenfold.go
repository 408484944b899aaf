package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// growth is work that is measured at its usual size and at ten times that size, each time on a new server.
type growth struct {
	// what is the row's name, with a %d for the size.
	what  string
	usual int
	// prepare sets up work of size n, and returns the function to measure.
	prepare func(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error)
}

var growths = []growth{
	{"copy out and in a folder of %d files", 2000, prepareCopy},
	{"list %d files", 2000, prepareList},
	{"follow %d MB of output", 50, prepareFollow},
	{"verify %d audit events", 10_000, prepareVerify},
	{"snapshot %d new files and start from that", 2000, prepareSnapshot},
	{"list, collect and check %d snapshots", 50, prepareCollect},
}

func prepareCopy(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
	work := func() error {
		name := rand.Text()
		local := filepath.Join(s.Dir, name)
		return errors.Join(box.Files.Download(ctx, "w", local), errOf(box.Files.Upload(ctx, local, name)))
	}
	return work, runScript(ctx, box, filesOf(n, 10_000))
}

func prepareList(ctx context.Context, _ *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
	work := func() error { return errOf(box.Files.List(ctx, "w", 2)) }
	return work, runScript(ctx, box, filesOf(n, 10_000))
}

func prepareFollow(ctx context.Context, _ *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
	return func() error {
		command, err := box.Start(ctx, paddock.CommandRequest{Script: fmt.Sprintf("yes | head -c %dMB", n)})
		if err != nil {
			return err
		}
		return errOf(command.Stream(ctx, paddock.StreamOptions{Stdout: io.Discard}))
	}, nil
}

func prepareVerify(ctx context.Context, s *harness.Server, _ *paddock.Sandbox, n int) (func() error, error) {
	const callers = 20
	work := func() error { return errOf(s.Client.VerifyAudit(ctx, "", paddock.VerifyRequest{})) }
	addEvent := func() error { return errOf(s.Client.Me(ctx)) }
	return work, inParallel(callers, func(int) error { return repeat(n/callers, addEvent) })
}

func prepareSnapshot(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
	return func() error {
		if err := runScript(ctx, box, filesOf(n, 10_000)); err != nil {
			return err
		}
		snap, err := box.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})
		if err != nil {
			return err
		}
		return errOf(s.Client.Create(ctx, paddock.CreateRequest{From: snap.ID}))
	}, nil
}

func prepareCollect(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
	work := func() error {
		return errors.Join(
			errOf(s.Client.ListSnapshots(ctx, paddock.SnapshotFilter{})),
			errOf(s.Client.CollectStorage(ctx)),
			errOf(s.Client.CheckStorage(ctx, false)),
		)
	}
	addSnapshot := func() error {
		return errors.Join(
			runScript(ctx, box, "head -c 100000 /dev/urandom >f"),
			errOf(box.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})),
		)
	}
	return work, repeat(n, addSnapshot)
}

// filesOf returns a script that writes n incompressible files, a hundred to a directory.
func filesOf(n, size int) string {
	return fmt.Sprintf(`python3 -c "
import os
for i in range(%d):
    os.makedirs(f'w/{i // 100}', exist_ok=True); open(f'w/{i // 100}/{i}', 'wb').write(os.urandom(%d))"`, n, size)
}

func runScript(ctx context.Context, box *paddock.Sandbox, source string) error {
	result, err := box.Run(ctx, paddock.CommandRequest{Script: source})
	if err == nil && !result.OK() {
		err = errors.New(result.Stderr)
	}
	return err
}

func repeat(n int, fn func() error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = fn()
	}
	return err
}

// measure returns the median milliseconds of three runs, and the server's peak memory in MB.
func (g growth) measure(ctx context.Context, n int) (took, memory float64, err error) {
	s, err := harness.New("PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.Start(); err != nil {
		return 0, 0, err
	}
	box, err := s.Client.Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return 0, 0, err
	}

	work, err := g.prepare(ctx, s, box, n)
	var times []float64
	for i := 0; i < 3 && err == nil; i++ {
		span, workErr := timed(nil, work, nil)()
		times = append(times, span.Seconds()*1000)
		err = workErr
	}
	if err != nil {
		return 0, 0, err
	}
	return percentile(times, 50), float64(harness.Kilobytes(s.PID(), "VmHWM")) / 1e6, nil
}

// tenfold checks that ten times the work takes at most ten times the time and memory.
func (b *bench) tenfold(ctx context.Context, _ *harness.Server) error {
	for _, g := range growths {
		usualTime, usualMemory, usualErr := g.measure(ctx, g.usual)
		took, memory, err := g.measure(ctx, 10*g.usual)
		if err := errors.Join(usualErr, err); err != nil {
			return fmt.Errorf("%s: %w", g.what, err)
		}
		b.row(
			fmt.Sprintf(g.what, 10*g.usual),
			fmt.Sprintf("%.0f ms, %.0f MB", took, memory),
			"a tenth",
			fmt.Sprintf("%.0f ms, %.0f MB", usualTime, usualMemory),
			fmt.Sprintf("%.1fx, %.2fx", took/usualTime, memory/usualMemory),
			verdict(max(took/usualTime, memory/usualMemory) <= 10, "at most 10x"),
		)
	}
	return nil
}
