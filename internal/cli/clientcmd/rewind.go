package clientcmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// maxListed is how many items a note lists.
const maxListed = 20

func newRewindCommand(out *output.Printer) *cobra.Command {
	var req paddock.RewindRequest
	var yes, dryRun bool
	cmd := &cobra.Command{
		Use:   "rewind ID SNAPSHOT|--before COMMAND|--turn T|--ago D",
		Short: "Restore a sandbox to an earlier state",
		Long: `Restore a sandbox to an earlier state, and print the ID of a snapshot that undoes the rewind.

If that state has only files, as with --before, the rewind ends every process. It lists them first,
and on a terminal asks before it acts. To keep processes, take back one command with "paddock undo".

The sandbox keeps its ID and its current network rules and secrets. A rewind cannot undo what the
sandbox has sent out since that state, so those requests are listed.`,
		Example: `  paddock rewind work before-upgrade
  paddock rewind work --ago 10m
  paddock rewind work --before cm4k2xw7qa5vhz3trd6e
  paddock rewind work --turn 1`,
		Args: cmdline.Between(1, 2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			req.Snapshot = cmdline.ArgOr(args, 1, "")
			given := []bool{req.Snapshot != "", req.Before != "", req.Turn != "", req.Ago != 0}
			if len(slices.DeleteFunc(given, func(isGiven bool) bool { return !isGiven })) != 1 {
				return exit.Usagef("give exactly one of a snapshot, --before, --turn and --ago")
			}
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			box := client.Sandbox(args[0])
			preview, err := box.PreviewRewind(ctx, req)
			if err != nil {
				return err
			}
			if dryRun {
				return out.Result(preview, describePreview(preview)...)
			}
			if err := announceRewind(out, preview, yes); err != nil {
				return err
			}
			if req.Ago != 0 {
				// The time has moved on since the preview.
				req.Snapshot = preview.Snapshot
				req.Ago = 0
			}
			return rewind(ctx, out, box, args[0], req)
		}),
	}

	flags := cmd.Flags()
	flags.StringVar(&req.Turn, "turn", "",
		"restore the sandbox and its agent's conversation as they were after this `TURN`: an ID, a number or last")
	flags.StringVar(&req.Session, "session", "", "with --turn, the `name` of the turn's session")
	flags.Var(cmdline.Duration(&req.Ago), "ago", "restore the newest snapshot that is at least this old")
	flags.StringVar(&req.Before, "before", "",
		"restore the files as they were before this `COMMAND`: an ID from \"paddock steps\"")
	flags.BoolVar(&req.FilesOnly, "files-only", false, "restore only the files, not memory and processes")
	flags.BoolVar(&dryRun, "dry-run", false, "only show what would be restored, and which processes would end")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask before ending every process")
	return cmd
}

func rewind(
	ctx context.Context, out *output.Printer, box *paddock.Sandbox, ref string, req paddock.RewindRequest,
) error {
	started := time.Now()
	result, err := box.Rewind(ctx, req)
	if err != nil {
		return err
	}

	explainRewind(out, ref, result)
	warnOfRecovery(out, &result.Sandbox, started)
	if result.Undo == "" {
		return out.Result(result)
	}
	return out.Result(result, result.Undo)
}

// announceRewind says which processes a rewind is about to end. If that is all of them, it asks a user who is at a
// terminal. A script, which has its input or its output redirected, is never asked.
func announceRewind(out *output.Printer, preview *paddock.RewindPreview, yes bool) error {
	if !preview.EndsProcesses {
		return nil
	}
	asks := !yes && !preview.Memory && output.IsTerminal(os.Stdin) && output.IsTerminal(os.Stdout)
	if asks || !out.JSON {
		fmt.Fprintln(os.Stderr, strings.Join(describeEnding(preview), "\n"))
	}
	if !asks {
		return nil
	}

	fmt.Fprint(os.Stderr, "Rewind? [y/N]: ")
	input := bufio.NewScanner(os.Stdin)
	input.Scan()
	if answer := strings.ToLower(strings.TrimSpace(input.Text())); answer != "y" && answer != "yes" {
		return errors.New("the sandbox was not rewound")
	}
	return nil
}

func describePreview(preview *paddock.RewindPreview) []string {
	contents := "files only"
	if preview.Memory {
		contents = "with its processes"
	}
	taken := output.LocalTime(preview.From)
	lines := []string{fmt.Sprintf("Would rewind to %s, taken at %s (%s).", preview.Snapshot, taken, contents)}
	if preview.EndsProcesses {
		lines = append(lines, describeEnding(preview)...)
	}
	return lines
}

func describeEnding(preview *paddock.RewindPreview) []string {
	lines := []string{"This rewind restores only files, so it ends every process in the sandbox."}
	if preview.Memory {
		lines[0] = "This rewind ends the processes that started after the snapshot."
	}
	for _, process := range preview.Processes[:min(len(preview.Processes), maxListed)] {
		argv := output.Truncate(strings.Join(process.Argv, " "), 80)
		lines = append(lines, fmt.Sprintf("  %d  %s", process.PID, output.Printable(argv)))
	}
	if len(preview.Processes) > maxListed {
		lines = append(lines, fmt.Sprintf("  and %d more", len(preview.Processes)-maxListed))
	}
	return lines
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
	noteEffects(out, ref, result.Effects, result.TotalEffects)
}

// noteEffects lists the requests that a rewind or an undo could not take back.
func noteEffects(out *output.Printer, ref string, effects []paddock.Effect, total int) {
	if total > 0 {
		out.Notef("Not undone: these requests may have changed something outside the sandbox.")
	}
	for _, effect := range effects[:min(len(effects), maxListed)] {
		status := ""
		if effect.Status != 0 {
			status = fmt.Sprint("  ", effect.Status)
		}
		out.Notef("  %s  %s%s", effect.Time.Local().Format(time.TimeOnly), output.Printable(effect.Target), status)
	}
	if total > maxListed {
		out.Notef("  and %d more; see `paddock audit ls %s --type net`", total-maxListed, ref)
	}
}
