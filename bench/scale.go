package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

const (
	// few and many are the numbers of sandboxes in the two databases.
	few  = 10_000
	many = 100_000
	// rate makes this many calls, atOnce at a time.
	creates = 2000
	atOnce  = 32
)

// scale measures the server alone: two replicas on PostgreSQL, with simulated runners.
func (b *bench) scale(ctx context.Context, _ *harness.Server) error {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	postgres, err := harness.NewPostgres(harness.PostgresOptions{})
	if err != nil {
		return err
	}
	defer postgres.Close()
	pods, err := simulate()
	if err != nil {
		return err
	}
	defer pods.listener.Close()

	sized := map[int]*installation{few: {}, many: {}}
	for n, in := range sized {
		err := in.start(ctx, filepath.Join(b.dir, fmt.Sprint(n)), postgres, pods)
		defer in.close()
		if err == nil {
			err = in.fill(ctx, n)
		}
		if err != nil {
			return err
		}
	}

	for _, read := range []struct {
		work string
		path func(in *installation, i int) string
	}{
		{"find by ID", func(in *installation, i int) string { return "/" + in.ids[i] }},
		{"find by name", func(_ *installation, i int) string { return fmt.Sprint("/box-", i) }},
		{"list 100", func(*installation, int) string { return "?limit=100" }},
		{"list those running", func(*installation, int) string { return "?state=running" }},
		{"list by a label", func(_ *installation, i int) string { return fmt.Sprint("?label=run%3D", i/10) }},
	} {
		of := func(in *installation) sample {
			i := 0
			return func() (time.Duration, error) {
				i = (i + 7919) % len(in.ids) // A prime stride spreads the reads over the table.
				return in.get(ctx, read.path(in, i))
			}
		}
		err := b.compare(2**rounds,
			"simulated: "+read.work+", of 100,000", of(sized[many]),
			"of 10,000", of(sized[few]),
			atMost(1.5))
		if err != nil {
			return err
		}
	}
	return b.churn(ctx, sized[many])
}

// get measures one request for a path under /v1/sandboxes.
func (in *installation) get(ctx context.Context, path string) (time.Duration, error) {
	e := in.clients[0].Endpoint()
	began := time.Now()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL+"/v1/sandboxes"+path, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+e.APIKey)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if res.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, body)
	}
	return time.Since(began), err
}

// cost is what this process and the database have used so far.
type cost struct {
	at             time.Time
	cpu            time.Duration
	memory, stored float64
}

func (in *installation) cost(ctx context.Context) (c cost, err error) {
	err = in.db.QueryRow(ctx, "SELECT pg_database_size(current_database())::float8").Scan(&c.stored)
	if err != nil {
		return c, err
	}

	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return c, err
	}
	c.at = time.Now()
	c.cpu = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	c.memory = float64(memory.HeapInuse + memory.StackInuse)
	return c, nil
}

// rate calls do many times concurrently, and returns the calls per second.
func rate(do func(i int) error) (float64, error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	began := time.Now()
	for i := range creates {
		group.Go(func() error { return do(i) })
	}
	err := group.Wait()
	return creates / time.Since(began).Seconds(), err
}

// churn creates sandboxes in one team through both replicas, leaves them idle, and then deletes each sandbox through
// the replica that did not create it.
func (b *bench) churn(ctx context.Context, in *installation) error {
	const rest = 35 * time.Second // long enough for every supervisor to poll its sandbox
	if _, err := in.db.Exec(ctx, "CREATE TABLE bare (n int)"); err != nil {
		return err
	}
	bare, err := rate(func(i int) error {
		_, err := in.db.Exec(ctx, "INSERT INTO bare VALUES ($1)", i)
		return err
	})

	var costs []cost
	recordCost := func() {
		c, costErr := in.cost(ctx)
		costs = append(costs, c)
		err = errors.Join(err, costErr)
	}
	ids := make([]string, creates)
	recordCost()
	created, createErr := rate(func(i int) error {
		box, err := in.clients[i%2].Create(ctx, paddock.CreateRequest{})
		if err == nil {
			ids[i] = box.ID
		}
		return err
	})
	recordCost()
	time.Sleep(rest)
	recordCost()
	deleted, deleteErr := rate(func(i int) error { return in.clients[(i+1)%2].Sandbox(ids[i]).Delete(ctx) })
	recordCost()
	if err := errors.Join(err, createErr, deleteErr); err != nil {
		return err
	}

	perSecond := func(n float64) string { return fmt.Sprintf("%.0f a second", n) }
	cpu := func(step int) float64 { return (costs[step+1].cpu - costs[step].cpu).Seconds() * 1000 / creates }
	b.row(
		"simulated: create, beside 100,000",
		perSecond(created),
		"a synced INSERT",
		perSecond(bare),
		fmt.Sprintf("%.3fx", created/bare),
		verdict(created >= 100, "at least 100 a second"),
	)
	b.row("simulated: delete", perSecond(deleted), "a synced INSERT", perSecond(bare),
		fmt.Sprintf("%.3fx", deleted/bare), "")
	b.row("simulated: control's CPU, to create and delete", fmt.Sprintf("%.1f + %.1f ms", cpu(0), cpu(2)), "", "", "", "")
	idleCPUs := cpu(1) / costs[2].at.Sub(costs[1].at).Seconds()
	idleMiB := (costs[2].memory - costs[0].memory) / creates * 1000 / (1 << 20)
	b.row("simulated: control, for 1,000 that run", fmt.Sprintf("%.3f CPUs, %.0f MiB", idleCPUs, idleMiB), "", "", "", "")
	b.row("simulated: database, for one sandbox's life",
		fmt.Sprintf("%.1f KiB", (costs[3].stored-costs[0].stored)/creates/1024), "", "", "", "")
	return nil
}
