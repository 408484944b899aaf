package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// storageSettings are those of a server's snapshots and keys.
type storageSettings struct {
	schedule                          string
	checkpointEvery, grace, keyChecks paddock.Duration
	checkpointMax                     paddock.Size
}

func (s *storageSettings) register(flags *pflag.FlagSet, c *server.Config) {
	*s = storageSettings{checkpointEvery: 10 * paddock.Minute, checkpointMax: 256 * paddock.MiB, grace: 10 * paddock.Minute, keyChecks: 10 * paddock.Second}
	flags.StringVar(&c.Storage, "storage", "", "where snapshots go: a folder, or a `URL` such as s3://BUCKET/PREFIX (default store in the home)")
	flags.StringVar(&s.schedule, "snapshot-schedule", snapshot.DefaultSchedule, "which rolling snapshots are taken and kept, as `EVERY:FOR` tiers, or off")
	flags.Var(durationFlag(&s.checkpointEvery), "checkpoint-every", "the least time between rolling checkpoints; 0 turns them off")
	flags.Var(sizeFlag(&s.checkpointMax), "checkpoint-max", "the most memory and disk that a sandbox may use and still get them")
	flags.Var(durationFlag(&s.grace), "storage-grace", "how long data that is no longer needed stays in the storage")
	flags.Var(durationFlag(&s.keyChecks), "key-check-every", "how often teams' own keys are tried; three failures in a row revoke one")
}

func (s *storageSettings) apply(c *server.Config) (err error) {
	if c.Snapshots.Schedule, err = snapshot.ParseSchedule(s.schedule); err != nil {
		return fmt.Errorf("snapshot-schedule: %w", err)
	}
	c.Snapshots.CheckpointEvery = time.Duration(s.checkpointEvery)
	c.Snapshots.CheckpointMax = int64(s.checkpointMax)
	c.Snapshots.Grace = time.Duration(s.grace)
	c.KeyCheckInterval = time.Duration(s.keyChecks)
	if c.KeyCheckInterval < 100*time.Millisecond {
		return errors.New("key-check-every must be at least 100ms")
	}
	return nil
}

func (a *app) storage() *cobra.Command {
	var quick bool
	check := a.command("check", "Read every snapshot back, and report what is damaged", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		report, err := client.CheckStorage(ctx, quick)
		if err != nil {
			return err
		}
		var lines []string
		for _, p := range report.Problems {
			lines = append(lines, fmt.Sprintf("%s: %s", cmp.Or(p.Snapshot, p.Team), p.Message))
		}
		for _, name := range report.Strays {
			lines = append(lines, fmt.Sprintf("note: no record knows of %s", printable(name)))
		}
		verdict := "all is well"
		status := error(nil)
		if len(report.Problems) > 0 {
			verdict = "there are problems. Put back what is damaged from a backup and check again; new snapshots will not rely on it"
			status = exitStatus(exitFailure)
		}
		lines = append(lines, fmt.Sprintf("Checked %d snapshots in %d packs (%s): %s.", report.Snapshots, report.Packs, report.Bytes, verdict))
		return cmp.Or(a.print(report, lines...), status)
	})
	check.Flags().BoolVar(&quick, "quick", false, "only make sure that all is there")
	collect := a.command("gc", "Free at once what no snapshot needs", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		c, err := client.CollectStorage(ctx)
		if err != nil {
			return err
		}
		return a.print(c, fmt.Sprintf("Freed %s: %d packs deleted, %d of them after a rewrite.", c.Freed, c.Deleted, c.Rewritten))
	})
	return group("storage", "Show, check and tidy the storage of snapshots", a.showStorage(), check, collect)
}

func (a *app) showStorage() *cobra.Command {
	return a.command("show", "Show the schedule of snapshots, and how much is stored", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		info, err := client.Storage(ctx)
		if err != nil {
			return err
		}
		var tiers []string
		for _, tier := range info.Schedule {
			tiers = append(tiers, fmt.Sprintf("every %s for %s", brief(tier.Every), brief(tier.For)))
		}
		checkpoints := "off"
		if info.CheckpointEvery > 0 && len(tiers) > 0 {
			checkpoints = fmt.Sprintf("at most every %s, up to %s", brief(info.CheckpointEvery), info.CheckpointMax)
		}
		stored := func(s paddock.Stored) string { return fmt.Sprintf("%d snapshots in %s", s.Snapshots, s.Bytes) }
		rows := [][]string{
			{"Rolling snapshots", cmp.Or(strings.Join(tiers, ", "), "off")}, {"Rolling checkpoints", checkpoints},
			{"Retention", brief(info.Retention)}, {"This team", stored(info.Team)},
		}
		if info.All != nil {
			rows = append(rows, []string{"All teams", stored(*info.All)})
		}
		return a.printTable(info, rows)
	})
}
