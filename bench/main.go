// Command bench measures Paddock through its HTTP API, and compares each figure with a baseline from the same run.
// docs/performance.md describes the method.
package main

import (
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

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/test/harness"
)

var rounds = flag.Int("rounds", 100, "samples of each latency that has a target")

// bench is the state that all parts of the benchmark share.
type bench struct {
	table *tabwriter.Writer
	// dir holds the baselines' bundles and files.
	dir   string
	world *mock.World
}

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run only these parts, with commas between them")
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
	fmt.Printf("%d CPUs, user %d; a latency is the median (and p99) of its rounds\n\n", runtime.NumCPU(), os.Geteuid())
	b.row("WORK", "PADDOCK", "BASELINE", "", "RATIO", "TARGET")
	for _, part := range []part{
		{"pooled", nil, b.pooled},
		{"unpooled", []string{"PADDOCK_POOL_SIZE=0"}, b.unpooled},
		{"burst", nil, b.burst},
		{"exec", nil, b.exec},
		{"idle", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_MAX_SANDBOXES=300"}, b.idle},
		{"cells", nil, b.cells},
		{"volume", []string{"PADDOCK_POOL_SIZE=0"}, b.volume},
		{"transfer", []string{"PADDOCK_POOL_SIZE=0"}, b.transfer},
		{"gateway", []string{"PADDOCK_POOL_SIZE=0"}, b.gateway},
		{"fork", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.fork},
		{"travel", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.travel},
		{"rolling", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.rolling},
		{"tenfold", []string{"PADDOCK_POOL_SIZE=0"}, b.tenfold},
		{"microvm", []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}, b.microVM},
		{"scale", nil, b.scale},
	} {
		if only != "" && !slices.Contains(strings.Split(only, ","), part.name) {
			continue
		}
		log.Println("measuring:", part.name)
		if err := part.run(ctx, world); err != nil {
			return errors.Join(err, b.table.Flush())
		}
	}
	return b.table.Flush()
}

// part is a group of measurements that -only can select.
type part struct {
	name string
	// env configures the part's server.
	env     []string
	measure func(context.Context, *harness.Server) error
}

// run takes the part's measurements on a new server.
func (p part) run(ctx context.Context, world *mock.World) (err error) {
	s, err := harness.New(p.env...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	if err := s.Reach(world); err != nil {
		return err
	}
	if err := s.Start(); err != nil {
		return err
	}
	return p.measure(ctx, s)
}

func (b *bench) row(cells ...string) { fmt.Fprintln(b.table, strings.Join(cells, "\t")) }
