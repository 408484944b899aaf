package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func registerAgent(flags *pflag.FlagSet, s *paddock.AgentSettings, harness string) {
	flags.StringVar(&s.Harness, "harness", "", harness)
	flags.StringVar(&s.Model, "model", "", "the agent's `model`, as in claude-sonnet-4-5 or openai/gpt-5 (default the harness's own)")
	flags.StringVar(&s.BaseURL, "base-url", "", "the `URL` of that model's API (default its provider's)")
	flags.Func("mcp", "give the agent an MCP server, as `NAME=URL` or NAME=COMMAND", func(text string) error {
		name, rest, _ := strings.Cut(text, "=")
		server := paddock.MCPServer{Name: name, Command: rest}
		if strings.HasPrefix(rest, "https://") || strings.HasPrefix(rest, "http://") {
			server = paddock.MCPServer{Name: name, URL: rest}
		} else if rest == "" {
			return fmt.Errorf("write it like docs=https://example.com/mcp or 'db=python3 server.py'")
		}
		s.MCPServers = append(s.MCPServers, server)
		return nil
	})
}

const turnHelp = "ID is a turn's, or a sandbox's with TURN: the turn's number or the ID that you gave it. The default is the sandbox's last."

func (a *app) agents() *cobra.Command {
	cmd := group("agent", "Give a coding agent a prompt, and follow what it does",
		a.prompt(), a.attachTurn(), a.waitTurn(), a.approve(), a.cancelTurn(), a.listTurns(), a.showTurn(), a.harnesses())
	cmd.Example = "  paddock secret set ANTHROPIC_API_KEY --scope api.anthropic.com < key.txt\n" +
		"  paddock create --name work --harness claude-code --git https://github.com/OWNER/REPOSITORY\n  paddock agent prompt work 'Make the tests pass'"
	return cmd
}

func (a *app) prompt() *cobra.Command {
	var req paddock.PromptRequest
	var detach bool
	cmd := a.command("prompt ID [flags] TEXT|-", "Start a turn, and follow it to its end", 2, many, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
		req.Prompt = strings.Join(args[1:], " ")
		if req.Prompt == "-" {
			if req.Prompt, err = textfile.ReadFrom(os.Stdin, "stdin"); err != nil {
				return err
			}
		}
		turn, err := client.Sandbox(args[0]).Prompt(ctx, req)
		switch {
		case err != nil:
			return err
		case detach:
			return a.print(turn, turn.ID)
		case a.json:
			return a.finishTurn(client.WaitTurn(ctx, turn.ID))
		}
		return a.watchTurn(ctx, client, turn, 0)
	})
	cmd.Long = cmd.Short + ". The agent's words go to stdout, and what it does to stderr.\nThe turn runs in the server: Ctrl-C only stops following it.\n" + turnStatusHelp
	cmd.Example = "  paddock agent prompt work 'Fix the failing test'\n  paddock agent prompt work --detach --turn nightly-42 - < task.md"
	cmd.Annotations = map[string]string{passesStatus: "yes"}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&req.Session, "session", "", "the `name` of the conversation to go on with, or to begin (default main)")
	flags.StringVar(&req.Turn, "turn", "", "your own `ID` for the turn: a prompt that is repeated under it never runs again")
	flags.Var(durationFlag(&req.Timeout), "timeout", "stop it after running for this long (default 1d)")
	flags.StringVar(&req.Permissions, "permissions", "", "the `answer` when the agent asks to use a tool: allow, ask or deny (default allow)")
	flags.StringVarP(&req.Cwd, "cwd", "w", "", "the `folder` to work in (default the repository, or else the home)")
	flags.BoolVarP(&detach, "detach", "d", false, "print the turn's ID and leave it running")
	registerAgent(flags, &req.AgentSettings, "the agent's `name`, or acp:COMMAND (default the session's, or else the sandbox's)")
	return cmd
}

// turnCommand is a command about one turn.
func (a *app) turnCommand(name, short string, do func(context.Context, *paddock.Client, *paddock.Turn) error) *cobra.Command {
	var session, ref string
	cmd := a.command(name+" ID [TURN]", short, 1, 2, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
		var turn *paddock.Turn
		if ids.Is(ids.Turn, args[0]) {
			turn, err = client.Turn(ctx, args[0])
		} else {
			turn, err = client.Sandbox(args[0]).Turn(ctx, session, cmp.Or(append(args, "")[1], ref, "last"))
		}
		if err != nil {
			return err
		}
		return do(ctx, client, turn)
	})
	cmd.Long = cmd.Short + ".\n" + turnHelp
	cmd.Flags().StringVar(&session, "session", "", "the `name` of the turn's session (default any)")
	cmd.Flags().StringVar(&ref, "turn", "", "the same as `TURN`")
	return cmd
}

func (a *app) attachTurn() *cobra.Command {
	var after int64
	cmd := a.turnCommand("attach", "Follow a turn from its start; with --json, an event a line", func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
		return a.watchTurn(ctx, client, turn, after)
	})
	cmd.Annotations = map[string]string{passesStatus: "yes"}
	cmd.Flags().Int64Var(&after, "after", 0, "leave out the events up to this `number`")
	return cmd
}

