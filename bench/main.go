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
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/test/harness"
)

var (
	rounds        = flag.Int("rounds", 100, "samples of each latency that has a target")
	workspacePool = flag.Int("pool", 2, "the pool size in the workspace parts; with 0, no runners wait for a fork")
)

// bench is the state that all parts of the benchmark share.
type bench struct {
	table *tabwriter.Writer
	// dir holds the baselines' bundles and files.
	dir   string
	world *mock.World
}

func main() {
	log.SetFlags(0)
	if config := os.Getenv(bareWorkerVariable); config != "" {
		if err := runBareWorker(context.Background(), config); err != nil {
			log.Fatal(err)
		}
		return
	}

	only := flag.String("only", "", "run only these parts or groups, such as exec,workspace/fork,rootless")
	flag.Parse()
	// An interrupted run stops its server, and prints the rows that it has.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *only)
	stop()
	if err != nil {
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
	parts, err := choose(b.parts(), only)
	if err != nil {
		return err
	}
	fmt.Printf("%d CPUs, user %d; a latency is the median (and p99) of its rounds\n\n", runtime.NumCPU(), os.Geteuid())
	b.row("WORK", "PADDOCK", "BASELINE", "", "RATIO", "TARGET")
	for _, part := range parts {
		log.Println("measuring:", part.name)
		if err := part.run(ctx, world); err != nil {
			return errors.Join(err, b.table.Flush())
		}
	}
	return b.table.Flush()
}

func (b *bench) parts() []part {
	noPool := []string{"PADDOCK_POOL_SIZE=0"}
	noPoolOrSnapshots := []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off"}
	return slices.Concat([]part{
		{name: "pooled", measure: b.pooled},
		{name: "unpooled", env: noPool, measure: b.unpooled},
		{name: "burst", measure: b.burst},
		{name: "exec", measure: b.exec},
		{name: "idle", env: []string{"PADDOCK_POOL_SIZE=0", "PADDOCK_MAX_SANDBOXES=300"}, measure: b.idle},
		{name: "cells", measure: b.cells},
		{name: "volume", env: noPool, measure: b.volume},
		{name: "transfer", env: noPool, measure: b.transfer},
		{name: "gateway", env: noPool, measure: b.gateway},
		{name: "fork", env: noPoolOrSnapshots, measure: b.fork},
		{name: "travel", env: noPoolOrSnapshots, measure: b.travel},
		{name: "tenfold", env: noPool, measure: b.tenfold},
		{name: "microvm", env: noPoolOrSnapshots, measure: b.microVM},
		{name: "scale", measure: b.scale},
	}, b.workspaceParts("workspace", false), b.workspaceParts("rootless", true))
}

// choose returns the parts that the flag -only names, or all parts if the flag is empty.
func choose(parts []part, only string) ([]part, error) {
	chosen := parts
	if only != "" {
		chosen = nil
		for name := range strings.SplitSeq(only, ",") {
			named := slices.DeleteFunc(slices.Clone(parts), func(p part) bool {
				return p.name != name && !strings.HasPrefix(p.name, name+"/")
			})
			if len(named) == 0 {
				return nil, fmt.Errorf("there is no part %q; bench/main.go and bench/workspace.go list the parts", name)
			}
			chosen = append(chosen, named...)
		}
	}
	// For an ordinary user, the rootless parts would only repeat the workspace parts.
	return slices.DeleteFunc(chosen, func(p part) bool { return p.rootless && os.Geteuid() != 0 }), nil
}

// part is a group of measurements that -only can select.
type part struct {
	name string
	// env configures the part's server.
	env []string
	// rootless makes root run the server as an ordinary user.
	rootless bool
	measure  func(context.Context, *harness.Server) error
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
	if p.rootless {
		if err := s.DropRoot(); err != nil {
			return err
		}
	}
	if err := s.Start(); err != nil {
		return err
	}
	return p.measure(ctx, s)
}

func (b *bench) row(cells ...string) { fmt.Fprintln(b.table, strings.Join(cells, "\t")) }
