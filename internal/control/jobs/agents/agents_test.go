package agents_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const harnesses = `
harnesses:
  keyed: {command: agent, providers: [anthropic, openai], env: {MODEL: "{{.Provider}} {{.Model}}"}}
`

type fixture struct {
	*controltest.Plane

	t   *testing.T
	box *sandbox.Sandbox
	// launches counts the harnesses that have started, and prompts counts the prompts that they have received.
	launches, prompts atomic.Int32
}

// withAgent runs a test under a fake clock, with a sandbox whose coding agent is fixture.answer.
func withAgent(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		program := func(ctx context.Context, p *controltest.Process) int {
			f.launches.Add(1)
			answer := func(turn context.Context, p *controltest.Process, prompt string) string {
				return f.answer(ctx, turn, p, prompt)
			}
			return controltest.CodingAgent(answer)(ctx, p)
		}
		f.Plane = controltest.New(t, controltest.WithProgram("agent", program), controltest.WithHarnesses(harnesses))
		f.box = f.Create(lifecycle.Request{Agent: &sandbox.Agent{Harness: "acp:agent"}})
		test(t, f)
	})
}

// answer follows the instructions in a prompt, one on each line. process ends when the harness is killed.
func (f *fixture) answer(process, turn context.Context, p *controltest.Process, prompt string) (reply string) {
	f.prompts.Add(1)
	update := func(fields string) {
		const format = `{"method": "session/update", "params": {"sessionId": "fake-session", "update": {%s}}}` + "\n"
		fmt.Fprintf(p.Stdout, format, fields)
	}
	for line := range strings.SplitSeq(prompt, "\n") {
		verb, operand, _ := strings.Cut(line, " ")
		switch verb {
		case "reply":
			reply = os.Expand(operand, func(name string) string { return p.Env[name] })
		case "think":
			update(`"sessionUpdate": "agent_thought_chunk", "content": {"text": "` + operand + `"}`)
		case "write":
			assert.NoError(f.t, p.Guest().WriteFile(p.Path(operand), "text"))
			update(`"sessionUpdate": "tool_call", "toolCallId": "t", "title": "` + line + `", "status": "completed"`)
		case "ask":
			fmt.Fprintln(p.Stdout, `{"id": "q", "method": "session/request_permission", "params": {"options": [`+
				`{"optionId": "y", "kind": "allow_once"}, {"optionId": "n", "kind": "reject_once"}]}}`)
		case "sleep":
			duration, _ := time.ParseDuration(operand)
			jobs.Sleep(turn, duration, nil)
		case "ignore-cancel":
			<-process.Done()
		}
	}
	return reply
}

func (f *fixture) prompt(req agents.Request) *agents.Turn {
	time.Sleep(time.Millisecond) // turns are ordered by time, and the fake clock does not move by itself
	turn, _, err := f.Agents.Prompt(f.t.Context(), f.Target(f.box.ID), req)
	require.NoError(f.t, err)
	return turn
}

func (f *fixture) await(turn *agents.Turn) *agents.Turn {
	ended, err := f.Agents.Jobs.AwaitEnd(f.t.Context(), turn.Team, turn.ID)
	require.NoError(f.t, err)
	return ended
}

// run takes a turn to its end.
func (f *fixture) run(prompt string) *agents.Turn {
	return f.await(f.prompt(agents.Request{Prompt: prompt}))
}

func (f *fixture) state(turn *agents.Turn) string {
	current, err := f.Agents.Get(f.t.Context(), f.Caller, turn.ID)
	require.NoError(f.t, err)
	return current.Progress.CurrentState()
}

// events summarizes the log of a turn that has ended, after the prompt and without the usage.
func (f *fixture) events(turn *agents.Turn) []string {
	var summary []string
	require.NoError(f.t, f.Agents.Jobs.ReadLog(f.t.Context(), turn, 1, func(_ int64, event turnlog.Event) error {
		detail := event.State + event.Text
		if event.Permission != nil {
			detail = cmp.Or(event.Permission.Answer, "pending")
		}
		if event.Type != turnlog.TypeUsage {
			summary = append(summary, strings.TrimSpace(event.Type+" "+detail))
		}
		return nil
	}))
	return summary
}

func TestATurnLogsItsWorkAndListsTheFilesThatItChanged(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		f.Run(f.box.ID, "touch earlier")
		turn := f.run("think a\nthink b\nwrite /opt/lib\nwrite work\nwrite .cache/x\nwrite .git/HEAD\nreply done")

		require.Equal(t, []string{"reasoning ab", "tool", "tool", "tool", "tool", "text done", "end completed"},
			f.events(turn))
		require.Equal(t, "done", turn.Progress.Client.Reply)
		require.Equal(t, []agents.ChangedFile{{Path: "/home/user/work", Type: "added"}, {Path: "/opt/lib", Type: "added"}},
			turn.Progress.Files)

		query := auditlog.Query{Types: []string{string(audit.TurnTool)}}
		toolEvents, err := f.Log.List(t.Context(), f.Caller, query, 10)
		require.NoError(t, err)
		require.Len(t, toolEvents, 4)
	})
}

