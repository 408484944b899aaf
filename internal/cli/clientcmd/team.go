package clientcmd

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/storage/kms"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newTeamCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "team", Short: "Create, list, change and delete teams"},
		newTeamCreateCommand(out),
		newTeamListCommand(out),
		newTeamSetCommand(out),
		newTeamRemoveCommand(out),
		newTeamKeygenCommand(out),
	)
}

func newTeamCreateCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "create NAME",
		Short: "Create a team and print its ID",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			team, err := client.CreateTeam(ctx, args[0])
			if err != nil {
				return err
			}
			return out.Result(team, team.ID)
		}),
	}
}

func newTeamListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List teams",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			teams, err := client.ListTeams(ctx)
			if err != nil {
				return err
			}
			const header = "ID NAME CREATED AUDIT-CONTENT RETENTION LEGAL-HOLD REQUIRES KEY CEILING"
			return output.List(out, teams, header, teamRow)
		}),
	}
}

func teamRow(team paddock.Team) []string {
	retention := ""
	if team.Retention > 0 {
		retention = output.Duration(team.Retention)
	}
	key := team.Key
	if team.KeyError != "" {
		key += " (revoked)"
	}
	return []string{
		team.ID, team.Name, output.RelativeTime(&team.CreatedAt), strconv.FormatBool(team.AuditContent), retention,
		strconv.FormatBool(team.LegalHold), team.RequireIsolation, key, formatCeiling(team.Ceiling),
	}
}

type teamSetFlags struct {
	change paddock.TeamChange

	// resolve adds each of these values to change only if its flag was given.
	auditContent bool
	legalHold    bool
	retention    paddock.Duration
	key          string
	isolation    string
}

func newTeamSetCommand(out *output.Printer) *cobra.Command {
	var options teamSetFlags
	cmd := &cobra.Command{
		Use:   "set [TEAM]",
		Short: "Change a team's settings",
		Long:  "Change a team's settings. The default is your own team. Settings that you leave out stay as they are.",
		Example: `  paddock team set research --ceiling pypi --ceiling api.anthropic.com
  paddock team set research --retention 30d --require-isolation microvm`,
		Args:    cmdline.Between(0, 1),
		PreRunE: options.resolve,
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			ref, err := teamOrOwn(ctx, client, args)
			if err != nil {
				return err
			}
			team, err := client.UpdateTeam(ctx, ref, options.change)
			if err != nil {
				return err
			}
			return out.Result(team)
		}),
	}

	flags := cmd.Flags()
	registerCeilingFlag(flags, &options.change.Ceiling)
	flags.BoolVar(&options.change.NoCeiling, "no-ceiling", false, "remove the team's ceiling")
	flags.BoolVar(&options.auditContent, "audit-content", false,
		"also record command output, file contents and query strings in the audit log; =false turns this off")
	flags.Var(cmdline.Duration(&options.retention), "retention",
		"how long to keep automatic snapshots; 0 follows the server's schedule")
	flags.BoolVar(&options.legalHold, "legal-hold", false,
		"stop the team's sandboxes and snapshots from being deleted or expiring; =false lifts the hold")
	flags.StringVar(&options.key, "key", "",
		"encrypt the team's data with its own key: a `FILE` on the server, the URL of a KMS key, or none")
	flags.BoolVar(&options.change.RotateKey, "rotate-key", false,
		"encrypt the team's data keys again, such as after rotating its key in the KMS")
	flags.StringVar(&options.isolation, "require-isolation", "",
		"the only `kind` of isolation that the team's sandboxes may use: microvm, or none for no requirement")
	cmd.MarkFlagsOneRequired(
		"ceiling", "no-ceiling", "audit-content", "retention", "legal-hold", "key", "rotate-key", "require-isolation")
	return cmd
}

// resolve completes the change. The API clears a setting that is given as "", but the flags ask for "none" instead, so
// that an unset shell variable cannot switch off a protection.
func (f *teamSetFlags) resolve(cmd *cobra.Command, _ []string) error {
	flags := cmd.Flags()
	if flags.Changed("key") && f.key == "" {
		return exit.Usagef("--key is empty; write --key none to go back to the server's key")
	}
	if flags.Changed("require-isolation") && f.isolation == "" {
		return exit.Usagef("--require-isolation is empty; write microvm, or none to remove the requirement")
	}

	if f.isolation == "none" {
		f.isolation = ""
	}
	f.change.RequireIsolation = cmdline.IfSet(flags, "require-isolation", f.isolation)
	f.change.Key = cmdline.IfSet(flags, "key", keyLocation(f.key))
	f.change.Ceiling = parseCeiling(f.change.Ceiling)
	f.change.AuditContent = cmdline.IfSet(flags, "audit-content", f.auditContent)
	f.change.Retention = cmdline.IfSet(flags, "retention", f.retention)
	f.change.LegalHold = cmdline.IfSet(flags, "legal-hold", f.legalHold)
	return nil
}

// keyLocation converts the value of --key for the API. The path of a local file is made absolute, because a server on
// this machine has another working directory.
func keyLocation(value string) string {
	if value == "none" {
		return ""
	}
	if _, err := os.Stat(value); err != nil {
		return value
	}
	if absolute, err := filepath.Abs(value); err == nil {
		return absolute
	}
	return value
}

// teamOrOwn returns the team that args name, or else the ID of the caller's team.
func teamOrOwn(ctx context.Context, client *paddock.Client, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	me, err := client.Me(ctx)
	if err != nil {
		return "", err
	}
	return me.Team.ID, nil
}

func newTeamRemoveCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "rm TEAM...",
		Short: "Delete teams that have no sandboxes, and their API keys",
		Args:  cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(ref string) error { return client.DeleteTeam(ctx, ref) })
		}),
	}
}

func newTeamKeygenCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Print a new encryption key for a team",
		Long:  `Print a new encryption key. Save it to a file on the server, and give that to "paddock team set --key".`,
		Example: `  paddock team keygen > research.key
  paddock team set research --key research.key`,
		Args: cmdline.Exactly(0),
		RunE: func(*cobra.Command, []string) error {
			key, err := kms.Generate()
			if err != nil {
				return err
			}
			return out.Result(map[string]string{"key": key}, strings.TrimSpace(key))
		},
	}
}
