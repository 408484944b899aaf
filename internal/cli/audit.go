package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) audit() *cobra.Command {
	var team string
	checkpoint := func(use, short string, field func(*paddock.AuditCheckpoint) string) *cobra.Command {
		return a.command(use, short, 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			c, err := client.AuditCheckpoint(ctx, team)
			if err != nil {
				return err
			}
			return a.print(c, strings.TrimSpace(field(c)))
		})
	}
	cmd := group("audit", "Read, export and verify the audit log",
		a.listAudit(&team),
		a.command("export", "Print the whole log as JSON lines, and last a signed checkpoint", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			export, err := client.ExportAudit(ctx, team)
			if err != nil {
				return err
			}
			defer export.Close()
			_, err = io.Copy(os.Stdout, export)
			return err
		}),
		a.verifyAudit(&team),
		checkpoint("checkpoint", "Print a signed checkpoint, to keep elsewhere", func(c *paddock.AuditCheckpoint) string { return c.Checkpoint }),
		checkpoint("key", "Print the public key that signs checkpoints", func(c *paddock.AuditCheckpoint) string { return c.Key }),
	)
	cmd.PersistentFlags().StringVar(&team, "team", "", "whose log (default your own team's)")
	return cmd
}

func (a *app) listAudit(team *string) *cobra.Command {
	var filter paddock.AuditFilter
	var follow bool
	cmd := a.command("ls [ID]", "List events, oldest first: the team's, or one sandbox's", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		filter.Team = *team
		filter.Sandbox = append(args, "")[0]
		if !follow {
			return printList(a, "SEQ TIME TYPE ACTOR SANDBOX OUTCOME WHAT", eventRow)(client.ListAudit(ctx, filter))
		}
		return client.FollowAudit(ctx, filter, func(e paddock.AuditEvent) error {
			if a.json {
				return writeLine(os.Stdout, e)
			}
			cells := make([]any, 0, 7)
			for _, cell := range eventRow(e) {
				cells = append(cells, printable(cell))
			}
			return a.print(nil, fmt.Sprintf("%-6s %s  %-14s  %-20s  %-20s  %-7s  %s", cells...))
		})
	})
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "go on as events come; with --json, one a line")
	flags.StringSliceVarP(&filter.Types, "type", "t", nil, "only these `types`, such as net.refusal or command")
	flags.StringVar(&filter.Outcome, "outcome", "", "only those that were ok, failed, allowed or denied")
	flags.StringVar(&filter.Actor, "actor", "", "only those of this key's ID, or of sandbox, server or visitor")
	flags.Func("since", "only from this `time` on: 2026-01-31, 2026-01-31T09:00:00Z, or 2h for that long ago", timeFlag(&filter.Since))
	flags.Func("until", "only before this `time`", timeFlag(&filter.Until))
	flags.IntVarP(&filter.Last, "last", "n", 0, "start at the last so many")
	return cmd
}

func timeFlag(t *time.Time) func(string) error {
	return func(text string) (err error) {
		for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
			if *t, err = time.ParseInLocation(layout, strings.TrimSpace(text), time.Local); err == nil {
				return nil
			}
		}
		ago, err := paddock.ParseDuration(strings.TrimSuffix(text, "ago"))
		*t = time.Now().Add(-time.Duration(ago))
		if err != nil {
			return fmt.Errorf("%.40q is not a time; write it like 2026-01-31, 2026-01-31T09:00:00Z or 2h", text)
		}
		return nil
	}
}

func eventRow(e paddock.AuditEvent) []string {
	var notes []string
	if e.Rule != "" && !strings.HasSuffix(e.Type, ".response") {
		notes = append(notes, e.Rule)
	}
	for _, name := range []string{"action", "status", "exit_code", "bytes", "secret", "masked", "rules", "reason", "count", "would_allow", "error"} {
		if value, ok := e.Details[name]; ok {
			text, _ := json.Marshal(value) //nolint:errchkjson // it came from JSON
			notes = append(notes, fmt.Sprintf("%s=%s", name, text))
		}
	}
	what := shorten(e.Target, 120)
	if len(notes) > 0 {
		what = strings.TrimSpace(what + "  (" + shorten(strings.Join(notes, ", "), 200) + ")")
	}
	return []string{fmt.Sprint(e.Sequence), e.Time.Local().Format(time.DateTime), e.Type, e.Actor, e.Sandbox, e.Outcome, what}
}

func (a *app) webhooks() *cobra.Command {
	var req paddock.WebhookRequest
	create := a.command("create URL --event TYPE", "Have audit events sent to a URL, and print the secret that signs them, once", 1, 1,
		func(ctx context.Context, client *paddock.Client, args []string) error {
			req.URL = args[0]
			hook, err := client.CreateWebhook(ctx, req)
			if err != nil {
				return err
			}
			if !a.json {
				fmt.Fprintf(os.Stderr, "Made the webhook %s. Its secret cannot be shown again.\n", hook.ID)
			}
			return a.print(hook, hook.Secret)
		})
	create.Flags().StringSliceVar(&req.Events, "event", []string{}, "the `types` of event to send, such as net.refusal or sandbox.*")
	return group("webhook", "Send audit events to URLs", create,
		a.command("ls", "List the webhooks", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "ID URL EVENTS FAILURES STATE", func(w paddock.Webhook) []string {
				return []string{w.ID, shorten(w.URL, 60), strings.Join(w.Events, ","), fmt.Sprint(w.Failures), cmp.Or(shorten(w.LastError, 80), "ok")}
			})(client.ListWebhooks(ctx))
		}),
		a.command("rm WEBHOOK_ID...", "Delete webhooks", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.forEach(args, func(id string) error { return client.DeleteWebhook(ctx, id) })
		}),
	)
}
