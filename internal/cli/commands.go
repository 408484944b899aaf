package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) ps() *cobra.Command {
	var all, processes bool
	cmd := a.command("ps ID", "List a sandbox's running and background commands", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		box := client.Sandbox(args[0])
		if processes {
			return printList(a, "PID PARENT USER MEMORY COMMAND ARGV", func(p paddock.Process) []string {
				return []string{strconv.Itoa(p.PID), strconv.Itoa(p.Parent), p.User, p.Memory.String(), p.Command, shorten(strings.Join(p.Argv, " "), 80)}
			})(box.ListProcesses(ctx))
		}
		commands, err := box.ListCommands(ctx)
		// A background command is listed after its end too, since nobody has seen its result.
		commands = slices.DeleteFunc(commands, func(c paddock.CommandInfo) bool { return !all && c.ExitCode != nil && !c.Background })
		return printList(a, "COMMAND PID USER STATE STARTED RUNS", func(c paddock.CommandInfo) []string {
			state := c.State
			if c.ExitCode != nil {
				state = fmt.Sprintf("exit %d", *c.ExitCode)
			}
			runs := cmp.Or(strings.Join(c.Argv, " "), c.Script, "(shell)")
			return []string{c.ID, strconv.Itoa(c.PID), c.User, state, relative(&c.StartedAt), shorten(runs, 60)}
		})(commands, err)
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list the other recent commands too")
	cmd.Flags().BoolVarP(&processes, "processes", "p", false, "list every process instead")
	return cmd
}

func (a *app) logs() *cobra.Command {
	var follow bool
	cmd := a.command("logs ID COMMAND", "Print a command's output", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		command := client.Sandbox(args[0]).Command(args[1])
		get := command.Info
		if a.json && follow {
			get = command.Wait
		}
		info, err := get(ctx)
		if err != nil {
			return err
		}
		if a.json {
			return a.print(info)
		}
		if dropped := info.StdoutStart + info.StderrStart; dropped > 0 {
			fmt.Fprintf(os.Stderr, "paddock: the first %v of output is no longer kept\n", paddock.Size(dropped))
		}
		ended, err := command.Stream(ctx, paddock.StreamOptions{Stdout: os.Stdout, Stderr: os.Stderr, FromOldest: true, NoFollow: !follow})
		if ended != nil && ended.Notice != "" {
			fmt.Fprintln(os.Stderr, "paddock:", ended.Notice)
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the command ends")
	return cmd
}

func (a *app) kill() *cobra.Command {
	var req paddock.SignalRequest
	cmd := a.command("kill ID COMMAND", "End a command's whole tree", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		info, err := client.Sandbox(args[0]).Command(args[1]).Signal(ctx, req)
		if err != nil {
			return err
		}
		return a.print(info)
	})
	cmd.Flags().StringVarP(&req.Signal, "signal", "s", "KILL", "the signal to send")
	cmd.Flags().BoolVar(&req.LeaderOnly, "leader-only", false, "signal the first process alone")
	return cmd
}
