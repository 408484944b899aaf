package clientcmd

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newStepsCommand(out *output.Printer) *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "steps ID",
		Short: "List the commands and other steps that changed a sandbox's files",
		Long: `List the steps that changed a sandbox's files, with the newest last. A step is a command, a cell, a
command line in a terminal, a coding agent's tool call, a file call or an undo. Its ID works with
"paddock undo", "paddock changes --command" and "paddock rewind --before".`,
		Args: cmdline.Exactly(1),
		PreRunE: func(*cobra.Command, []string) error {
			if limit < 0 {
				return exit.Usagef("-n is %d; give a number of steps, or 0 for all of them", limit)
			}
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			steps, err := client.Sandbox(args[0]).Steps(ctx)
			if err != nil {
				return err
			}
			if limit > 0 && len(steps) > limit {
				out.Notef("These are the last %d of %d steps. See them all with -n 0.", limit, len(steps))
				steps = steps[:limit]
			}
			slices.Reverse(steps)
			return output.List(out, steps, "STEP KIND STARTED NOTE WHAT", stepRow)
		}),
	}
	cmd.Flags().IntVarP(&limit, "limit", "n", 30, "list only this many of the newest steps, or all with 0")
	return cmd
}

func stepRow(step paddock.StepInfo) []string {
	note := "-"
	switch {
	case step.UndoneBy != "":
		note = "undone"
	case step.Merged:
		note = "merged"
	case len(step.Overlapped) > 0:
		note = "overlapped"
	}
	return []string{step.ID, step.Kind, output.RelativeTime(&step.StartedAt), note, stepText(&step)}
}

func stepText(step *paddock.StepInfo) string {
	if step.Kind == "undo" {
		return "undo " + step.Text
	}
	return output.Truncate(oneLine(step.Text), 70)
}

// noteOverlap says that a step's changes may include those of other steps. outcome says what became of them.
func noteOverlap(out *output.Printer, step *paddock.StepInfo, outcome string) {
	if step.Merged {
		out.Notef("It shares its snapshots with the steps next to it, whose changes %s too.", outcome)
	}
	if len(step.Overlapped) == 0 {
		return
	}
	others := strings.Join(step.Overlapped[:min(len(step.Overlapped), 5)], ", ")
	if len(step.Overlapped) > 5 {
		others += " and others"
	}
	out.Notef("It ran at the same time as %s, whose changes in that time, if any, %s too.",
		output.Printable(others), outcome)
}
