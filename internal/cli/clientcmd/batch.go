package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newBatchCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "batch", Short: "Run and score many tasks, each in its own sandbox"},
		newBatchRunCommand(out),
		newBatchListCommand(out),
		newBatchShowCommand(out),
		newBatchResultsCommand(),
		newBatchCompareCommand(out),
		newBatchCancelCommand(out),
		newBatchRemoveCommand(out),
	)
}

func newBatchListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List batches",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			batches, err := client.ListBatches(ctx)
			if err != nil {
				return err
			}
			return output.List(out, batches, "ID NAME STATE DONE PASSED SCORE COST CREATED", batchRow)
		}),
	}
}

func batchRow(batch paddock.Batch) []string {
	return []string{
		batch.ID, batch.Name, batch.State,
		fmt.Sprintf("%d/%d", batch.Done, batch.Total), fmt.Sprint(batch.Counts[paddock.TaskPassed]),
		formatScore(batch.Score), output.Money(batch.Cost), output.RelativeTime(&batch.CreatedAt),
	}
}

// formatScore returns "" for nil, which stands for no score.
func formatScore(score *float64) string {
	if score == nil {
		return ""
	}
	return strconv.FormatFloat(*score, 'f', 2, 64)
}

func scoreOrNone(score *float64) string { return cmp.Or(formatScore(score), "none") }

func newBatchShowCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "show BATCH",
		Short: "Show a batch's summary, with a row for each task",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			batch, err := client.Batch(ctx, args[0])
			if err != nil {
				return err
			}
			if out.JSON {
				return out.Result(batch)
			}

			results, err := client.BatchResults(ctx, batch.ID)
			if err != nil {
				return err
			}
			summary := batchSummary{}
			for _, result := range results {
				summary.add(result)
			}
			return summary.write(os.Stdout, batch, len(summary))
		}),
	}
}

func newBatchResultsCommand() *cobra.Command {
	var follow bool
	var outputs batchOutputs
	cmd := &cobra.Command{
		Use:     "results BATCH",
		Short:   "Print a batch's results as JSON lines",
		Example: "  paddock batch results nightly --follow --out outputs > results.jsonl",
		Args:    cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			batch, err := client.Batch(ctx, args[0])
			if err != nil {
				return err
			}
			if follow {
				return followBatch(ctx, client, batch, outputs)
			}

			results, err := client.BatchResults(ctx, batch.ID)
			if err != nil {
				return err
			}
			stdout := outputs.resultWriter()
			for _, result := range results {
				if err := output.WriteJSONLine(stdout, result); err != nil {
					return err
				}
			}
			return outputs.download(ctx, client, batch)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing results until the batch finishes")
	cmd.Flags().StringVar(&outputs.dir, "out", "", "copy the tasks' outputs and transcripts into this `directory`")
	registerForceFlag(cmd.Flags(), &outputs.force)
	return cmd
}

// batchOutputs says where to copy a batch's output files.
type batchOutputs struct {
	// dir is empty if the outputs are not wanted.
	dir   string
	force bool
}

// resultWriter returns where to print the results. If there are outputs to copy afterwards, a closed stdout is ignored.
func (o batchOutputs) resultWriter() io.Writer {
	if o.dir == "" {
		return os.Stdout
	}
	exit.SurviveClosedPipes()
	return output.IgnoreClosed(os.Stdout)
}

func (o batchOutputs) download(ctx context.Context, client *paddock.Client, batch *paddock.Batch) error {
	if o.dir == "" || batch.Volume == "" {
		return nil
	}

	from := location{files: client.VolumeFiles(batch.Volume), path: "/results/" + batch.ID}
	err := download(ctx, from, o.dir, o.force)
	if paddock.ErrorCode(err) == "file_not_found" {
		return nil // no task produced an output
	}
	if err != nil {
		return fmt.Errorf("cannot copy the outputs, which the server still has: %w; "+
			"try `paddock batch results %s --out DIRECTORY`", err, batch.ID)
	}
	fmt.Fprintf(os.Stderr, "The outputs are in %s.\n", o.dir)
	return nil
}

func newBatchCompareCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "compare BEFORE AFTER",
		Short: "Compare two batches' scores, task by task",
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			comparison, err := client.CompareBatches(ctx, args[0], args[1])
			if err != nil {
				return err
			}

			rows := [][]string{{"TASK", "BEFORE", "AFTER", "CHANGE"}}
			for _, task := range comparison.Tasks {
				rows = append(rows, []string{task.ID, formatScore(task.Before), formatScore(task.After), task.Change})
			}
			if err := out.Table(comparison, rows); err != nil {
				return err
			}

			if !out.JSON {
				fmt.Printf("\n%d better, %d worse, %d the same, %d unpaired. Score %s to %s; cost %s to %s.\n",
					comparison.Better, comparison.Worse, comparison.Same, comparison.Unpaired,
					scoreOrNone(comparison.Before.Score), scoreOrNone(comparison.After.Score),
					output.Money(comparison.Before.Cost), output.Money(comparison.After.Cost))
			}
			return nil
		}),
	}
}

func newBatchCancelCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel BATCH",
		Short: "Stop a batch, keeping the results so far",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			batch, err := client.CancelBatch(ctx, args[0])
			if err != nil {
				return err
			}
			return out.Result(batch)
		}),
	}
}

func newBatchRemoveCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "rm BATCH...",
		Short: "Delete finished batches, with their results and outputs",
		Args:  cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(ref string) error { return client.DeleteBatch(ctx, ref) })
		}),
	}
}
