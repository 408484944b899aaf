package agents_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// runToolCalls takes a prompt such as "begin:a write:a end:a think". The agent never waits for its reports to be read.
func runToolCalls(t *testing.T) controltest.Program {
	return controltest.CodingAgent(func(_ context.Context, p *controltest.Process, prompt string) string {
		const report = `{"method": "session/update", "params": {"sessionId": "fake-session", "update": ` +
			`{"sessionUpdate": "tool_call", "toolCallId": %[1]q, "title": %[1]q, "status": %[2]q}}}` + "\n"
		for word := range strings.FieldsSeq(prompt) {
			switch verb, name, _ := strings.Cut(word, ":"); verb {
			case "begin":
				fmt.Fprintf(p.Stdout, report, name, "in_progress")
			case "end":
				fmt.Fprintf(p.Stdout, report, name, "completed")
			case "write":
				assert.NoError(t, p.Guest().WriteFile("/tmp/"+name, name))
			default:
				time.Sleep(time.Second)
			}
		}
		return ""
	})
}

func TestEachToolCallIsAStepThatSaysHowExactItIs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		f.Plane = controltest.New(t, controltest.WithProgram("agent", runToolCalls(t)), controltest.WithSteps())
		f.box = f.Create(lifecycle.Request{Agent: &sandbox.Agent{Harness: "acp:agent"}})
		turn := f.run("begin:a write:a end:a think begin:read end:read think " +
			"begin:b begin:c write:b end:b think write:c end:c think " +
			"begin:d write:d end:d begin:e write:e end:e think write:afterwards")

		box, steps, err := f.Lifecycle.Steps(t.Context(), f.Target(f.box.ID), "", 100)
		require.NoError(t, err)
		titles := map[string]string{}
		for _, step := range steps {
			titles[step.ID] = step.Text
		}
		got := map[string]string{}
		for _, step := range steps {
			require.Equal(t, sandbox.ToolStep, step.Kind)
			require.Equal(t, turn.ID, step.Within)
			require.True(t, step.Ignores("/home/user/.cache/x"))
			found, err := f.Lifecycle.OpenStep(t.Context(), box, step)
			require.NoError(t, err)
			changes, err := f.History.Between(t.Context(), box, found.From, found.To, history.Query{Path: "/tmp", Limit: 9})
			require.NoError(t, err)

			var words []string
			for _, change := range changes.Items {
				words = append(words, string(change.After.GetPath()))
			}
			for _, id := range step.Overlapped {
				words = append(words, "overlapped "+titles[id])
			}
			if step.Merged {
				words = append(words, "merged")
			}
			got[step.Text] = strings.Join(words, " ")
		}
		require.Equal(t, map[string]string{
			"a": "/tmp/a",
			"b": "/tmp/b overlapped c",
			"c": "/tmp/c overlapped b",
			"d": "/tmp/d /tmp/e merged",
			"e": "/tmp/d /tmp/e merged",
		}, got)
	})
}
