package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) secrets() *cobra.Command {
	return group("secret", "Store credentials that sandboxes use and never see", a.setSecret(),
		a.command("ls", "List the secrets, without their values", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "NAME VERSION UPDATED HEADER SCOPE", func(s paddock.Secret) []string {
				return []string{s.Name, strconv.FormatInt(s.Version, 10), relative(&s.UpdatedAt), s.Header, strings.Join(s.Scope, "; ")}
			})(client.ListSecrets(ctx))
		}),
		a.command("rm NAME...", "Delete secrets, and revoke them from every sandbox", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
			return a.forEach(args, func(name string) error { return client.DeleteSecret(ctx, name) })
		}),
		a.editNetwork("grant ID [VAR=]NAME...", "Let a running sandbox use secrets", 1, many,
			func(names []string) paddock.NetworkChange { return paddock.NetworkChange{Grant: names} }),
		a.editNetwork("revoke ID NAME...", "Take secrets from a sandbox, and cut off the requests that carry them", 1, many,
			func(names []string) paddock.NetworkChange { return paddock.NetworkChange{Revoke: names} }),
	)
}

func (a *app) setSecret() *cobra.Command {
	var req paddock.SecretRequest
	// beforeScope counts the arguments ahead of --scope. Those after it are more rules.
	beforeScope := many
	cmd := a.command("set NAME --scope RULE...", "Store a secret from stdin, or rotate it", 1, many, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
		req.Name = args[0]
		req.Scope = append(req.Scope, args[1:]...)
		if req.Value, err = readSecret(req.Name); err != nil {
			return err
		}
		secret, err := client.SetSecret(ctx, req)
		if err != nil {
			return err
		}
		return a.print(secret, secret.ID)
	})
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 && beforeScope != 1 {
			return usagef("the value goes on stdin, where no process list or shell history shows it")
		}
		return nil
	}
	cmd.Long = cmd.Short + ". A rotation keeps the scope and header unless they are given.\n" +
		"With no --header, the gateway swaps the sandbox's placeholder in an authorisation header, and signs git's requests."
	cmd.Example = "  paddock secret set OPENAI_API_KEY --scope api.openai.com < key.txt\n" +
		"  gh auth token | paddock secret set GH_TOKEN --scope github:OWNER/REPOSITORY"
	cmd.Flags().Func("scope", "a `RULE` that says where it may be sent; repeat it for more", func(rule string) error {
		req.Scope = append(req.Scope, rule)
		beforeScope = min(beforeScope, cmd.Flags().NArg())
		return nil
	})
	cmd.Flags().Func("header", "set this `header` on every request in scope: a name, or 'NAME: text {secret}'", func(header string) error {
		req.Header = &header
		return nil
	})
	return cmd
}

func readSecret(name string) (string, error) {
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		fmt.Fprintf(os.Stderr, "The value of %s (it is not shown): ", printable(name))
		defer fmt.Fprintln(os.Stderr)
		value, err := term.ReadPassword(stdin)
		return string(value), err
	}
	return textfile.ReadFrom(os.Stdin, "stdin")
}