func TestAHarnessIsReusedUntilItsSettingsChange(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		first := f.run("reply one")
		second := f.run("reply two")
		require.Equal(t, first.ID, second.Progress.Previous)
		require.EqualValues(t, 1, f.launches.Load())

		third := f.await(f.prompt(agents.Request{Prompt: "reply $PADDOCK_MODEL", Agent: sandbox.Agent{Model: "large"}}))
		require.EqualValues(t, 2, f.launches.Load())
		require.Equal(t, "large", third.Progress.Client.Reply)
		require.Contains(t, f.events(third)[0], "forgotten the conversation", "this agent cannot load a session")
		require.Equal(t, "large", f.run("reply x").Progress.Agent.Model, "a session keeps its settings")
	})
}

func TestAProviderIsChosenByTheKeysThatTheSandboxHas(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		req := agents.Request{Prompt: "reply $MODEL", Agent: sandbox.Agent{Harness: "keyed", Model: "small"}}
		_, _, err := f.Agents.Prompt(t.Context(), f.Target(f.box.ID), req)
		require.ErrorContains(t, err, "has no key")

		f.box = f.Create(lifecycle.Request{Env: map[string]string{"OPENAI_API_KEY": "key"}})
		require.Equal(t, "openai small", f.await(f.prompt(req)).Progress.Client.Reply)
	})
}

func TestATurnOutlivesTheServerAndItsPromptIsSentOnce(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		turn := f.prompt(agents.Request{Prompt: "think before\nsleep 2s\nwrite during\nsleep 2s\nreply after"})
		time.Sleep(time.Second)
		f.Stop()
		time.Sleep(2 * time.Second)
		f.Start()

		require.Equal(t, []string{"reasoning before", "tool", "text after", "end completed"}, f.events(f.await(turn)))
		require.EqualValues(t, 1, f.prompts.Load())
	})
}

func TestTurnsQueueWithinASessionAndCanBeCancelled(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		running := f.prompt(agents.Request{Prompt: "sleep 1h"})
		unwanted := f.prompt(agents.Request{Prompt: "reply never"})
		queued := f.prompt(agents.Request{Prompt: "reply next"})
		other := f.await(f.prompt(agents.Request{Prompt: "reply elsewhere", Session: "other"}))
		require.Equal(t, agents.Completed, other.Progress.State)
		time.Sleep(time.Second)
		require.Equal(t, agents.Running, f.state(running))
		require.Equal(t, agents.Queued, f.state(queued))

		for _, turn := range []*agents.Turn{unwanted, running} {
			cancelled, err := f.Agents.Cancel(t.Context(), f.Caller, turn.ID)
			require.NoError(t, err)
			require.Equal(t, agents.Cancelled, cancelled.Progress.State)
		}
		require.Equal(t, "next", f.await(queued).Progress.Client.Reply)
		require.EqualValues(t, 3, f.prompts.Load())
	})
}

func TestAnAgentThatIgnoresItsTimeoutIsKilled(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		turn := f.await(f.prompt(agents.Request{Prompt: "write partial\nignore-cancel", Timeout: 2 * time.Second}))
		require.Equal(t, agents.TimedOut, turn.Progress.State)
		require.Len(t, turn.Progress.Files, 1)
		require.NotEmpty(t, turn.Progress.Checkpoint)

		require.Equal(t, agents.Completed, f.run("reply again").Progress.State)
		require.EqualValues(t, 2, f.launches.Load())
	})
}

func TestPermissions(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		const prompt = "ask\nsleep 2s"
		denied := f.await(f.prompt(agents.Request{Prompt: prompt, Permissions: acp.PermissionsDeny}))
		require.Equal(t, []string{"permission denied", "end completed"}, f.events(denied))

		turn := f.prompt(agents.Request{Prompt: prompt, Permissions: acp.PermissionsAsk})
		time.Sleep(time.Second)
		require.Equal(t, agents.Waiting, f.state(turn))
		_, err := f.Agents.Answer(t.Context(), f.Caller, turn.ID, acp.Answer{Request: "7"})
		require.ErrorContains(t, err, "no such request")
		_, err = f.Agents.Answer(t.Context(), f.Caller, turn.ID, acp.Answer{})
		require.NoError(t, err)
		require.Equal(t, []string{"permission pending", "permission allowed", "end completed"}, f.events(f.await(turn)))
	})
}

func TestAHarnessThatExitsFailsTheTurnWithItsStderr(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		turn := f.await(f.prompt(agents.Request{Prompt: "hi", Agent: sandbox.Agent{Harness: "acp:echo why >&2; exit 7"}}))
		require.Equal(t, agents.Failed, turn.Progress.State)
		require.Equal(t, "the harness exited with status 7: why", turn.Progress.Error)
	})
}

