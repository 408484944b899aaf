package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newStorageCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "storage", Short: "Inspect, check and clean up snapshot storage"},
		newStorageShowCommand(out),
		newStorageCheckCommand(out),
		newStorageGCCommand(out),
	)
}

func newStorageShowCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "show",
		Short: "Show the schedule of automatic snapshots, and how much is stored",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			info, err := client.Storage(ctx)
			if err != nil {
				return err
			}

			var tiers []string
			for _, tier := range info.Schedule {
				tiers = append(tiers, fmt.Sprintf("every %s for %s", output.Duration(tier.Every), output.Duration(tier.For)))
			}
			checkpoints := "off"
			if info.CheckpointEvery > 0 && len(tiers) > 0 {
				interval := output.Duration(info.CheckpointEvery)
				checkpoints = fmt.Sprintf("at most every %s, in a microVM only up to %s", interval, info.CheckpointMax)
			}

			rows := [][]string{
				{"Rolling snapshots", cmp.Or(strings.Join(tiers, ", "), "off")},
				{"Rolling checkpoints", checkpoints},
				{"Retention", output.Duration(info.Retention)},
				{"This team", formatStored(info.Team)},
			}
			if info.All != nil {
				rows = append(rows, []string{"All teams", formatStored(*info.All)})
			}
			return out.Table(info, rows)
		}),
	}
}

func formatStored(stored paddock.Stored) string {
	return fmt.Sprintf("%d snapshots in %s", stored.Snapshots, stored.Bytes)
}

func newStorageCheckCommand(out *output.Printer) *cobra.Command {
	var quick bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Read back every snapshot, and report any damage",
		Long:  "Read back every snapshot, and report any damage. The exit status is 1 if there is some.",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			report, err := client.CheckStorage(ctx, quick)
			if err != nil {
				return err
			}
			if err := out.Result(report, formatStorageReport(report)...); err != nil {
				return err
			}
			if len(report.Problems) > 0 {
				return exit.Failure
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&quick, "quick", false, "check only that all the data exists, without reading it")
	return cmd
}

func formatStorageReport(report *paddock.StorageReport) []string {
	var lines []string
	for _, problem := range report.Problems {
		lines = append(lines, fmt.Sprintf("%s: %s", cmp.Or(problem.Snapshot, problem.Team), problem.Message))
	}
	for _, name := range report.Strays {
		lines = append(lines, "note: the database has no record of "+output.Printable(name))
	}

	verdict := "all is well."
	if len(report.Problems) > 0 {
		verdict = "there are problems. Restore the damaged data from a backup and check again. " +
			"New snapshots will not depend on it."
	}
	return append(lines,
		fmt.Sprintf("Checked %d snapshots in %d packs (%s): %s", report.Snapshots, report.Packs, report.Bytes, verdict))
}

func newStorageGCCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "gc",
		Short: "Free the storage that no snapshot needs, without waiting",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			result, err := client.CollectStorage(ctx)
			if err != nil {
				return err
			}
			return out.Result(result, fmt.Sprintf("Freed %s: %d packs deleted, %d of them after a rewrite.",
				result.Freed, result.Deleted, result.Rewritten))
		}),
	}
}
