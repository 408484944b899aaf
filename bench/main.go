// Command bench measures Paddock through its HTTP API, each figure beside a
// baseline from the same run. docs/performance.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/paddock-run/paddock/internal/selftest/mock"
	"github.com/paddock-run/paddock/test/harness"
)

var rounds = flag.Int("rounds", 40, "samples of each latency")

type bench struct {
	table *tabwriter.Writer
	// dir holds the baselines' bundles and files.
	dir   string
	world *mock.World
}

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run only the parts whose name has this text")
	flag.Parse()
	if err := run(context.Background(), *only); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, only string) error {
	dir, err := harness.TempDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	world, err := mock.Start()
	if err != nil {
		return err
	}
	defer world.Close()
	b := &bench{table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), dir: dir, world: world}
	fmt.Printf("%d CPUs, user %d; latencies are the median (and slowest) of %d rounds\n\n", runtime.NumCPU(), os.Geteuid(), *rounds)
	b.row("WORK", "PADDOCK", "BASELINE", "", "RATIO", "TARGET")
	for _, part := range []struct {
		name    string
		env     []string
		measure func(context.Context, *harness.Server) error
	}{
		{"pooled", nil, b.pooled},
		{"unpooled", []string{"PADDOCK_POOL_SIZE=0"}, b.unpooled},
		{"cells", nil, b.cells},
		{"volume", []string{"PADDOCK_POOL_SIZE=0"}, b.volume},
		{"transfer", []string{"PADDOCK_POOL_SIZE=0"}, b.transfer},
		{"gateway", []string{"PADDOCK_POOL_SIZE=0"}, b.gateway},
		{"fork", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.fork},
		{"rolling", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.rolling},
		{"microvm", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.microVM},
		{"scale", nil, b.scale},
	} {
		if !strings.Contains(part.name, only) {
			continue
		}
		log.Println("measuring:", part.name)
		s, err := harness.New(part.env...)
		if err != nil {
			return err
		}
		if err = cmp.Or(s.Reach(b.world), s.Start()); err == nil {
			err = part.measure(ctx, s)
		}
		if err := errors.Join(err, s.Close()); err != nil {
			return err
		}
	}
	return b.table.Flush()
}

func (b *bench) row(cells ...string) { fmt.Fprintln(b.table, strings.Join(cells, "\t")) }

func verdict(met bool, target string) string {
	if met {
		return target + ": met"
	}
	return target + ": MISSED"
}

// sample does some work, and returns how long the measured part of it took.
type sample func() (time.Duration, error)

// compare takes the samples in turn, so that a busy spell on the machine hits both.
func (b *bench) compare(work string, ours sample, baseline string, theirs sample, target float64) error {
	return b.compareFor(*rounds, work, ours, baseline, theirs, targetOf(target))
}

// judge says whether a median in milliseconds, or its ratio to the baseline's, meets a target.
type judge func(median, ratio float64) string

// targetOf judges the ratio. A target of 0 means that there is none.
func targetOf(target float64) judge {
	return func(_, ratio float64) string {
		if target == 0 {
			return ""
		}
		return verdict(ratio <= target, fmt.Sprintf("at most %gx", target))
	}
}

// compareFor is compare with its own number of rounds and its own judge.
func (b *bench) compareFor(rounds int, work string, ours sample, baseline string, theirs sample, judge judge) error {
	const warmUp = 3
	var times [2][]time.Duration
	for round := range warmUp + rounds {
		for i, take := range []sample{ours, theirs} {
			took, err := take()
			if err != nil {
				return fmt.Errorf("%s: %w", []string{work, baseline}[i], err)
			}
			if round >= warmUp {
				times[i] = append(times[i], took)
			}
		}
	}
	var medians [2]float64
	var cells [2]string
	for i, all := range times {
		slices.Sort(all)
		medians[i] = all[len(all)/2].Seconds() * 1000
		cells[i] = fmt.Sprintf("%.1f ms (%.0f)", medians[i], all[len(all)-1].Seconds()*1000)
	}
	ratio := medians[0] / medians[1]
	b.row(work, cells[0], baseline, cells[1], fmt.Sprintf("%.2fx", ratio), judge(medians[0], ratio))
	return nil
}
