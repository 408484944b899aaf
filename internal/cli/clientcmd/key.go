package clientcmd

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newKeyCommand(out *output.Printer) *cobra.Command {
	return cmdline.Group(&cobra.Command{Use: "key", Short: "Create, list and revoke API keys"},
		newKeyCreateCommand(out),
		newKeyListCommand(out),
		newKeyRevokeCommand(out),
		newKeyWhoamiCommand(out),
	)
}

func newKeyCreateCommand(out *output.Printer) *cobra.Command {
	var req paddock.KeyRequest
	cmd := &cobra.Command{
		Use:     "create [NAME]",
		Short:   "Create an API key and print it",
		Long:    "Create an API key and print its secret. The secret is shown only once.",
		Example: "  paddock key create ci --scope read,exec,manage --ttl 90d --ceiling pypi",
		Args:    cmdline.Between(0, 1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			req.Name = cmdline.ArgOr(args, 0, req.Name)
			req.Ceiling = parseCeiling(req.Ceiling)
			key, err := client.CreateKey(ctx, req)
			if err != nil {
				return err
			}
			out.Notef("Created the key %s with the scopes %s. Its secret cannot be shown again.",
				key.ID, strings.Join(key.Scopes, ", "))
			return out.Result(key, key.Secret)
		}),
	}

	flags := cmd.Flags()
	flags.StringVar(&req.Name, "name", "", "a name that says what the key is for")
	flags.StringSliceVar(&req.Scopes, "scope", nil,
		"the key's permissions: any of read, exec, manage, admin and operator (default read,exec,manage)")
	flags.Var(cmdline.Duration(&req.TTL), "ttl", "expire the key after this long (default never)")
	registerCeilingFlag(flags, &req.Ceiling)
	flags.StringVar(&req.RequireIsolation, "require-isolation", "",
		"let the key use only sandboxes with this `kind` of isolation: microvm")
	flags.StringVar(&req.Team, "team", "", "the team that the key belongs to (default your own)")
	return cmd
}

func newKeyListCommand(out *output.Printer) *cobra.Command {
	var team string
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List a team's API keys",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			keys, err := client.ListKeys(ctx, team)
			if err != nil {
				return err
			}
			return output.List(out, keys, "ID NAME KEY SCOPES REQUIRES CREATED EXPIRES REVOKED", keyRow)
		}),
	}
	cmd.Flags().StringVar(&team, "team", "", "the team whose keys to list (default your own)")
	return cmd
}

func keyRow(key paddock.Key) []string {
	return []string{
		key.ID, key.Name, key.Hint + "…", strings.Join(key.Scopes, ","), key.RequireIsolation,
		output.RelativeTime(&key.CreatedAt), output.RelativeTime(key.ExpiresAt), output.RelativeTime(key.RevokedAt),
	}
}

func newKeyRevokeCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke KEY_ID...",
		Aliases: []string{"rm"},
		Short:   "Revoke API keys, and abort their calls in progress",
		Args:    cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(id string) error { return client.RevokeKey(ctx, id) })
		}),
	}
}

func newKeyWhoamiCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Show the API key in use, with its team and permissions",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			me, err := client.Me(ctx)
			if err != nil {
				return err
			}

			rows := [][]string{{"Key", me.Key.ID}, {"Team", me.Team.Name}, {"Scopes", strings.Join(me.Key.Scopes, ",")}}
			for _, ceiling := range me.Key.Ceilings {
				rows = append(rows, []string{"Ceiling", formatCeiling(ceiling.Rules)})
			}
			if isolation := cmp.Or(me.Key.RequireIsolation, me.Team.RequireIsolation); isolation != "" {
				rows = append(rows, []string{"Requires", isolation})
			}
			return out.Table(me, rows)
		}),
	}
}
