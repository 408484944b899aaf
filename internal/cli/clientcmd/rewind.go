package clientcmd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newRewindCommand(out *output.Printer) *cobra.Command {
	var req paddock.RewindRequest
	cmd := &cobra.Command{
		Use:   "rewind ID SNAPSHOT|--turn T|--ago D",
		Short: "Restore a sandbox to an earlier state",
		Long: `Restore a sandbox to an earlier state, and print the ID of a snapshot that undoes the rewind.

The sandbox keeps its ID and its current network rules and secrets. A rewind cannot undo what the
sandbox has sent out since that state, so those requests are listed.`,
		Example: `  paddock rewind work before-upgrade
  paddock rewind work --ago 10m
  paddock rewind work --turn 1`,
		Args: cmdline.Between(1, 2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			req.Snapshot = cmdline.ArgOr(args, 1, "")
			byName := req.Snapshot != "" || req.Turn != ""
			if byName == (req.Ago != 0) {
				return exit.Usagef("give exactly one of a snapshot, --turn and --ago")
			}
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			started := time.Now()
			result, err := client.Sandbox(args[0]).Rewind(ctx, req)
			if err != nil {
				return err
			}

			explainRewind(out, args[0], result)
			warnOfRecovery(out, &result.Sandbox, started)
			if result.Undo == "" {
				return out.Result(result)
			}
			return out.Result(result, result.Undo)
		}),
	}

	flags := cmd.Flags()
	flags.StringVar(&req.Turn, "turn", "",
		"restore the sandbox and its agent's conversation as they were after this `TURN`: an ID, a number or last")
	flags.StringVar(&req.Session, "session", "", "with --turn, the `name` of the turn's session")
	flags.Var(cmdline.Duration(&req.Ago), "ago", "restore the newest snapshot that is at least this old")
	flags.BoolVar(&req.FilesOnly, "files-only", false, "restore only the files, not memory and processes")
	return cmd
}

// explainRewind says what the rewind restored, and what it could not.
func explainRewind(out *output.Printer, ref string, result *paddock.RewindResult) {
	restored := "files only; no process is running"
	if result.Memory {
		restored = "with its processes"
	}
	out.Notef("Rewound to %s, taken at %s (%s).", result.Snapshot, output.LocalTime(result.From), restored)
	if len(result.Volumes) > 0 {
		out.Notef("These volumes were not rewound: %s.", output.Printable(strings.Join(result.Volumes, ", ")))
	}

	const maxListed = 20
	if result.TotalEffects > 0 {
		out.Notef("Not undone: these requests may have changed something outside the sandbox.")
	}
	for _, effect := range result.Effects[:min(len(result.Effects), maxListed)] {
		status := ""
		if effect.Status != 0 {
			status = fmt.Sprint("  ", effect.Status)
		}
		out.Notef("  %s  %s%s", effect.Time.Local().Format(time.TimeOnly), output.Printable(effect.Target), status)
	}
	if result.TotalEffects > maxListed {
		out.Notef("  and %d more; see `paddock audit ls %s --type net`", result.TotalEffects-maxListed, ref)
	}
}
