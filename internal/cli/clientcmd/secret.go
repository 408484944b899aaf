package clientcmd

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newSecretCommand(out *output.Printer) *cobra.Command {
	group := &cobra.Command{
		Use:   "secret",
		Short: "Manage credentials that sandboxes can use but never see",
		Long: `Manage credentials that sandboxes can use but never see. A sandbox gets only a placeholder. Paddock
adds the real value outside the sandbox, and only to requests within the secret's scope.`,
	}
	return cmdline.Group(group,
		newSecretSetCommand(out),
		newSecretListCommand(out),
		newSecretRemoveCommand(out),
		newNetworkEditCommand(out, "grant ID [VAR=]NAME...", "Let a running sandbox use secrets",
			func(names []string) paddock.NetworkChange { return paddock.NetworkChange{Grant: names} }),
		newNetworkEditCommand(out, "revoke ID NAME...", "Revoke secrets from a sandbox, and abort the requests that use them",
			func(names []string) paddock.NetworkChange { return paddock.NetworkChange{Revoke: names} }),
	)
}

func newSecretSetCommand(out *output.Printer) *cobra.Command {
	var req paddock.SecretRequest
	// Arguments after --scope are more rules. An extra argument before it is probably the secret's value.
	argsBeforeScope := math.MaxInt

	cmd := &cobra.Command{
		Use:   "set NAME --scope RULE...",
		Short: "Store or rotate a secret, reading its value from stdin",
		Long: `Store or rotate a secret, reading its value from stdin. A rotation keeps the secret's scope and header
unless you give new ones.

By default, Paddock replaces the sandbox's placeholder wherever it appears in an authorization header,
and authenticates git's requests. Use --header to set a header on every request in scope instead.`,
		Example: `  paddock secret set OPENAI_API_KEY --scope api.openai.com < key.txt
  gh auth token | paddock secret set GH_TOKEN --scope github:OWNER/REPOSITORY`,
		Args: cmdline.AtLeast(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 && argsBeforeScope != 1 {
				return exit.Usagef("the secret's value goes on stdin, so that it stays out of process lists and shell history")
			}
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			req.Name = args[0]
			req.Scope = append(req.Scope, args[1:]...)
			var err error
			req.Value, err = readSecretValue(req.Name)
			if err != nil {
				return err
			}

			secret, err := client.SetSecret(ctx, req)
			if err != nil {
				return err
			}
			return out.Result(secret, secret.ID)
		}),
	}

	flags := cmd.Flags()
	flags.Func("scope", "a `RULE` for where the secret may be sent; repeat it for more rules", func(rule string) error {
		req.Scope = append(req.Scope, rule)
		argsBeforeScope = min(argsBeforeScope, flags.NArg())
		return nil
	})
	flags.Func("header", "send the secret in this `header`: a name, or 'NAME: text {secret}'", func(header string) error {
		req.Header = &header
		return nil
	})
	return cmd
}

// readSecretValue reads stdin. On a terminal it prompts, and turns off the echo.
func readSecretValue(name string) (string, error) {
	if !output.IsTerminal(os.Stdin) {
		return textfile.ReadFrom(os.Stdin, "stdin")
	}

	fmt.Fprintf(os.Stderr, "Value of %s (input is hidden): ", output.Printable(name))
	value, err := term.ReadPassword(int(os.Stdin.Fd()))
	fmt.Fprintln(os.Stderr)
	if err != nil {
		return "", fmt.Errorf("read the secret's value: %w", err)
	}
	return string(value), nil
}

func newSecretListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List secrets, without their values",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			secrets, err := client.ListSecrets(ctx)
			if err != nil {
				return err
			}
			return output.List(out, secrets, "NAME VERSION UPDATED HEADER SCOPE", secretRow)
		}),
	}
}

func secretRow(secret paddock.Secret) []string {
	return []string{
		secret.Name, fmt.Sprint(secret.Version), output.RelativeTime(&secret.UpdatedAt),
		secret.Header, strings.Join(secret.Scope, "; "),
	}
}

func newSecretRemoveCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME...",
		Short: "Delete secrets, and revoke them from every sandbox",
		Args:  cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(name string) error { return client.DeleteSecret(ctx, name) })
		}),
	}
}
