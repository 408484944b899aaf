package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// microVM measures microVMs against gVisor. Each row names the isolation backend, so that a figure from emulation
// cannot be mistaken for a figure from KVM.
func (b *bench) microVM(ctx context.Context, s *harness.Server) error {
	ours, err := s.Client.Create(ctx, paddock.CreateRequest{Isolation: "microvm"})
	if paddock.ErrorCode(err) == "isolation_unavailable" {
		log.Printf("not measured: %v\nPADDOCK_MICROVM_ACCEL=tcg measures them under emulation", err)
		return nil
	}
	if err != nil {
		return err
	}
	theirs, err := s.Client.Create(ctx, paddock.CreateRequest{Isolation: "gvisor"})
	if err != nil {
		return err
	}

	for _, work := range []struct {
		name string
		of   func(*paddock.Sandbox) sample
	}{
		{"create to first output, no pool", func(box *paddock.Sandbox) sample {
			return createAndEcho(ctx, s, paddock.CreateRequest{Isolation: box.Isolation})
		}},
		{"fork to the child's first output", func(box *paddock.Sandbox) sample { return forkAnd(ctx, box, sayHi) }},
		{"resume to first output", func(box *paddock.Sandbox) sample {
			return timed(func() error { return errOf(box.Pause(ctx)) }, func() error { return sayHi(ctx, box) }, nil)
		}},
	} {
		err := b.compare(min(*rounds, 10), ours.Wall+": "+work.name, work.of(ours), "gVisor", work.of(theirs), noTarget)
		if err != nil {
			return err
		}
	}

	var stored, memory [2]float64
	for i, box := range []*paddock.Sandbox{ours, theirs} {
		if stored[i], memory[i], err = footprint(ctx, s, box); err != nil {
			return err
		}
	}
	for name, sizes := range map[string][2]float64{
		"first checkpoint, as stored":    stored,
		"each of 10 idle sandboxes, PSS": memory,
	} {
		b.row(
			ours.Wall+": "+name,
			fmt.Sprintf("%.1f MB", sizes[0]/1e6),
			"gVisor",
			fmt.Sprintf("%.1f MB", sizes[1]/1e6),
			fmt.Sprintf("%.2fx", sizes[0]/sizes[1]),
			"",
		)
	}
	return nil
}

// footprint deletes the given sandbox and creates ten with the same isolation. It returns the stored size of a first
// checkpoint and the mean PSS, both in bytes.
func footprint(ctx context.Context, s *harness.Server, like *paddock.Sandbox) (stored, memory float64, err error) {
	const count = 10
	if err := like.Delete(ctx); err != nil {
		return 0, 0, err
	}

	others := strings.Join(s.Runners(), " ")
	boxes := make([]*paddock.Sandbox, count)
	for i := range boxes {
		if boxes[i], err = s.Client.Create(ctx, paddock.CreateRequest{Isolation: like.Isolation}); err != nil {
			return 0, 0, err
		}
		if err := sayHi(ctx, boxes[i]); err != nil {
			return 0, 0, err
		}
	}

	for _, runner := range s.Runners() {
		if !strings.Contains(others, runner) {
			memory += pss(processesOf(runner)) / count
		}
	}
	snap, err := boxes[0].Snapshot(ctx, paddock.SnapshotRequest{})
	if err != nil {
		return 0, 0, err
	}
	for _, box := range boxes {
		err = errors.Join(err, box.Delete(ctx))
	}
	return float64(snap.Added), memory, err
}
