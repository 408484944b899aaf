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

// grown is work whose size is n, in a server that has done nothing else.
type grown struct {
	what  string
	usual int
	// prepare returns what is measured.
	prepare func(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error)
}

var growths = []grown{
	{
		"copy out and in a folder of %d files",
		2000,
		func(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
			return func() error {
				name := rand.Text()
				local := filepath.Join(s.Dir, name)
				return errors.Join(box.Files.Download(ctx, "w", local), errOf(box.Files.Upload(ctx, local, name)))
			}, script(ctx, box, filesOf(n, 10_000))
		},
	},
	{
		"list %d files",
		2000,
		func(ctx context.Context, _ *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
			return func() error { return errOf(box.Files.List(ctx, "w", 2)) }, script(ctx, box, filesOf(n, 10_000))
		},
	},
	{
		"follow %d MB of output",
		50,
		func(ctx context.Context, _ *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
			return func() error {
				command, err := box.Start(ctx, paddock.CommandRequest{Script: fmt.Sprintf("yes | head -c %dMB", n)})
				if err != nil {
					return err
				}
				return errOf(command.Stream(ctx, paddock.StreamOptions{Stdout: io.Discard}))
			}, nil
		},
	},
	{
		"verify %d audit events",
		10_000,
		func(ctx context.Context, s *harness.Server, _ *paddock.Sandbox, n int) (func() error, error) {
			const callers = 20
			return func() error { return errOf(s.Client.VerifyAudit(ctx, "", paddock.VerifyRequest{})) },
				each(callers, func(int) error { return repeat(n/callers, func() error { return errOf(s.Client.Me(ctx)) }) })
		},
	},
	{
		"snapshot %d new files and start from that",
		2000,
		func(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
			return func() error {
				err := script(ctx, box, filesOf(n, 10_000))
				snap, snapshotErr := box.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})
				if err := errors.Join(err, snapshotErr); err != nil {
					return err
				}
				return errOf(s.Client.Create(ctx, paddock.CreateRequest{From: snap.ID}))
			}, nil
		},
	},
	{
		"list, collect and check %d snapshots",
		50,
		func(ctx context.Context, s *harness.Server, box *paddock.Sandbox, n int) (func() error, error) {
			return func() error {
					return errors.Join(
						errOf(s.Client.ListSnapshots(ctx, paddock.SnapshotFilter{})),
						errOf(s.Client.CollectStorage(ctx)),
						errOf(s.Client.CheckStorage(ctx, false)),
					)
				}, repeat(n, func() error {
					return errors.Join(
						script(ctx, box, "head -c 100000 /dev/urandom >f"),
						errOf(box.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})),
					)
				})
		},
	},
}

// filesOf makes n files that do not compress, a hundred to a folder.
func filesOf(n, size int) string {
	return fmt.Sprintf(`python3 -c "
import os
for i in range(%d):
    os.makedirs(f'w/{i // 100}', exist_ok=True); open(f'w/{i // 100}/{i}', 'wb').write(os.urandom(%d))"`, n, size)
}

func script(ctx context.Context, box *paddock.Sandbox, script string) error {
	result, err := box.Run(ctx, paddock.CommandRequest{Script: script})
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

// measure returns the median milliseconds of three goes, and the server's peak of memory in MB.
func (g grown) measure(ctx context.Context, n int) (took, memory float64, err error) {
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
			fmt.Sprintf(
				"%.1fx, %.2fx",
				took/usualTime,
				memory/usualMemory,
			),
			verdict(max(took/usualTime, memory/usualMemory) <= 10, "at most 10x"),
		)
	}
	return nil
}
