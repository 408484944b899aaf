package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	turnArgsHelp = `ID is a turn's ID, or a sandbox's. With a sandbox, TURN is the turn's number or the ID that you gave
it with --turn. The default is the sandbox's last turn.`

	turnStatusHelp = `The exit status is 0 if the turn completes, 1 if it fails, 124 if it times out, 125 if it is lost,
and 130 if it is cancelled.`
)

func newAgentCommand(out *output.Printer) *cobra.Command {
	group := &cobra.Command{
		Use:   "agent",
		Short: "Prompt a coding agent in a sandbox, and follow its work",
		Long: `Prompt a coding agent, such as Claude Code, in a sandbox, and follow its work.

A harness is a coding agent that Paddock can install. A turn is one prompt and the agent's work on it.
A session is a conversation: a series of turns.`,
		Example: `  paddock secret set ANTHROPIC_API_KEY --scope api.anthropic.com < key.txt
  paddock create --name work --harness claude-code --git https://github.com/OWNER/REPOSITORY
  paddock agent prompt work 'Make the tests pass'`,
	}
	return cmdline.Group(group,
		newAgentPromptCommand(out),
		newAgentAttachCommand(out),
		newAgentWaitCommand(out),
		newAgentApproveCommand(out),
		newAgentCancelCommand(out),
		newAgentListCommand(out),
		newAgentShowCommand(out),
		newAgentHarnessesCommand(out),
	)
}

func newAgentPromptCommand(out *output.Printer) *cobra.Command {
	var req paddock.PromptRequest
	var detach bool
	cmd := &cobra.Command{
		Use:   "prompt ID [flags] TEXT|-",
		Short: "Send a prompt, and follow the turn until it finishes",
		Long: `Send a prompt to a sandbox's coding agent, and follow the turn until it finishes. Give - as TEXT to
read the prompt from stdin. The agent's messages go to stdout, and its actions to stderr.

The turn runs in the server, so Ctrl-C only stops following it.

` + turnStatusHelp,
		Example: `  paddock agent prompt work 'Fix the failing test'
  paddock agent prompt work --detach --turn nightly-42 - < task.md`,
		Args: cmdline.AtLeast(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var err error
			req.Prompt, err = readPrompt(args[1:])
			if err != nil {
				return err
			}
			turn, err := client.Sandbox(args[0]).Prompt(ctx, req)
			if err != nil {
				return err
			}

			switch {
			case detach:
				return out.Result(turn, turn.ID)
			case out.JSON:
				return waitForTurn(ctx, client, out, turn.ID)
			default:
				return followTurn(ctx, client, out, turn, 0)
			}
		}),
	}
	cmdline.ForwardStatus(cmd)

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&req.Session, "session", "", "the `name` of the conversation to continue or start (default main)")
	flags.StringVar(&req.Turn, "turn", "",
		"your own `ID` for the turn; repeating a prompt with the same ID does not run it again")
	flags.Var(cmdline.Duration(&req.Timeout), "timeout", "stop the turn after it has run for this long (default 1d)")
	flags.StringVar(&req.Permissions, "permissions", "",
		"the `answer` when the agent asks to use a tool: allow, ask or deny (default allow)")
	flags.StringVarP(&req.Cwd, "cwd", "w", "", "the working `directory` (default the cloned repository, or else the home)")
	flags.BoolVarP(&detach, "detach", "d", false, "leave the turn running and print its ID")
	registerAgentFlags(flags, &req.AgentSettings,
		"the coding agent's `name`, or acp:COMMAND (default the session's, or else the sandbox's)")
	return cmd
}

func readPrompt(words []string) (string, error) {
	if prompt := strings.Join(words, " "); prompt != "-" {
		return prompt, nil
	}
	return textfile.ReadFrom(os.Stdin, "stdin")
}

// newTurnCommand returns a command whose arguments select one turn, which it passes to run.
func newTurnCommand(
	name, summary string, run func(context.Context, *paddock.Client, *paddock.Turn) error,
) *cobra.Command {
	var session, turnFlag string
	cmd := &cobra.Command{
		Use:   name + " ID [TURN]",
		Short: summary,
		Long:  summary + ".\n\n" + turnArgsHelp,
		Args:  cmdline.Between(1, 2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			var turn *paddock.Turn
			var err error
			if ids.Is(ids.Turn, args[0]) {
				turn, err = client.Turn(ctx, args[0])
			} else {
				ref := cmp.Or(cmdline.ArgOr(args, 1, ""), turnFlag, "last")
				turn, err = client.Sandbox(args[0]).Turn(ctx, session, ref)
			}
			if err != nil {
				return err
			}
			return run(ctx, client, turn)
		}),
	}
	cmd.Flags().StringVar(&session, "session", "", "look for the turn in the session with this `name` (default any)")
	cmd.Flags().StringVar(&turnFlag, "turn", "", "another way to give `TURN`")
	return cmd
}

func newAgentAttachCommand(out *output.Printer) *cobra.Command {
	var after int64
	cmd := newTurnCommand("attach", "Follow a turn from its start",
		func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
			return followTurn(ctx, client, out, turn, after)
		})
	cmd.Long += " With --json, each event is printed on one line.\n\n" + turnStatusHelp
	cmdline.ForwardStatus(cmd)
	cmd.Flags().Int64Var(&after, "after", 0, "skip the events up to and including this `number`")
	return cmd
}

