package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// volume measures a volume against the sandbox's disk, and checks that listing files does not leak memory.
func (b *bench) volume(ctx context.Context, s *harness.Server) error {
	if os.Geteuid() != 0 {
		b.row("volumes", "not measured: they need root")
		return nil
	}
	if _, err := s.Client.CreateVolume(ctx, paddock.VolumeRequest{Name: "data"}); err != nil {
		return err
	}
	box, err := s.Client.Create(ctx, paddock.CreateRequest{Volumes: []paddock.Mount{{Volume: "data", Path: "/data"}}})
	if err != nil {
		return err
	}
	run := func(dir, script string) error {
		result, err := box.Run(ctx, paddock.CommandRequest{Script: script, Cwd: dir})
		if err == nil && !result.OK() {
			err = errors.New(result.Stderr)
		}
		return err
	}

	for _, work := range [][2]string{
		{"write 200 MB and sync it", "dd if=/dev/zero of=big bs=1M count=200 conv=fsync && rm big"},
		{
			"make, read and remove 1,000 files",
			"mkdir d && for i in $(seq 1000); do echo $i >d/$i; done && cat d/* >/dev/null && rm -r d",
		},
	} {
		in := func(dir string) sample { return timed(nil, func() error { return run(dir, work[1]) }, nil) }
		err := b.compare(5, "on a volume, "+work[0], in("/data"), "the sandbox's own disk", in("/tmp"), noTarget)
		if err != nil {
			return err
		}
	}

	var memory [2]float64
	if err := run("/data", "touch $(seq 2000)"); err != nil {
		return err
	}
	for i, listings := range []int{200, 1800} {
		if err := run("/data", fmt.Sprintf("for i in $(seq %d); do ls >/dev/null; done", listings)); err != nil {
			return err
		}
		memory[i] = pss(processesOf(s.Home))
	}
	b.row(
		"a sandbox's PSS after 2,000 listings of 2,000 files",
		fmt.Sprintf("%.1f MB", memory[1]/1e6),
		"after 200",
		fmt.Sprintf("%.1f MB", memory[0]/1e6),
		fmt.Sprintf("%.2fx", memory[1]/memory[0]),
		atMost(maxMemoryGrowth)(0, memory[1]/memory[0]),
	)
	return nil
}
