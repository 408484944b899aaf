package cli

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/storage/kms"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) teams() *cobra.Command {
	return group("team", "Make, list, change and delete teams", a.setTeam(),
		localCommand("keygen", "Print a new key, for a file that `team set --key` can use", 0, 0, func(context.Context, []string) error {
			key, err := kms.Generate()
			if err != nil {
				return err
			}
			return a.print(map[string]string{"key": key}, strings.TrimSpace(key))
		}),
		a.command("create NAME", "Make a team and print its ID", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			team, err := client.CreateTeam(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(team, team.ID)
		}),
		a.command("ls", "List the teams", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "ID NAME CREATED AUDIT-CONTENT RETENTION LEGAL-HOLD REQUIRES KEY CEILING", func(t paddock.Team) []string {
				retention := ""
				if t.Retention > 0 {
					retention = brief(t.Retention)
				}
				if t.KeyError != "" {
					t.Key += " (revoked)"
				}
				return []string{t.ID, t.Name, relative(&t.CreatedAt), strconv.FormatBool(t.AuditContent), retention, strconv.FormatBool(t.LegalHold), t.RequireIsolation, t.Key, describeCeiling(t.Ceiling)}
			})(client.ListTeams(ctx))
		}),
		a.command("rm TEAM...", "Delete teams that have no sandboxes, with their keys", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.forEach(args, func(ref string) error { return client.DeleteTeam(ctx, ref) })
		}),
	)
}

func (a *app) setTeam() *cobra.Command {
	var req paddock.TeamChange
	var content, hold bool
	var retention paddock.Duration
	var key, isolation string
	var cmd *cobra.Command
	cmd = a.command("set [TEAM]", "Change a team's settings, by default your own team's", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.Ceiling = parseCeiling(req.Ceiling)
		req.AuditContent = ifGiven(cmd, "audit-content", content)
		req.Retention = ifGiven(cmd, "retention", retention)
		req.LegalHold = ifGiven(cmd, "legal-hold", hold)
		switch _, err := os.Stat(key); {
		case cmd.Flag("key").Changed && key == "":
			return usagef("--key is empty; write --key none to go back to the server's key")
		case key == "none":
			key = ""
		case err == nil:
			key, _ = filepath.Abs(key)
		}
		req.Key = ifGiven(cmd, "key", key)
		if cmd.Flag("require-isolation").Changed && isolation == "" {
			return usagef("--require-isolation is empty; write microvm, or none to lift it")
		} else if isolation == "none" {
			isolation = ""
		}
		req.RequireIsolation = ifGiven(cmd, "require-isolation", isolation)
		if len(args) == 0 {
			me, err := client.Me(ctx)
			if err != nil {
				return err
			}
			args = []string{me.Team.ID}
		}
		team, err := client.UpdateTeam(ctx, args[0], req)
		if err != nil {
			return err
		}
		return a.print(team)
	})
	cmd.Flags().StringArrayVar(&req.Ceiling, "ceiling", nil, "a `RULE` that its sandboxes can never go beyond, or none; repeat it for more")
	cmd.Flags().BoolVar(&req.NoCeiling, "no-ceiling", false, "lift the ceiling")
	cmd.Flags().BoolVar(&content, "audit-content", false, "keep output, file bodies and query strings in the audit log; =false stops that")
	cmd.Flags().Var(durationFlag(&retention), "retention", "how long automatic snapshots are kept; 0 is as the server's schedule says")
	cmd.Flags().BoolVar(&hold, "legal-hold", false, "keep every sandbox and snapshot from deletion and expiry; =false lifts that")
	cmd.Flags().StringVar(&key, "key", "", "seal its data by its own key: a `FILE` on the server, the URL of a key in a KMS, or none")
	cmd.Flags().BoolVar(&req.RotateKey, "rotate-key", false, "seal its data keys anew, as after a rotation in the KMS")
	cmd.Flags().StringVar(&isolation, "require-isolation", "", "the only `kind` of wall that its sandboxes start behind: microvm, or none")
	cmd.MarkFlagsOneRequired("ceiling", "no-ceiling", "audit-content", "retention", "legal-hold", "key", "rotate-key", "require-isolation")
	return cmd
}
