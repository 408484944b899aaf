package clientcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newContextCommand(out *output.Printer) *cobra.Command {
	group := &cobra.Command{
		Use:   "context",
		Short: "Manage the contexts in which code cells run",
		Long: `Manage the contexts in which "paddock code" runs its cells. A context is one interpreter process,
like a notebook's kernel, and holds the variables that its cells share.`,
	}
	return cmdline.Group(group,
		newContextCreateCommand(out),
		newContextListCommand(out),
		newContextRestartCommand(out),
		newContextRemoveCommand(),
	)
}

func newContextCreateCommand(out *output.Printer) *cobra.Command {
	var req paddock.ContextRequest
	var env cmdline.EnvFlags
	cmd := &cobra.Command{
		Use:     "create ID",
		Short:   "Create a context in a sandbox and print its ID",
		Example: "  paddock context create work --name analysis --cwd project",
		Args:    cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var err error
			req.Env, err = env.Resolve()
			if err != nil {
				return err
			}
			created, err := client.Sandbox(args[0]).CreateContext(ctx, req)
			if err != nil {
				return err
			}
			return out.Result(created, output.Printable(created.ID))
		}),
	}

	flags := cmd.Flags()
	flags.StringVar(&req.Name, "name", "", "a name that you can use in place of the context's ID")
	flags.StringVar(&req.Language, "lang", "", "the context's `language`, as for paddock code (default python)")
	flags.StringVarP(&req.User, "user", "u", "", `the user to run as (default "user")`)
	flags.StringVarP(&req.Cwd, "cwd", "w", "", "the initial working `directory` (default the user's home)")
	env.Register(flags)
	return cmd
}

func newContextListCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "ls ID",
		Short: "List a sandbox's contexts",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			contexts, err := client.Sandbox(args[0]).ListContexts(ctx)
			if err != nil {
				return err
			}
			return output.List(out, contexts, "ID NAME LANGUAGE STATE CELLS USER CREATED", contextRow)
		}),
	}
}

func contextRow(info paddock.ContextInfo) []string {
	return []string{
		info.ID, info.Name, info.Language, info.State, fmt.Sprint(info.Cells), info.User,
		output.RelativeTime(&info.CreatedAt),
	}
}

func newContextRestartCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "restart ID CONTEXT",
		Short: "Stop a context's cells and processes, and clear its state",
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			restarted, err := client.Sandbox(args[0]).RestartContext(ctx, args[1])
			if err != nil {
				return err
			}
			return out.Result(restarted)
		}),
	}
}

func newContextRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm ID CONTEXT...",
		Short: "Delete contexts and stop their processes",
		Args:  cmdline.AtLeast(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var errs []error
			for _, ref := range args[1:] {
				errs = append(errs, client.Sandbox(args[0]).DeleteContext(ctx, ref))
			}
			return errors.Join(errs...)
		}),
	}
}
