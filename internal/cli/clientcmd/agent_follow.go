package clientcmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// followTurn prints a turn's events, from the one after the given number, until the turn finishes. A signal stops the
// following and leaves the turn running.
func followTurn(
	ctx context.Context, client *paddock.Client, out *output.Printer, turn *paddock.Turn, after int64,
) error {
	ctx, stop := exit.Interruptible(ctx)
	defer stop()

	printEvent := func(event paddock.TurnEvent) error { return output.WriteJSONLine(os.Stdout, event) }
	if !out.JSON {
		out.Notef("Following turn %d of session %s (%s).", turn.Number, turn.Session, turn.ID)
		printer := &transcript{lastShown: map[string]string{}, ask: newPermissionAsker(ctx, client, turn.ID)}
		printEvent = printer.print
	}

	finished, err := client.FollowTurn(ctx, turn.ID, after, printEvent)
	if ctx.Err() != nil {
		fmt.Fprintf(os.Stderr, "\nThe turn is still running. Follow it with `paddock agent attach %s`, "+
			"or stop it with `paddock agent cancel %[1]s`.\n", turn.ID)
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	summarizeTurn(out, finished)
	return turnStatus(finished)
}

// waitForTurn prints the agent's last message once the turn has finished.
func waitForTurn(ctx context.Context, client *paddock.Client, out *output.Printer, turnID string) error {
	turn, err := client.WaitTurn(ctx, turnID)
	if err != nil {
		return err
	}

	var reply []string
	if turn.Reply != "" {
		reply = []string{strings.TrimSuffix(output.StripControls(turn.Reply), "\n")}
	}
	err = out.Result(turn, reply...)
	summarizeTurn(out, turn)
	if err != nil {
		return err
	}
	return turnStatus(turn)
}

// summarizeTurn says which files a finished turn changed, and how it finished.
func summarizeTurn(out *output.Printer, turn *paddock.Turn) {
	const maxListed = 20
	for _, file := range turn.Files[:min(len(turn.Files), maxListed)] {
		out.Notef("%-8s %s", file.Type, output.Printable(file.Path))
	}
	if len(turn.Files) > maxListed {
		out.Notef("… and more; see `paddock agent show %s`.", turn.ID)
	}
	if turn.Unsaved != "" {
		out.Notef("paddock: the turn was not fully saved: %s", output.Printable(turn.Unsaved))
	}

	outcome := humanize(turn.State)
	switch {
	case turn.Error != "":
		outcome += ": " + output.StripControls(turn.Error)
	case turn.State == paddock.TurnCompleted && turn.StopReason != "end_turn":
		outcome += " (" + output.Printable(turn.StopReason) + ")"
	}
	out.Notef("Turn %d %s. Tokens: %s.", turn.Number, outcome, formatTokens(turn.Tokens))
}

func turnStatus(turn *paddock.Turn) error {
	switch turn.State {
	case paddock.TurnFailed:
		return exit.Failure
	case paddock.TurnTimedOut:
		return exit.Timeout
	case paddock.TurnLost:
		return exit.PaddockFailure
	case paddock.TurnCancelled:
		return exit.Interrupted
	default:
		return nil
	}
}

func formatTokens(tokens paddock.Tokens) string {
	return fmt.Sprintf("%d in (%d cached), %d out", tokens.Input, tokens.Cached, tokens.Output)
}

// describeToolCall returns the shell command of a tool call if it has one, and otherwise its title.
func describeToolCall(tool *paddock.ToolUse) string {
	var input struct{ Command string }
	_ = json.Unmarshal(tool.Input, &input) // other tools have inputs of other forms
	return output.Printable(output.Truncate(cmp.Or(input.Command, tool.Title, tool.Kind), 300))
}

// transcript prints a turn's events for a person: the agent's messages on stdout, and everything else on stderr.
type transcript struct {
	// ask is called with the ID of each permission request that needs an answer.
	ask func(requestID string)
	// midLine is true while the agent's last message has no newline at its end.
	midLine bool
	// lastShown has the last description printed for each tool call, by the call's ID.
	lastShown map[string]string
}

func (t *transcript) print(event paddock.TurnEvent) error {
	switch event.Type {
	case paddock.EventText:
		t.midLine = !strings.HasSuffix(event.Text, "\n")
		return output.WriteString(os.Stdout, output.StripControls(event.Text))
	case paddock.EventTool:
		t.printToolCall(event.Tool)
	case paddock.EventDiff:
		diff := cmp.Or(event.Text, "changed "+event.Path)
		t.notef("%s", strings.TrimSuffix(output.StripControls(diff), "\n"))
	case paddock.EventPlan:
		for _, step := range event.Plan {
			t.notef("[%s] %s", planMark(step.Status), output.Printable(step.Text))
		}
	case paddock.EventPermission:
		t.printPermission(event.Permission)
	case paddock.EventNotice:
		t.notef("paddock: %s", output.Printable(event.Text))
	case paddock.EventEnd:
		t.endLine()
	}
	return nil
}

// printToolCall handles one of the several updates that an agent sends about each tool call.
func (t *transcript) printToolCall(tool *paddock.ToolUse) {
	// A shell command is shown once it has started, and any other tool as soon as its input is known.
	hasInput := tool.Input != nil
	started := tool.Status != "pending" && (hasInput || t.lastShown[tool.ID] == "")
	if started || (hasInput && tool.Kind != "execute") {
		if description := describeToolCall(tool); description != t.lastShown[tool.ID] {
			t.lastShown[tool.ID] = description
			t.notef("> %s", description)
		}
	}

	if tool.Status == "failed" {
		t.notef("  failed: %s", output.Printable(output.Truncate(strings.TrimSpace(tool.Output), 200)))
	}
}

// printPermission stays quiet about the requests that the turn's policy allowed automatically.
func (t *transcript) printPermission(request *paddock.Permission) {
	switch {
	case request.Answer == "":
		t.notef("? The agent asks to run: %s", describeToolCall(&request.Tool))
		t.ask(request.ID)
	case request.Answer != "allowed" || request.By != "policy":
		t.notef("  %s by %s: %s", request.Answer, request.By, describeToolCall(&request.Tool))
	}
}

func planMark(status string) string {
	switch status {
	case "completed":
		return "x"
	case "in_progress":
		return ">"
	default:
		return " "
	}
}

// notef prints a line on stderr. On a terminal the line starts below the agent's message.
func (t *transcript) notef(format string, args ...any) {
	t.endLine()
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (t *transcript) endLine() {
	if t.midLine {
		fmt.Println()
		t.midLine = false
	}
}
