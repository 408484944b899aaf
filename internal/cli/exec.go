package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// commandFlags describe a command, for exec, shell and run.
type commandFlags struct {
	request     paddock.CommandRequest
	scriptFile  string
	interactive bool
	terminal    bool
}

func (c *commandFlags) registerPlace(cmd *cobra.Command) {
	cmd.Annotations = map[string]string{passesStatus: "yes"}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVarP(&c.request.User, "user", "u", "", "who to run as (default user)")
	cmd.Flags().StringVarP(&c.request.Cwd, "cwd", "w", "", "the `folder` to run in (default the user's home)")
}

func (c *commandFlags) register(cmd *cobra.Command) {
	c.registerPlace(cmd)
	flags := cmd.Flags()
	flags.Var(durationFlag(&c.request.Timeout), "timeout", "kill the command's whole tree after this long, and exit with 124")
	flags.BoolVarP(&c.interactive, "interactive", "i", false, "pass stdin on")
	flags.BoolVarP(&c.terminal, "tty", "t", false, "run on a terminal")
	flags.StringVar(&c.scriptFile, "script", "", "run this local script `file`, in place of CMD")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if _, ok := errors.AsType[*pflag.NotExistError](err); ok {
			return usagef("%w; if it is meant for the command, put -- before the command", err)
		}
		return usageError{err}
	})
}

func (c *commandFlags) resolve(argv []string) (err error) {
	if (len(argv) == 0) == (c.scriptFile == "") {
		return usagef("give a command after --, or --script")
	}
	c.request.Argv = argv
	if c.scriptFile == "" {
		return nil
	}
	if c.request.Script, err = textfile.Read(c.scriptFile); err == nil && c.request.Script == "" {
		c.request.Script = ":"
	}
	return localError("--script", err)
}

func (c *commandFlags) build() paddock.CommandRequest {
	req := c.request
	req.StdinOpen = c.interactive
	if c.terminal {
		req.Terminal = new(terminalSize())
	}
	return req
}

func (a *app) exec() *cobra.Command {
	var flags commandFlags
	var env envFlags
	cmd := a.command("exec ID [flags] -- CMD...", "Run a command in a sandbox", 1, many, func(ctx context.Context, client *paddock.Client, args []string) error {
		box := client.Sandbox(args[0])
		if !flags.request.Background {
			return a.finish(a.attach(ctx, box, &flags))
		}
		command, err := box.Start(ctx, flags.build())
		if err != nil {
			return err
		}
		if command.ExitCode != nil && command.PID == 0 { // it could not be started
			return a.finish(command.Stream(ctx, paddock.StreamOptions{Stderr: os.Stderr}))
		}
		return a.print(command.CommandInfo, command.ID)
	})
	cmd.Long = cmd.Short + ", pass its output through, and exit with its status.\n" + statusHelp
	cmd.Example = "  paddock exec work -- python3 -m pytest\n  paddock exec work -i -- wc -l < data.csv\n  paddock exec work --background -- python3 -m http.server"
	flags.register(cmd)
	env.register(cmd.Flags())
	cmd.Flags().BoolVarP(&flags.request.Background, "background", "d", false, "print the command's ID and leave it running")
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if flags.request.Env, err = env.resolve(); err != nil {
			return err
		}
		return flags.resolve(args[1:])
	}
	return cmd
}

const statusHelp = "124 is a timeout, 125 a failure of Paddock's own, and 127 no such program."

func (a *app) shell() *cobra.Command {
	flags := commandFlags{interactive: true, terminal: true}
	cmd := a.command("shell ID", "Open a shell in a sandbox", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		return a.finish(a.attach(ctx, client.Sandbox(args[0]), &flags))
	})
	flags.registerPlace(cmd)
	return cmd
}
