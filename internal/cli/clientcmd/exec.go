package clientcmd

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newExecCommand(out *output.Printer) *cobra.Command {
	var options commandFlags
	var env cmdline.EnvFlags
	cmd := &cobra.Command{
		Use:   "exec ID [flags] -- CMD...",
		Short: "Run a command in a sandbox",
		Long:  "Run a command in a sandbox, and stream its output.\n\n" + commandStatusHelp,
		Example: `  paddock exec work -- python3 -m pytest
  paddock exec work -i -- wc -l < data.csv
  paddock exec work --background -- python3 -m http.server`,
		Args: cmdline.AtLeast(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			var err error
			options.request.Env, err = env.Resolve()
			if err != nil {
				return err
			}
			return options.resolve(args[1:])
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			box := client.Sandbox(args[0])
			if options.request.Background {
				return startInBackground(ctx, out, box, options.buildRequest())
			}
			return runAttached(ctx, out, box, &options, standardStreams())
		}),
	}
	options.register(cmd)
	env.Register(cmd.Flags())
	cmd.Flags().BoolVarP(&options.request.Background, "background", "d", false,
		"leave the command running and print its ID")
	return cmd
}

func startInBackground(
	ctx context.Context, out *output.Printer, box *paddock.Sandbox, req paddock.CommandRequest,
) error {
	command, err := box.Start(ctx, req)
	if err != nil {
		return err
	}
	failedToStart := command.ExitCode != nil && command.PID == 0
	if !failedToStart {
		return out.Result(command.CommandInfo, command.ID)
	}

	finished, err := command.Stream(ctx, paddock.StreamOptions{Stderr: os.Stderr})
	if err != nil {
		return err
	}
	return reportCommand(out, finished)
}

func newShellCommand(out *output.Printer) *cobra.Command {
	options := commandFlags{interactive: true, terminal: true}
	cmd := &cobra.Command{
		Use:     "shell ID",
		Short:   "Open an interactive shell in a sandbox",
		Example: "  paddock shell work --user root",
		Args:    cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return runAttached(ctx, out, client.Sandbox(args[0]), &options, standardStreams())
		}),
	}
	options.registerUserAndCwd(cmd)
	return cmd
}