func TestAReusedHarnessThatDiesBeforeActingIsRestarted(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		harness := f.run("reply one").Progress.Command
		turn := f.prompt(agents.Request{Prompt: "sleep 2s\nreply two"})
		time.Sleep(time.Second)
		_, err := f.Commands.Signal(t.Context(), f.Target(f.box.ID), &guestpb.SignalRequest{Id: harness, Signal: "KILL"})
		require.NoError(t, err)

		turn = f.await(turn)
		require.Equal(t, "two", turn.Progress.Client.Reply)
		require.Contains(t, f.events(turn)[0], "the harness is being restarted")
	})
}

func TestATurnIsLostWithItsSandbox(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		turn := f.prompt(agents.Request{Prompt: "sleep 1h"})
		time.Sleep(time.Second)
		f.Runner(f.box.ID).Kill()

		require.Equal(t, agents.Lost, f.await(turn).Progress.State)
		_, err := f.Agents.ResolveSnapshot(t.Context(), f.Target(f.box.ID), turn.ID, "", "")
		require.ErrorContains(t, err, "has no checkpoint")
	})
}

func TestATurnCancelledDuringAPauseHasItsHarnessKilledOnResume(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		target := f.Target(f.box.ID)
		turn := f.prompt(agents.Request{Prompt: "ignore-cancel"})
		time.Sleep(time.Second)
		_, err := f.Lifecycle.Pause(ctx, target)
		require.NoError(t, err)
		time.Sleep(5 * time.Second)
		require.Equal(t, agents.Running, f.state(turn), "a turn waits out a pause")

		turn, err = f.Agents.Cancel(ctx, f.Caller, turn.ID)
		require.NoError(t, err)
		require.Equal(t, "the sandbox was paused", turn.Progress.Unsaved)

		res, err := f.Commands.Result(ctx, target, &guestpb.ResultRequest{Id: turn.Progress.Command, Wait: true})
		require.NoError(t, err)
		require.Contains(t, res.GetCommand().GetExit().GetSignal(), "KILL")
	})
}

func TestANamedTurnRunsOnceAndIsFoundInAFork(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		target := f.Target(f.box.ID)
		req := agents.Request{Prompt: "reply one", Name: "nightly"}
		first := f.await(f.prompt(req))
		again, created, err := f.Agents.Prompt(ctx, target, req)
		require.NoError(t, err)
		require.False(t, created)
		require.Equal(t, first.ID, again.ID)
		_, _, err = f.Agents.Prompt(ctx, target, agents.Request{Prompt: "reply other", Name: "nightly"})
		require.True(t, errdefs.Is(err, errdefs.Conflict), err)

		time.Sleep(time.Second)
		forks, err := f.Lifecycle.Fork(ctx, target, lifecycle.ForkRequest{})
		require.NoError(t, err)
		time.Sleep(time.Second)
		f.run("reply after the fork")

		fork := f.Target(forks[0].ID)
		for _, ref := range []string{first.ID, "nightly", "1", "last"} {
			snapshot, err := f.Agents.ResolveSnapshot(ctx, fork, "", "", ref)
			require.NoError(t, err, ref)
			require.Equal(t, first.Progress.Checkpoint, snapshot, ref)
		}
		_, err = f.Agents.Find(ctx, fork, "", "2")
		require.True(t, errdefs.Is(err, errdefs.TurnNotFound), err)

		turns, err := f.Agents.List(ctx, f.Caller, database.JobFilter{Sandbox: f.box.ID}, database.Page{})
		require.NoError(t, err)
		require.Len(t, turns, 2)
	})
}

func TestInvalidPromptsAreRefused(t *testing.T) {
	withAgent(t, func(t *testing.T, f *fixture) {
		f.Run(f.box.ID, "touch file")
		for want, req := range map[string]agents.Request{
			"the prompt is empty":   {Prompt: " "},
			"over the limit":        {Prompt: strings.Repeat("x", 1<<20+1)},
			"cannot be a turn's ID": {Prompt: "hi", Name: "last"},
			"allow, ask or deny":    {Prompt: "hi", Permissions: "yes"},
			"at most 30 days":       {Prompt: "hi", Timeout: agents.MaxTimeout + 1},
			"is not a directory":    {Prompt: "hi", Cwd: "file"},
			"does not have Codex":   {Prompt: "hi", Agent: sandbox.Agent{Harness: "codex"}},
		} {
			_, _, err := f.Agents.Prompt(t.Context(), f.Target(f.box.ID), req)
			require.ErrorContains(t, err, want)
		}

		for range 17 {
			f.prompt(agents.Request{Prompt: "sleep 1h"})
		}
		_, _, err := f.Agents.Prompt(t.Context(), f.Target(f.box.ID), agents.Request{Prompt: "one too many"})
		require.True(t, errdefs.Is(err, errdefs.LimitReached), err)
	})
}