func newAgentWaitCommand(out *output.Printer) *cobra.Command {
	cmd := newTurnCommand("wait", "Wait for a turn to finish, and print the agent's last message",
		func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
			return waitForTurn(ctx, client, out, turn.ID)
		})
	cmd.Long += "\n\n" + turnStatusHelp
	cmdline.ForwardStatus(cmd)
	return cmd
}

func newAgentApproveCommand(out *output.Printer) *cobra.Command {
	var answer paddock.PermissionAnswer
	cmd := newTurnCommand("approve", "Allow or deny a tool call for which the agent is waiting",
		func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
			// Naming the request keeps a retried call from answering the agent's next request too.
			if answer.Request == "" && len(turn.Pending) > 0 {
				answer.Request = turn.Pending[0].ID
			}
			answered, err := client.AnswerTurn(ctx, turn.ID, answer)
			if err != nil {
				return err
			}

			verdict := "Allowed"
			if answer.Deny {
				verdict = "Denied"
			}
			if request := findPending(turn, answer.Request); request != nil {
				out.Notef("%s: %s", verdict, describeToolCall(&request.Tool))
			}
			return out.Result(answered)
		})
	cmd.Flags().StringVar(&answer.Request, "request", "", "the `ID` of the request to answer (default the oldest)")
	cmd.Flags().BoolVar(&answer.Deny, "deny", false, "deny the request instead of allowing it")
	cmd.Flags().BoolVar(&answer.Always, "always", false, "have the agent remember the answer, if it offers to")
	return cmd
}

func newAgentCancelCommand(out *output.Printer) *cobra.Command {
	return newTurnCommand("cancel", "Stop a turn",
		func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
			cancelled, err := client.CancelTurn(ctx, turn.ID)
			if err != nil {
				return err
			}
			return out.Result(cancelled)
		})
}

func newAgentListCommand(out *output.Printer) *cobra.Command {
	var filter paddock.TurnFilter
	cmd := &cobra.Command{
		Use:   "ls [ID]",
		Short: "List all turns, or one sandbox's",
		Args:  cmdline.Between(0, 1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			filter.Sandbox = cmdline.ArgOr(args, 0, "")
			turns, err := client.ListTurns(ctx, filter)
			if err != nil {
				return err
			}
			return output.List(out, turns, "ID SANDBOX SESSION NUMBER STATE FILES TOKENS CREATED PROMPT", turnRow)
		}),
	}
	cmd.Flags().StringVar(&filter.Session, "session", "", "list only the turns of the session with this `name`")
	cmd.Flags().BoolVar(&filter.Unended, "unended", false, "list only turns that are queued, running or waiting")
	return cmd
}

func turnRow(turn paddock.Turn) []string {
	return []string{
		turn.ID, turn.Sandbox, turn.Session, fmt.Sprint(turn.Number), turn.State,
		fmt.Sprint(len(turn.Files)), fmt.Sprint(turn.Tokens.Input + turn.Tokens.Output),
		output.RelativeTime(&turn.CreatedAt), output.Truncate(oneLine(turn.Prompt), 48),
	}
}

func newAgentShowCommand(out *output.Printer) *cobra.Command {
	return newTurnCommand("show", "Show a turn's details and the files that it changed",
		func(_ context.Context, _ *paddock.Client, turn *paddock.Turn) error {
			return out.Table(turn, turnDetails(turn))
		})
}

func turnDetails(turn *paddock.Turn) [][]string {
	state := turn.State
	if turn.Error != "" {
		state += ": " + turn.Error
	}
	rows := [][]string{
		{"ID", turn.ID},
		{"Sandbox", turn.Sandbox},
		{"Session", fmt.Sprintf("%s, turn %d", turn.Session, turn.Number)},
		{"Agent", strings.TrimSpace(turn.Harness + " " + turn.Model)},
		{"Prompt", output.Truncate(turn.Prompt, 100)},
		{"State", state},
		{"Tokens", formatTokens(turn.Tokens)},
		{"Checkpoint", cmp.Or(turn.Checkpoint, turn.Unsaved)},
		{"Trace", turn.TraceID},
		{"Started", output.RelativeTime(turn.StartedAt)},
		{"Ended", output.RelativeTime(turn.EndedAt)},
	}

	for _, request := range turn.Pending {
		rows = append(rows, []string{"Request " + request.ID, describeToolCall(&request.Tool)})
	}
	for _, file := range turn.Files {
		rows = append(rows, []string{file.Type, file.Path})
	}
	return rows
}

func newAgentHarnessesCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "harnesses",
		Short: "List the coding agents that --harness accepts",
		Args:  cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			harnesses, err := client.ListHarnesses(ctx)
			if err != nil {
				return err
			}
			if err := output.List(out, harnesses, "NAME STATUS PACKAGE SECRETS", harnessRow); err != nil {
				return err
			}

			for _, harness := range harnesses {
				if harness.Limit != "" {
					out.Notef("\n%s: %s", harness.Name, output.Printable(harness.Limit))
				}
			}
			return nil
		}),
	}
}

func harnessRow(harness paddock.Harness) []string {
	status := "untested"
	if harness.Tested {
		status = "tested"
	}
	if harness.Default {
		status += ", default"
	}

	mainPackage := "(the template's own)"
	if len(harness.Packages) > 0 {
		mainPackage = harness.Packages[0]
	}

	var secrets []string
	for _, provider := range harness.Providers {
		secrets = append(secrets, provider.Secret)
	}
	return []string{harness.Name, status, mainPackage, strings.Join(secrets, " ")}
}