func (a *app) waitTurn() *cobra.Command {
	cmd := a.turnCommand("wait", "Wait until a turn has ended, and print the agent's last message", func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
		return a.finishTurn(client.WaitTurn(ctx, turn.ID))
	})
	cmd.Long = cmd.Long + "\n" + turnStatusHelp
	cmd.Annotations = map[string]string{passesStatus: "yes"}
	return cmd
}

func (a *app) approve() *cobra.Command {
	var answer paddock.PermissionAnswer
	cmd := a.turnCommand("approve", "Answer an agent that waits for permission", func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
		if len(turn.Pending) > 0 { // so that a retry cannot answer the next one
			answer.Request = cmp.Or(answer.Request, turn.Pending[0].ID)
		}
		answered, err := client.AnswerTurn(ctx, turn.ID, answer)
		if err != nil {
			return err
		}
		for _, request := range turn.Pending {
			if request.ID == answer.Request && !a.json {
				fmt.Fprintf(os.Stderr, "%s: %s\n", map[bool]string{true: "Denied", false: "Allowed"}[answer.Deny], describeTool(&request.Tool))
			}
		}
		return a.print(answered)
	})
	cmd.Flags().StringVar(&answer.Request, "request", "", "the `ID` of the request (default the oldest)")
	cmd.Flags().BoolVar(&answer.Deny, "deny", false, "refuse it")
	cmd.Flags().BoolVar(&answer.Always, "always", false, "have the agent remember the answer, if it offers to")
	return cmd
}

func (a *app) cancelTurn() *cobra.Command {
	return a.turnCommand("cancel", "Stop a turn", func(ctx context.Context, client *paddock.Client, turn *paddock.Turn) error {
		turn, err := client.CancelTurn(ctx, turn.ID)
		if err != nil {
			return err
		}
		return a.print(turn)
	})
}

func (a *app) listTurns() *cobra.Command {
	var filter paddock.TurnFilter
	cmd := a.command("ls [ID]", "List the turns of a sandbox, or of all", 0, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		filter.Sandbox = append(args, "")[0]
		return printList(a, "ID SANDBOX SESSION NUMBER STATE FILES TOKENS CREATED PROMPT", func(t paddock.Turn) []string {
			return []string{
				t.ID, t.Sandbox, t.Session, fmt.Sprint(t.Number), t.State, fmt.Sprint(len(t.Files)), fmt.Sprint(t.Tokens.Input + t.Tokens.Output),
				relative(&t.CreatedAt), shorten(strings.Join(strings.Fields(t.Prompt), " "), 48),
			}
		})(client.ListTurns(ctx, filter))
	})
	cmd.Flags().StringVar(&filter.Session, "session", "", "only those of the session with this `name`")
	cmd.Flags().BoolVar(&filter.Unended, "unended", false, "only those that are queued, running or waiting")
	return cmd
}

func (a *app) showTurn() *cobra.Command {
	return a.turnCommand("show", "Show a turn, with the files that it changed", func(_ context.Context, _ *paddock.Client, t *paddock.Turn) error {
		rows := [][]string{
			{"ID", t.ID}, {"Sandbox", t.Sandbox}, {"Session", fmt.Sprintf("%s, turn %d", t.Session, t.Number)}, {"Agent", strings.TrimSpace(t.Harness + " " + t.Model)},
			{"Prompt", shorten(t.Prompt, 100)}, {"State", strings.TrimSuffix(t.State+": "+t.Error, ": ")}, {"Tokens", describeTokens(t.Tokens)},
			{"Checkpoint", cmp.Or(t.Checkpoint, t.Unsaved)}, {"Trace", t.TraceID}, {"Started", relative(t.StartedAt)}, {"Ended", relative(t.EndedAt)},
		}
		for _, request := range t.Pending {
			rows = append(rows, []string{"Request " + request.ID, describeTool(&request.Tool)})
		}
		for _, file := range t.Files {
			rows = append(rows, []string{file.Type, file.Path})
		}
		return a.printTable(t, rows)
	})
}

func (a *app) harnesses() *cobra.Command {
	return a.command("harnesses", "List the agents that --harness can name", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		all, err := client.ListHarnesses(ctx)
		err = printList(a, "NAME STATUS PACKAGE SECRETS", func(h paddock.Harness) []string {
			status := map[bool]string{true: "tested", false: "untested"}[h.Tested]
			secrets := []string{}
			if h.Default {
				status += ", default"
			}
			for _, provider := range h.Providers {
				secrets = append(secrets, provider.Secret)
			}
			return []string{h.Name, status, append(h.Packages, "(the template's own)")[0], strings.Join(secrets, " ")}
		})(all, err)
		for _, h := range all {
			if h.Limit != "" && !a.json {
				fmt.Fprintf(os.Stderr, "\n%s: %s\n", h.Name, printable(h.Limit))
			}
		}
		return err
	})
}
