package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const turnStatusHelp = "It exits with 0 if the turn completes, 1 if it fails, 124 at its timeout, 125 if it is lost, and 130 if it is cancelled."

var turnStatuses = map[string]exitStatus{paddock.TurnFailed: exitFailure, paddock.TurnTimedOut: exitTimeout, paddock.TurnLost: exitOwnFailure, paddock.TurnCancelled: exitInterrupted}

// harmless keeps an agent's words from driving a terminal.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

func describeTool(tool *paddock.ToolUse) string {
	var input struct{ Command string }
	_ = json.Unmarshal(tool.Input, &input) // it may be of any form
	return printable(shorten(cmp.Or(input.Command, tool.Title, tool.Kind), 300))
}

func describeTokens(t paddock.Tokens) string {
	return fmt.Sprintf("%d in (%d cached), %d out", t.Input, t.Cached, t.Output)
}

// transcript prints a turn's events for a person.
type transcript struct {
	// midLine says that the agent's words have not ended their line.
	midLine bool
	// shown has the last description of each tool call.
	shown map[string]string
}

func (t *transcript) note(format string, args ...any) {
	if t.midLine {
		fmt.Println()
	}
	t.midLine = false
	if format != "" {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func (t *transcript) print(e paddock.TurnEvent) (err error) {
	switch e.Type {
	case paddock.EventText:
		_, err = fmt.Print(harmless(e.Text))
		t.midLine = !strings.HasSuffix(e.Text, "\n")
	case paddock.EventTool:
		if e.Tool.Status != "pending" && (e.Tool.Input != nil || t.shown[e.Tool.ID] == "") || e.Tool.Kind != "execute" && e.Tool.Input != nil {
			if text := describeTool(e.Tool); text != t.shown[e.Tool.ID] {
				t.shown[e.Tool.ID] = text
				t.note("> %s", text)
			}
		}
		if e.Tool.Status == "failed" {
			t.note("  failed: %s", printable(shorten(strings.TrimSpace(e.Tool.Output), 200)))
		}
	case paddock.EventDiff:
		t.note("%s", strings.TrimSuffix(harmless(cmp.Or(e.Text, "changed "+e.Path)), "\n"))
	case paddock.EventPlan:
		for _, step := range e.Plan {
			t.note("[%s] %s", cmp.Or(map[string]string{"completed": "x", "in_progress": ">"}[step.Status], " "), printable(step.Text))
		}
	case paddock.EventPermission:
		if p := e.Permission; p.Answer == "" {
			t.note("? The agent asks to run: %s", describeTool(&p.Tool))
		} else if p.Answer != "allowed" || p.By != "policy" {
			t.note("  %s by %s: %s", p.Answer, p.By, describeTool(&p.Tool))
		}
	case paddock.EventNotice:
		t.note("paddock: %s", printable(e.Text))
	case paddock.EventEnd:
		t.note("")
	}
	return err
}

// watchTurn follows a turn until it ends. A signal leaves it running.
func (a *app) watchTurn(ctx context.Context, client *paddock.Client, turn *paddock.Turn, after int64) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	show := func(e paddock.TurnEvent) error { return writeLine(os.Stdout, e) }
	if !a.json {
		fmt.Fprintf(os.Stderr, "Turn %d of %s is %s.\n", turn.Number, turn.Session, turn.ID)
		t := &transcript{shown: map[string]string{}}
		ask := asker(ctx, client, turn.ID)
		show = func(e paddock.TurnEvent) error {
			err := t.print(e)
			if e.Permission != nil && e.Permission.Answer == "" {
				ask(e.Permission.ID)
			}
			return err
		}
	}
	ended, err := client.FollowTurn(ctx, turn.ID, after, show)
	if ctx.Err() != nil {
		fmt.Fprintf(os.Stderr, "\nThe turn goes on. Follow it with `paddock agent attach %s`, or stop it with `paddock agent cancel %[1]s`.\n", turn.ID)
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	return a.sumUp(ended)
}

// asker returns what has a request answered: at the terminal if there is one, where it does not hold up the events.
func asker(ctx context.Context, client *paddock.Client, turn string) func(request string) {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return func(request string) {
			fmt.Fprintf(os.Stderr, "  Answer with `paddock agent approve %s --request %s [--deny]`.\n", turn, request)
		}
	}
	requests := make(chan string, 1024)
	go func() {
		lines := bufio.NewScanner(os.Stdin)
		for request := range requests {
			now, err := client.Turn(ctx, turn)
			for i := 0; err == nil && i < len(now.Pending); i++ {
				if now.Pending[i].ID != request {
					continue
				} else if fmt.Fprintf(os.Stderr, "  Allow %s? [y]es, [a]lways, [N]o: ", describeTool(&now.Pending[i].Tool)); !lines.Scan() {
					return
				}
				said := strings.ToLower(strings.TrimSpace(lines.Text()))
				always := said == "a" || said == "always"
				if _, err := client.AnswerTurn(ctx, turn, paddock.PermissionAnswer{Request: request, Always: always, Deny: !always && said != "y" && said != "yes"}); err != nil {
					fmt.Fprintln(os.Stderr, "paddock:", err)
				}
			}
		}
	}()
	return func(request string) {
		select {
		case requests <- request:
		default: // `paddock agent approve` still can
		}
	}
}

func (a *app) finishTurn(turn *paddock.Turn, err error) error {
	if err != nil {
		return err
	}
	if turn.Reply == "" {
		err = a.print(turn)
	} else {
		err = a.print(turn, strings.TrimSuffix(harmless(turn.Reply), "\n"))
	}
	return cmp.Or(err, a.sumUp(turn))
}

// sumUp says how a turn ended, and makes that this process's status.
func (a *app) sumUp(turn *paddock.Turn) error {
	const shown = 20
	if !a.json {
		for _, file := range turn.Files[:min(len(turn.Files), shown)] {
			fmt.Fprintf(os.Stderr, "%-8s %s\n", file.Type, printable(file.Path))
		}
		if len(turn.Files) > shown {
			fmt.Fprintf(os.Stderr, "… and more; see `paddock agent show %s`.\n", turn.ID)
		}
		if turn.Unsaved != "" {
			fmt.Fprintln(os.Stderr, "paddock: the turn is not wholly saved:", printable(turn.Unsaved))
		}
		how := strings.ReplaceAll(turn.State, "_", " ")
		if turn.Error != "" {
			how += ": " + harmless(turn.Error)
		} else if turn.State == paddock.TurnCompleted && turn.StopReason != "end_turn" {
			how += " (" + printable(turn.StopReason) + ")"
		}
		fmt.Fprintf(os.Stderr, "Turn %d %s. Tokens: %s.\n", turn.Number, how, describeTokens(turn.Tokens))
	}
	if status, unfinished := turnStatuses[turn.State]; unfinished {
		return status
	}
	return nil
}
