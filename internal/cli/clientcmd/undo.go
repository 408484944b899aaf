package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newUndoCommand(out *output.Printer) *cobra.Command {
	var req paddock.UndoRequest
	cmd := &cobra.Command{
		Use:   "undo ID [COMMAND]",
		Short: "Take back one command's changes to files, and keep processes and later work",
		Long: `Take back one command's changes to files. Processes keep running, and later work stays. If later work
has touched the same files, the undo names them and changes nothing.

COMMAND is an ID from "paddock steps" or "paddock exec --json". The default is the last command that
changed a file, and each further undo goes back one more. The undo prints an ID of its own. Undo
that ID to bring the changes back.`,
		Example: `  paddock undo work
  paddock undo work cm4k2xw7qa5vhz3trd6e
  paddock undo work --except project/server.log`,
		Args: cmdline.Between(1, 2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			req.Command = cmdline.ArgOr(args, 1, "")
			// An unset variable in a script must not undo some other command.
			if len(args) == 2 && req.Command == "" {
				return exit.Usagef("COMMAND is empty; give an ID, or leave it out for the last command")
			}
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			result, err := client.Sandbox(args[0]).Undo(ctx, req)
			// A list of files has a line for each, so the hint after it needs a line too.
			if refusal, ok := errors.AsType[*paddock.Error](err); ok && !out.JSON && strings.Contains(refusal.Detail, "\n") {
				return fmt.Errorf("%s\n%s", refusal.Detail, refusal.Hint)
			}
			if err != nil {
				return err
			}
			explainUndo(out, args[0], result)
			return out.Result(result, result.ID)
		}),
	}
	cmd.Flags().StringArrayVar(&req.Except, "except", nil, "leave this file or directory `PATH` as it is")
	cmd.Flags().BoolVar(&req.Overlapping, "overlapping", false,
		"also take back the changes of the steps that started or ended while the command ran")
	return cmd
}

// explainUndo says what the undo took back, and what it could not.
func explainUndo(out *output.Printer, ref string, result *paddock.UndoResult) {
	out.Notef("Undid %s: %s", result.Undone.ID, output.Printable(stepText(&result.Undone)))
	for _, change := range result.Changes[:min(len(result.Changes), maxListed)] {
		line := changePrefixes[change.Type] + output.Printable(change.Path)
		if change.Directory && change.Path != "/" {
			line += "/"
		}
		if change.Contents > 0 {
			line += fmt.Sprintf("  (and %d in it)", change.Contents)
		}
		out.Notef("  %s", line)
	}
	if result.TotalChanges > maxListed {
		out.Notef("  and %d more; see `paddock changes %s --command %s`", result.TotalChanges-maxListed, ref, result.ID)
	}

	noteOverlap(out, &result.Undone, "were taken back")
	for _, path := range result.Kept {
		out.Notef("Left %s as it is, because a process is still appending to it.", output.Printable(path))
	}
	if len(result.Volumes) > 0 {
		out.Notef("An undo does not cover volumes: %s.", output.Printable(strings.Join(result.Volumes, ", ")))
	}
	noteEffects(out, ref, result.Effects, result.TotalEffects)
}
