package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newChangesCommand(out *output.Printer) *cobra.Command {
	var req paddock.ChangesRequest
	cmd := &cobra.Command{
		Use:   "changes ID [PATH]",
		Short: "List the files that a sandbox has added, modified or deleted",
		Long: `List the files that a sandbox has added (A), modified (M) or deleted (D), since it was created,
between two snapshots, or in one command. A paused sandbox stays paused.`,
		Example: `  paddock changes work project --diff
  paddock changes work --from before-upgrade
  paddock changes work --command cm4k2xw7qa5vhz3trd6e --diff`,
		Args: cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			req.Path = cmdline.ArgOr(args, 1, "")
			box := client.Sandbox(args[0])
			changes, err := box.Changes(ctx, req)
			if err != nil {
				return err
			}
			if req.Command != "" && len(changes) > 0 && !out.JSON {
				step, err := box.Step(ctx, req.Command)
				if err != nil {
					return err
				}
				noteOverlap(out, step, "are listed")
			}
			return out.Result(changes, formatChanges(changes, output.IsTerminal(os.Stdout))...)
		}),
	}
	cmd.Flags().StringVar(&req.From, "from", "", "show changes since this `SNAPSHOT` (default the sandbox's creation)")
	cmd.Flags().StringVar(&req.To, "to", "", "show changes up to this `SNAPSHOT` (default now)")
	cmd.Flags().StringVar(&req.Command, "command", "", "show what this `COMMAND` changed: an ID from \"paddock steps\"")
	cmd.Flags().BoolVarP(&req.Diffs, "diff", "p", false, "also show the diffs of text files")
	return cmd
}

// formatChanges sanitizes diffs only for a terminal. A diff that goes to a pipe stays exact, so that it can be applied.
func formatChanges(changes []paddock.Change, forTerminal bool) []string {
	var lines []string
	for _, change := range changes {
		lines = append(lines, summarizeChange(change))
		if change.Diff == "" {
			continue
		}

		diff := change.Diff
		if forTerminal {
			diff = output.MarkControls(diff)
		}
		lines = append(lines, strings.TrimSuffix(diff, "\n"))
	}
	return lines
}

var changePrefixes = map[string]string{paddock.Added: "A ", paddock.Changed: "M ", paddock.Removed: "D "}

func summarizeChange(change paddock.Change) string {
	before, after := change.Before, change.After
	line := changePrefixes[change.Type] + output.Printable(change.Path)
	switch entry := cmp.Or(after, before); {
	case entry.Type == paddock.TypeDirectory && change.Path != "/":
		line += "/"
	case entry.Type == paddock.TypeSymlink:
		line += " -> " + output.Printable(entry.LinkTarget)
	}

	if change.Type == paddock.Changed {
		line += attributeChange("type", before.Type, after.Type)
		line += attributeChange("mode", before.Mode.String(), after.Mode.String())
		line += attributeChange("owner", before.Owner+":"+before.Group, after.Owner+":"+after.Group)
	}
	if change.Binary {
		line += "  (binary, or over 1 MiB)"
	}
	return line
}

// attributeChange returns "" if the attribute did not change.
func attributeChange(name, before, after string) string {
	if before == after {
		return ""
	}
	return fmt.Sprintf("  (%s %s, was %s)", name, output.Printable(after), output.Printable(before))
}
