package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) batches() *cobra.Command {
	return group("batch", "Run many tasks, each in a sandbox of its own, and score them",
		a.runBatch(),
		a.command("ls", "List batches", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "ID NAME STATE DONE PASSED SCORE COST CREATED", func(b paddock.Batch) []string {
				return []string{b.ID, b.Name, b.State, fmt.Sprintf("%d/%d", b.Done, b.Total), fmt.Sprint(b.Counts[paddock.TaskPassed]), score(b.Score), money(b.Cost), relative(&b.CreatedAt)}
			})(client.ListBatches(ctx))
		}),
		a.command("show BATCH", "Show a batch, with a row for each task", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			batch, err := client.Batch(ctx, args[0])
			if err != nil || a.json {
				return a.printIf(batch, err)
			}
			results, err := client.BatchResults(ctx, batch.ID)
			var s summary
			for _, result := range results {
				s.add(result)
			}
			return cmp.Or(err, s.write(os.Stdout, batch, many))
		}),
		a.batchResults(),
		a.command("compare BEFORE AFTER", "Compare two batches, task by task", 2, 2, a.compareBatches),
		a.command("cancel BATCH", "Stop a batch, and keep the results that it has", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.printIf(client.CancelBatch(ctx, args[0]))
		}),
		a.command("rm BATCH...", "Delete batches that have ended, with their results and outputs", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.forEach(args, func(ref string) error { return client.DeleteBatch(ctx, ref) })
		}))
}

// printIf prints with --json alone.
func (a *app) printIf(value any, err error) error {
	if err != nil {
		return err
	}
	return a.print(value)
}

func score(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'f', 2, 64)
}

func (a *app) batchResults() *cobra.Command {
	var follow bool
	var out batchOutputs
	cmd := a.command("results BATCH", "Print a batch's results as JSON lines", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		batch, err := client.Batch(ctx, args[0])
		if err != nil {
			return err
		} else if follow {
			return a.watchBatch(ctx, client, batch, out)
		}
		results, err := client.BatchResults(ctx, batch.ID)
		if err != nil {
			return err
		}
		stdout := out.stdout()
		for _, result := range results {
			if err := writeLine(stdout, result); err != nil {
				return err
			}
		}
		return out.fetch(ctx, client, batch)
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the batch has ended")
	cmd.Flags().StringVar(&out.folder, "out", "", "copy the outputs and transcripts into this `folder`")
	registerForce(cmd, &out.force)
	return cmd
}

// batchOutputs says where a batch's outputs are copied, if anywhere.
type batchOutputs struct {
	folder string
	force  bool
}

// stdout returns where results are printed. If there are outputs to copy, a reader that leaves does not stop that.
func (o batchOutputs) stdout() io.Writer {
	if o.folder == "" {
		return os.Stdout
	}
	surviveClosedPipes()
	return untilClosed{os.Stdout}
}

func (o batchOutputs) fetch(ctx context.Context, client *paddock.Client, batch *paddock.Batch) error {
	if o.folder == "" || batch.Volume == "" {
		return nil
	}
	err := download(ctx, place{files: client.VolumeFiles(batch.Volume), path: "/results/" + batch.ID}, o.folder, o.force)
	if paddock.ErrorCode(err) == "file_not_found" {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot copy the outputs, which the server still has: %w; try `paddock batch results %s --out FOLDER`", err, batch.ID)
	}
	fmt.Fprintf(os.Stderr, "The outputs are in %s.\n", o.folder)
	return nil
}

func (a *app) compareBatches(ctx context.Context, client *paddock.Client, args []string) error {
	c, err := client.CompareBatches(ctx, args[0], args[1])
	if err != nil {
		return err
	}
	rows := [][]string{{"TASK", "BEFORE", "AFTER", "CHANGE"}}
	for _, task := range c.Tasks {
		rows = append(rows, []string{task.ID, score(task.Before), score(task.After), task.Change})
	}
	if err := a.printTable(c, rows); err != nil || a.json {
		return err
	}
	fmt.Printf("\n%d better, %d worse, %d the same, %d unpaired. Score %s to %s; cost %s to %s.\n",
		c.Better, c.Worse, c.Same, c.Unpaired,
		cmp.Or(score(c.Before.Score), "none"), cmp.Or(score(c.After.Score), "none"),
		money(c.Before.Cost), money(c.After.Cost))
	return nil
}
