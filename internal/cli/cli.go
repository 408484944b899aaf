// Package cli is the paddock command. It uses the Go SDK like any other client.
// Results go to stdout, and progress and errors to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Exit statuses. Commands that pass on another program's status fail with
// exitOwnFailure, which such programs seldom use.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitTimeout     = 124
	exitOwnFailure  = 125
	exitInterrupted = 130
)

// passesStatus marks the commands that exit with another program's status.
const passesStatus = "passes-status"

type app struct {
	version string
	json    bool
}

// exitStatus ends the program with a status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command line and returns the exit status.
func Main(version string) int {
	a := &app{version: version}
	cmd, err := a.root().ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if errors.Is(err, paddock.ErrNotUndone) {
		a.complain(paddock.ErrNotUndone)
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	status := exitFailure
	if _, ok := errors.AsType[usageError](err); ok {
		status = exitUsage
		err = fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	}
	if cmd.Annotations[passesStatus] != "" {
		status = exitOwnFailure
	}
	a.complain(err)
	return status
}

func (a *app) complain(err error) {
	if !a.json {
		fmt.Fprintln(os.Stderr, "paddock:", err)
		return
	}
	problem, ok := errors.AsType[*paddock.Error](err)
	if !ok {
		problem = &paddock.Error{Code: "client_error", Detail: err.Error()}
	}
	_ = writeJSON(os.Stderr, problem)
}

func (a *app) root() *cobra.Command {
	root := group("paddock", "Disposable Linux computers for AI agents")
	root.Long = root.Short + ".\n\nWith no PADDOCK_URL and PADDOCK_API_KEY, the first command starts a server on this machine."
	root.Example = "  paddock run -- python3 -c 'print(6 * 7)'"
	root.Version = a.version
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print results as JSON")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	cobra.EnableCommandSorting = false
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Sandboxes:", []*cobra.Command{a.run(), a.create(), a.list(), a.show(), a.extend(), a.remove()}},
		{"Inside a sandbox:", []*cobra.Command{a.exec(), a.code(), a.contexts(), a.shell(), a.ps(), a.logs(), a.kill(), a.copy(), a.files(), a.mcp()}},
		{"Agents, and what they use:", []*cobra.Command{a.agents(), a.batches(), a.gpus(), a.usage(), a.quotas()}},
		{"What sandboxes start from, and keep:", []*cobra.Command{a.templates(), a.volumes()}},
		{"Pausing, branching and going back:", []*cobra.Command{a.pause(), a.resume(), a.fork(), a.rewind(), a.snapshots(), a.changes()}},
		{"Network, secrets and the record:", []*cobra.Command{a.net(), a.secrets(), a.port(), a.audit(), a.webhooks()}},
		{"The server:", []*cobra.Command{a.dashboard(), a.serve(), a.env(), a.doctor(), a.selftest(), a.shutdown(), a.storage(), a.migrate(), a.keys(), a.teams(), a.showVersion()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, command := range section.commands {
			command.GroupID = section.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(podCommand(), nodeCommand())
	return root
}

// group is a command that only has subcommands.
func group(use, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return usagef("there is no command %q, but there is %q", args[0], similar[0])
			}
			return usagef("there is no command %q", args[0])
		},
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

// many is as many arguments as are given.
const many = 1 << 30

// action is what a command does with a client and its arguments.
type action func(ctx context.Context, client *paddock.Client, args []string) error

// command is a command that takes from least to most arguments and calls the server.
func (a *app) command(use, short string, least, most int, do action) *cobra.Command {
	cmd := localCommand(use, short, least, most, func(ctx context.Context, args []string) error {
		client, err := connect(ctx)
		if err != nil {
			return err
		}
		return do(ctx, client, args)
	})
	if _, rest, _ := strings.Cut(use, " "); strings.HasPrefix(rest, "ID") {
		cmd.ValidArgsFunction = completeSandbox
	}
	return cmd
}

// localCommand is a command that does not need a server.
func localCommand(use, short string, least, most int, do func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < least || len(args) > most {
				return usagef("the form is `%s %s`", cmd.Parent().CommandPath(), use)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return do(cmd.Context(), args) },
	}
}

// completeSandbox never starts a server.
func completeSandbox(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var refs []string
	if client, err := paddock.NewClient(paddock.Options{RetryFor: -1}); err == nil && len(args) == 0 {
		boxes, _ := client.List(cmd.Context(), paddock.ListFilter{})
		for _, box := range boxes {
			refs = append(refs, cmp.Or(box.Name, box.ID))
		}
	}
	return refs, cobra.ShellCompDirectiveNoFileComp
}
