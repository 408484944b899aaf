package clientcmd

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// auditGroup has what the subcommands of `paddock audit` share.
type auditGroup struct {
	out  *output.Printer
	team string
}

func newAuditCommand(out *output.Printer) *cobra.Command {
	g := &auditGroup{out: out}
	cmd := cmdline.Group(&cobra.Command{Use: "audit", Short: "Read, export and verify the audit log"},
		g.newListCommand(),
		g.newExportCommand(),
		g.newVerifyCommand(),
		g.newCheckpointCommand(),
		g.newKeyCommand(),
	)
	cmd.PersistentFlags().StringVar(&g.team, "team", "", "use this team's log (default your own team's)")
	return cmd
}

func (g *auditGroup) newListCommand() *cobra.Command {
	var filter paddock.AuditFilter
	var follow bool
	cmd := &cobra.Command{
		Use:   "ls [ID]",
		Short: "List the team's events, or one sandbox's, oldest first",
		Example: `  paddock audit ls work --type net.refusal
  paddock audit ls --since 2h --follow`,
		Args: cmdline.Between(0, 1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			filter.Team = g.team
			filter.Sandbox = cmdline.ArgOr(args, 0, "")
			if follow {
				return client.FollowAudit(ctx, filter, g.printEvent)
			}

			events, err := client.ListAudit(ctx, filter)
			if err != nil {
				return err
			}
			return output.List(g.out, events, "SEQ TIME TYPE ACTOR SANDBOX OUTCOME WHAT", eventRow)
		}),
	}

	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing new events; with --json, one on each line")
	flags.StringSliceVarP(&filter.Types, "type", "t", nil, "list only these `types`, such as net.refusal or command")
	flags.StringVar(&filter.Outcome, "outcome", "", "list only events with this outcome: ok, failed, allowed or denied")
	flags.StringVar(&filter.Actor, "actor", "", "list only this actor's events: a key's ID, sandbox, server or visitor")
	flags.Func("since", "start at this `time`: 2026-01-31, 2026-01-31T09:00:00Z, or 2h for that long ago",
		cmdline.Time(&filter.Since))
	flags.Func("until", "list only events before this `time`", cmdline.Time(&filter.Until))
	flags.IntVarP(&filter.Last, "last", "n", 0, "start this many events from the end")
	return cmd
}

// printEvent prints one event of a stream. The columns have fixed widths, because later rows are not known yet.
func (g *auditGroup) printEvent(event paddock.AuditEvent) error {
	if g.out.JSON {
		return output.WriteJSONLine(os.Stdout, event)
	}

	var cells []any
	for _, cell := range eventRow(event) {
		cells = append(cells, output.Printable(cell))
	}
	return g.out.Result(event, fmt.Sprintf("%-6s %s  %-14s  %-20s  %-20s  %-7s  %s", cells...))
}

// tableDetails are the details of an event that its row shows. The others appear only with --json.
var tableDetails = []string{
	"action", "status", "exit_code", "bytes", "secret", "masked", "rules", "reason", "count", "would_allow", "error",
}

func eventRow(event paddock.AuditEvent) []string {
	var notes []string
	// The row of a response would only repeat the rule of its request.
	if event.Rule != "" && !strings.HasSuffix(event.Type, ".response") {
		notes = append(notes, event.Rule)
	}
	for _, name := range tableDetails {
		if value, ok := event.Details[name]; ok {
			encoded, _ := json.Marshal(value) //nolint:errchkjson // the value was decoded from JSON
			notes = append(notes, fmt.Sprintf("%s=%s", name, encoded))
		}
	}

	what := output.Truncate(event.Target, 120)
	if len(notes) > 0 {
		what = strings.TrimSpace(what + "  (" + output.Truncate(strings.Join(notes, ", "), 200) + ")")
	}
	return []string{
		fmt.Sprint(event.Sequence), output.LocalTime(event.Time), event.Type, event.Actor, event.Sandbox, event.Outcome,
		what,
	}
}

func (g *auditGroup) newExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export",
		Short: "Print the whole log as JSON lines, ending with a signed checkpoint",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			export, err := client.ExportAudit(ctx, g.team)
			if err != nil {
				return err
			}
			defer export.Close()
			return output.CopyToStdout(export)
		}),
	}
}

func (g *auditGroup) newCheckpointCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "checkpoint",
		Short: "Print a signed checkpoint of the log",
		Long: `Print a signed checkpoint of the log. Keep it away from the server. Later, "paddock audit verify
--checkpoint" can prove that the events up to this point have not been rewritten.`,
		Args: cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			checkpoint, err := client.AuditCheckpoint(ctx, g.team)
			if err != nil {
				return err
			}
			return g.out.Result(checkpoint, strings.TrimSpace(checkpoint.Checkpoint))
		}),
	}
}

func (g *auditGroup) newKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "key",
		Short: "Print the public key that verifies checkpoints",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			checkpoint, err := client.AuditCheckpoint(ctx, g.team)
			if err != nil {
				return err
			}
			return g.out.Result(checkpoint, strings.TrimSpace(checkpoint.Key))
		}),
	}
}
