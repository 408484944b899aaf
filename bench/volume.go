package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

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
		{"make, read and remove 1,000 files", "mkdir d && for i in $(seq 1000); do echo $i >d/$i; done && cat d/* >/dev/null && rm -r d"},
	} {
		in := func(dir string) sample { return timed(nil, func() error { return run(dir, work[1]) }, nil) }
		if err := b.compare(
			5,
			"on a volume, "+work[0],
			in("/data"),
			"the sandbox's own disk",
			in("/tmp"),
			noTarget,
		); err != nil {
			return err
		}
	}
	var held [2]float64
	err = run("/data", "touch $(seq 2000)")
	for i, listings := range []int{200, 1800} {
		err = cmp.Or(err, run("/data", fmt.Sprintf("for i in $(seq %d); do ls >/dev/null; done", listings)))
		held[i] = pss(processesOf(s.Home))
	}
	b.row(
		"a sandbox's PSS after 2,000 listings of 2,000 files",
		fmt.Sprintf("%.1f MB", held[1]/1e6),
		"after 200",
		fmt.Sprintf("%.1f MB", held[0]/1e6),
		fmt.Sprintf("%.2fx", held[1]/held[0]),
		atMost(flat)(0, held[1]/held[0]),
	)
	return err
}
