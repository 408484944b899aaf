package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// This file has the commands about commands that are already running in a sandbox: ps, logs and kill.

func newPsCommand(out *output.Printer) *cobra.Command {
	var all, processes bool
	cmd := &cobra.Command{
		Use:   "ps ID",
		Short: "List a sandbox's running and background commands",
		Args:  cmdline.Exactly(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			box := client.Sandbox(args[0])
			if processes {
				return listProcesses(ctx, out, box)
			}
			return listCommands(ctx, out, box, all)
		}),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also list recent commands that have finished")
	cmd.Flags().BoolVarP(&processes, "processes", "p", false, "list every process instead of the commands")
	return cmd
}

func listProcesses(ctx context.Context, out *output.Printer, box *paddock.Sandbox) error {
	processes, err := box.ListProcesses(ctx)
	if err != nil {
		return err
	}
	return output.List(out, processes, "PID PARENT USER MEMORY COMMAND ARGV", func(process paddock.Process) []string {
		return []string{
			strconv.Itoa(process.PID), strconv.Itoa(process.Parent), process.User, process.Memory.String(),
			process.Command, output.Truncate(strings.Join(process.Argv, " "), 80),
		}
	})
}

func listCommands(ctx context.Context, out *output.Printer, box *paddock.Sandbox, all bool) error {
	commands, err := box.ListCommands(ctx)
	if err != nil {
		return err
	}
	if !all {
		// A background command stays in the list after it finishes, because nobody has seen its result.
		commands = slices.DeleteFunc(commands, func(command paddock.CommandInfo) bool {
			return command.ExitCode != nil && !command.Background
		})
	}
	return output.List(out, commands, "COMMAND PID USER STATE STARTED RUNS", commandRow)
}

func commandRow(command paddock.CommandInfo) []string {
	state := command.State
	if command.ExitCode != nil {
		state = fmt.Sprintf("exit %d", *command.ExitCode)
	}
	runs := cmp.Or(strings.Join(command.Argv, " "), command.Script, "(shell)")
	return []string{
		command.ID, strconv.Itoa(command.PID), command.User, state,
		output.RelativeTime(&command.StartedAt), output.Truncate(runs, 60),
	}
}

func newLogsCommand(out *output.Printer) *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs ID COMMAND",
		Short: "Print a command's output",
		Long:  `Print a command's output. COMMAND is an ID from "paddock ps" or "paddock exec --background".`,
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return printLogs(ctx, out, client.Sandbox(args[0]).Command(args[1]), follow)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the command exits")
	return cmd
}

func printLogs(ctx context.Context, out *output.Printer, command *paddock.Command, follow bool) error {
	getInfo := command.Info
	if out.JSON && follow {
		getInfo = command.Wait
	}
	info, err := getInfo(ctx)
	if err != nil {
		return err
	}
	if out.JSON {
		return out.Result(info)
	}

	if dropped := info.StdoutStart + info.StderrStart; dropped > 0 {
		out.Notef("paddock: the first %v of output is no longer kept", paddock.Size(dropped))
	}
	streams := paddock.StreamOptions{Stdout: os.Stdout, Stderr: os.Stderr, FromOldest: true, NoFollow: !follow}
	finished, err := command.Stream(ctx, streams)
	if finished != nil && finished.Notice != "" {
		out.Notef("paddock: %s", finished.Notice)
	}
	return err
}

func newKillCommand(out *output.Printer) *cobra.Command {
	var req paddock.SignalRequest
	cmd := &cobra.Command{
		Use:   "kill ID COMMAND",
		Short: "Kill or signal a command and its child processes",
		Long:  `Kill or signal a command and its child processes. COMMAND is an ID from "paddock ps".`,
		Args:  cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			info, err := client.Sandbox(args[0]).Command(args[1]).Signal(ctx, req)
			if err != nil {
				return err
			}
			return out.Result(info)
		}),
	}
	cmd.Flags().StringVarP(&req.Signal, "signal", "s", "KILL", "the signal to send")
	cmd.Flags().BoolVar(&req.LeaderOnly, "leader-only", false, "signal only the command's first process")
	return cmd
}
