package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/model"
)

// scriptedHarness is a fake coding agent that treats each line of a prompt as an instruction.
const scriptedHarness = "acp:python3 /home/user/agent.py"

// agentBox is a sandbox that has the scripted coding agent.
type agentBox struct {
	*paddock.Sandbox

	t      *testing.T
	client *paddock.Client
}

func newAgent(t *testing.T, client *paddock.Client, req paddock.CreateRequest) agentBox {
	t.Helper()
	req.Harness = scriptedHarness
	box := createOn(t, client, req)
	write(t, box.Files, "/home/user/agent.py", model.Agent)
	return agentBox{box, t, client}
}

func (a agentBox) startTurn(req paddock.PromptRequest) *paddock.Turn {
	a.t.Helper()
	turn, err := a.Prompt(a.t.Context(), req)
	require.NoError(a.t, err)
	return turn
}

// awaitEnd waits for a turn to finish, and requires it to finish in the given state.
func (a agentBox) awaitEnd(turn *paddock.Turn, state string) *paddock.Turn {
	a.t.Helper()
	turn, err := a.client.WaitTurn(a.t.Context(), turn.ID)
	require.NoError(a.t, err)
	require.Equal(a.t, state, turn.State, turn.Error)
	return turn
}

func (a agentBox) runTurn(orders ...string) *paddock.Turn {
	a.t.Helper()
	return a.awaitEnd(a.startTurn(paddock.PromptRequest{Prompt: strings.Join(orders, "\n")}), "completed")
}

// awaitTurn polls a turn until done returns true, and returns the turn at that point.
func (a agentBox) awaitTurn(turn *paddock.Turn, done func(*paddock.Turn) bool) (now *paddock.Turn) {
	a.t.Helper()
	await(a.t, "the turn to reach the wanted state", func() bool {
		var err error
		now, err = a.client.Turn(a.t.Context(), turn.ID)
		require.NoError(a.t, err)
		require.True(a.t, done(now) || now.EndedAt == nil, "it is %s: %s", now.State, now.Error)
		return done(now)
	})
	return now
}

// startBlockedTurn returns a turn that has started, and that continues once the file "go" exists.
func (a agentBox) startBlockedTurn(req paddock.PromptRequest) *paddock.Turn {
	a.t.Helper()
	req.Prompt = "run echo once >>runs\nsay begun\nwait go\nsay done"
	return a.awaitTurn(a.startTurn(req), func(turn *paddock.Turn) bool { return strings.Contains(turn.Reply, "begun") })
}

// log returns a line for each event after the given event number. It checks that the numbers have no gaps.
func (a agentBox) log(turn *paddock.Turn, after int64) (lines []string) {
	a.t.Helper()
	_, err := a.client.FollowTurn(a.t.Context(), turn.ID, after, func(e paddock.TurnEvent) error {
		after++
		require.Equal(a.t, after, e.Number)
		line := e.Type + " " + e.Text + e.State
		if e.Type == "tool" {
			line += fmt.Sprint(e.Tool.Status, " ", e.Tool.Title, " ", e.Tool.Output)
		} else if p := e.Permission; p != nil {
			line += fmt.Sprint(p.Tool.Title, " ", p.Answer, " ", p.By)
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
		return nil
	})
	require.NoError(a.t, err)
	return lines
}

func (a agentBox) harnessCount() string {
	return sh(a.t, a.Sandbox, "pgrep -f 'python3 /home/user/[a]gent.py' | wc -l")
}

func changedFiles(turn *paddock.Turn) (lines []string) {
	for _, file := range turn.Files {
		lines = append(lines, file.Type+" "+file.Path)
	}
	return lines
}

func TestATurnHasALogAndAResult(t *testing.T) {
	t.Parallel()
	a := newAgent(t, newTeam(t), paddock.CreateRequest{
		AgentSettings: paddock.AgentSettings{
			Model:      "small",
			MCPServers: []paddock.MCPServer{{Name: "docs", URL: "https://docs.test/mcp"}},
		},
	})
	sh(t, a.Sandbox, "echo old >a; touch gone; git init -q")
	first := a.runTurn("think hmm", "edit a 語", "ask rm gone; git add a; mkdir d; touch d/new /tmp/x; echo 42", "settings")
	const script = "rm gone; git add a; mkdir d; touch d/new /tmp/x; echo 42"
	want := []string{
		"reasoning hmm", "tool completed a", "diff --- a/home/user/a +++ b/home/user/a @@ -1 +1 @@ -old +語",
		"tool pending " + script, "permission " + script + " allowed policy", "tool completed " + script + " 42",
	}
	log := a.log(first, 0)
	require.Equal(t, want, log[1:7])
	require.Equal(t, []string{"usage", "end completed"}, log[len(log)-2:])
	require.Equal(t, log[5:], a.log(first, 5))
	require.Equal(t, "42\n[\"small\", [\"docs\"]]\n", first.Reply)
	require.Equal(t, []string{"changed /home/user/a", "added /home/user/d/new", "removed /home/user/gone"},
		changedFiles(first))
	require.Equal(t, []string{
		"turn.start " + first.ID,
		"turn.harness python3 /home/user/agent.py",
		"turn.tool ok a",
		"turn.permission allowed " + script,
		"turn.tool ok " + script,
		"turn.end ok " + first.ID,
	}, summarize(events(t, a.client, a.ID, "turn")))
	requireCode(t, "invalid_request", errOf(a.client.FollowTurn(t.Context(), first.ID, first.Events+1, nil)))
	requireCode(t, "turn_not_found", errOf(newTeam(t).Turn(t.Context(), first.ID)))

	// A follow-up turn sees the conversation, whether it runs in the same process or, with different settings, in a new
	// process. A different session does not see it.
	second := a.runTurn("history")
	require.Equal(t, []any{int64(2), first.ID, 1},
		[]any{second.Number, second.Previous, strings.Count(second.Reply, "think hmm")})
	third := a.awaitEnd(a.startTurn(paddock.PromptRequest{
		Prompt:        "history\nsettings",
		AgentSettings: paddock.AgentSettings{Model: "large"},
	}), "completed")
	require.Regexp(t, `^\["think hmm.*", "history"\]\n\["large", \["docs"\]\]\n$`, third.Reply)
	require.Len(t, events(t, a.client, a.ID, "turn.harness"), 2)
	other := a.awaitEnd(a.startTurn(paddock.PromptRequest{Prompt: "history", Session: "other"}), "completed")
	require.Equal(t, []any{int64(1), "[]\n"}, []any{other.Number, other.Reply})
}

func TestATurnIDMakesAPromptIdempotent(t *testing.T) {
	t.Parallel()
	a := newAgent(t, shared.Client, paddock.CreateRequest{Ephemeral: true})
	req := paddock.PromptRequest{Prompt: "run echo once >>runs", Turn: "nightly/1"}
	first := a.awaitEnd(a.startTurn(req), "completed")
	require.Equal(t, first, a.startTurn(req))
	require.Equal(t, http.StatusOK,
		call(t, "POST /v1/sandboxes/"+a.ID+"/turns", `{"prompt": "run echo once >>runs", "turn": "nightly/1"}`).StatusCode)
	found, err := a.Turn(t.Context(), "", "nightly/1")
	require.NoError(t, err)
	require.Equal(t, first, found)
	req.Prompt = "say something else"
	requireCode(t, "conflict", errOf(a.Prompt(t.Context(), req)))
	require.Equal(t, "once", sh(t, a.Sandbox, "cat runs"))

	// A turn in an ephemeral sandbox lists the changed files, but takes no snapshot.
	require.Equal(t, []string{"added /home/user/runs"}, changedFiles(first))
	require.Equal(t, []string{"changed /home/user/runs"}, changedFiles(a.runTurn("run echo twice >runs")))
	require.Empty(t, snapshotsOf(t, shared.Client, a.Sandbox, ""))
	requireCode(t, "conflict", errOf(a.Rewind(t.Context(), paddock.RewindRequest{Turn: "1"})))
}

func TestAPersonAnswersPermissionRequests(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := newAgent(t, u.Client, paddock.CreateRequest{Name: "box", Ephemeral: true})
	turn := &paddock.Turn{
		ID: u.ok("agent", "prompt", "box", "--detach", "--permissions", "ask",
			"ask touch no\nask touch yes\nask touch never"),
	}
	asked := func(script string) {
		a.awaitTurn(turn, func(now *paddock.Turn) bool {
			return now.State == "waiting" && now.Pending[0].Tool.Title == script
		})
	}
	asked("touch no")
	requireCode(t, "forbidden",
		errOf(newKey(t, teamOf(t, u.Client), "read").AnswerTurn(t.Context(), turn.ID, paddock.PermissionAnswer{})))
	u.ok("agent", "approve", "box", "--deny")
	asked("touch yes")
	u.fails(1, "no such request", "agent", "approve", turn.ID, "--request", "1")
	u.ok("agent", "approve", turn.ID)
	asked("touch never")
	u.ok("agent", "cancel", "box")
	attached := u.CLI("agent", "attach", "box", "1")
	require.Equal(t, 130, attached.Status)
	require.Regexp(t, `(?s)asks to run: touch no\n.*denied by ky.*Turn 1 cancelled`, attached.Stderr)
	require.Equal(t, "refused", u.ok("agent", "prompt", "box", "--permissions", "deny", "ask touch denied"))
	require.Equal(t, "agent.py\nyes", sh(t, a.Sandbox, "ls"))
	require.Equal(t, []string{
		"turn.permission touch no",
		"turn.permission denied touch no",
		"turn.permission touch yes",
		"turn.permission allowed touch yes",
		"turn.permission touch never",
		"turn.permission denied touch never",
		"turn.permission denied touch denied",
	}, summarize(events(t, u.Client, a.ID, "turn.permission")))
}

func TestTurnFailuresAndCancellations(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := newAgent(t, u.Client, paddock.CreateRequest{Name: "box", Ephemeral: true})
	u.fails(1, "the model is away", "agent", "prompt", "box", "fail")
	u.fails(1, "status 1: it has had enough", "agent", "prompt", "box", "die")
	u.fails(1, "status 127", "agent", "prompt", "box", "--session", "other", "--harness", "acp:no-such-agent", "hello")
	u.fails(124, "not done within 1s", "agent", "prompt", "box", "--timeout", "1s", "wait never")
	require.Equal(t, "safe [2J", u.ok("agent", "prompt", "box", "say safe \x1b[2J"))

	// A harness that fails after being idle is restarted, but only if it has done nothing in this turn.
	require.Equal(t, "fresh\n", a.runTurn("stale").Reply)
	a.awaitEnd(a.startTurn(paddock.PromptRequest{Prompt: "run echo once >>acted\nstale"}), "failed")
	require.Equal(t, "once", sh(t, a.Sandbox, "cat acted"))

	// Turns are queued, and a queued turn can be cancelled.
	running := a.startBlockedTurn(paddock.PromptRequest{})
	dropped := a.startTurn(paddock.PromptRequest{Prompt: "run touch dropped"})
	next := a.startTurn(paddock.PromptRequest{Prompt: "run cat go"})
	require.Equal(t, "queued", next.State)
	u.ok("agent", "cancel", dropped.ID)
	sh(t, a.Sandbox, "echo after >go")
	require.Equal(t, "after\n", a.awaitEnd(next, "completed").Reply)
	a.awaitEnd(running, "completed")
	require.Equal(t, []string{"prompt run touch dropped", "end cancelled"}, a.log(dropped, 0))

	// A coding agent that ignores a cancellation is killed, and the conversation can continue.
	hasReplied := func(turn *paddock.Turn) bool { return turn.Reply != "" }
	deaf := a.awaitTurn(a.startTurn(paddock.PromptRequest{Prompt: "say deaf\nhang"}), hasReplied)
	u.ok("agent", "cancel", deaf.ID)
	a.awaitEnd(deaf, "cancelled")
	require.Equal(t, "0", a.harnessCount())
	require.Contains(t, a.runTurn("history").Reply, "say deaf")

	flood := a.startTurn(paddock.PromptRequest{
		Prompt:        "hello",
		Session:       "flood",
		AgentSettings: paddock.AgentSettings{Harness: "acp:cat /dev/zero"},
	})
	require.Regexp(t, "a message of over 16 MiB|no longer kept|dropped", a.awaitEnd(flood, "failed").Error)
	lost := a.awaitTurn(a.startTurn(paddock.PromptRequest{Prompt: "say begun\nwait never"}), hasReplied)
	u.ok("rm", "box")
	require.Contains(t, a.awaitEnd(lost, "lost").Error, "was deleted")
}

func TestATurnSurvivesAPauseAndPreventsIdling(t *testing.T) {
	t.Parallel()
	a := newAgent(t, shared.Client, paddock.CreateRequest{})
	turn := a.startBlockedTurn(paddock.PromptRequest{})
	// By the time the other sandbox pauses, the idle timeout and the lifetime of this sandbox have each passed twice.
	idle := paddock.Second
	require.NoError(t, errOf(a.Update(t.Context(), paddock.UpdateRequest{
		Idle: &idle,
		TTL:  new(paddock.Duration(time.Millisecond)),
	})))
	awaitState(t, createOn(t, shared.Client, paddock.CreateRequest{Idle: new(3 * idle)}), "paused")
	require.Equal(t, []any{"running", int64(1)}, []any{info(t, a.Sandbox).State, info(t, a.Sandbox).Epoch})

	pause(t, a.Sandbox)
	require.Equal(t, "running", a.awaitTurn(turn, func(*paddock.Turn) bool { return true }).State)
	require.Equal(t, "paused", info(t, a.Sandbox).State)
	sh(t, a.Sandbox, "touch go")
	require.Equal(t, "\nbegun\ndone\n", a.awaitEnd(turn, "completed").Reply)
	// A harness that is waiting for a prompt does not keep the sandbox awake.
	awaitState(t, a.Sandbox, "paused")
	require.Equal(t, "once\n", a.runTurn("run cat runs", "fidget").Reply)
	// That is true even if the harness uses CPU while it waits.
	awaitState(t, a.Sandbox, "paused")
	require.Len(t, events(t, shared.Client, a.ID, "turn.harness"), 1)
}

func TestRewindAndForkToATurn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := newAgent(t, u.Client, paddock.CreateRequest{Name: "box", Allow: []string{"a.test"}})
	first := a.runTurn("edit f one")
	a.runTurn("edit f two")
	child := agentBox{u.Client.Sandbox(u.ok("fork", "box", "--turn", "1")), t, u.Client}
	t.Cleanup(func() { require.NoError(t, child.Delete(context.Background())) })
	require.Equal(t, "two", sh(t, a.Sandbox, "cat f"))
	u.ok("rewind", "box", first.ID)
	for _, box := range []agentBox{a, child} {
		next := box.runTurn("run cat f", "history")
		require.Equal(t, []string{"one\n[\"edit f one\"]\n", first.ID}, []string{next.Reply, next.Previous})
	}
	require.Len(t, events(t, u.Client, "", "turn.harness"), 1)
	require.Contains(t, u.ok("net", "ls", info(t, child.Sandbox).ID), "a.test")
	// After a rewind without memory, the harness loads the conversation from its files.
	u.ok("rewind", "box", "--turn", "2", "--files-only")
	require.Equal(t, "two\n[\"edit f one\", \"edit f two\"]\n", a.runTurn("run cat f", "history").Reply)

	// Neither a fork made in the middle of a turn nor a rewound sandbox continues that turn.
	turn := a.startBlockedTurn(paddock.PromptRequest{})
	twin := agentBox{fork(t, a.Sandbox, paddock.ForkRequest{})[0], t, u.Client}
	await(t, "the copy's harness to be stopped", func() bool { return twin.harnessCount() == "0" })
	require.Equal(t, "1", a.harnessCount())
	u.ok("rewind", "box", "--turn", "1")
	require.Contains(t, a.awaitEnd(turn, "lost").Error, "rewound")
}

func TestATurnOutlivesTheServerAndNotItsSandbox(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t)
	a := newAgent(t, s.Client, paddock.CreateRequest{})
	turn := a.startBlockedTurn(paddock.PromptRequest{})
	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, s.Start())
	cli(t, s, "", "shutdown")
	require.NoError(t, s.Start())
	sh(t, a.Sandbox, "touch go")
	require.Equal(t, "\nbegun\ndone\n", a.awaitEnd(turn, "completed").Reply)
	require.Equal(t, "once", sh(t, a.Sandbox, "cat runs; rm go"))
	requireNowhere(t, s.Home+"/paddock.db", "say begun")

	turn = a.startBlockedTurn(paddock.PromptRequest{Turn: "second"})
	snapshot(t, a.Sandbox, paddock.SnapshotRequest{})
	killRunners(t, s)
	a.awaitEnd(turn, "lost")
	await(t, "the harness that came back to be stopped", func() bool { return a.harnessCount() == "0" })
	again := paddock.PromptRequest{Prompt: "run echo once >>runs\nsay begun\nwait go\nsay done", Turn: "second"}
	require.Equal(t, "lost", a.startTurn(again).State)
	require.Equal(t, "once\nonce\n", a.runTurn("run cat runs").Reply)
}

func TestAWebhookReportsTheEndOfATurn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	delivered := make(chan paddock.AuditEvent, 9)
	host := serve(func(_ http.ResponseWriter, r *http.Request) {
		var e paddock.AuditEvent
		_ = json.NewDecoder(r.Body).Decode(&e)
		delivered <- e
	})
	u.ok("webhook", "create", "https://"+host, "--event", "turn.end")
	turn := newAgent(t, u.Client, paddock.CreateRequest{Ephemeral: true}).runTurn("edit f x")
	e := <-delivered
	require.Equal(t, []any{turn.ID, "completed", 1.0}, []any{e.Target, e.Details["state"], e.Details["files"]})
}

func TestAnAgentThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	createOn(t, u.Client, paddock.CreateRequest{Name: "plain"})
	cli(t, u.Server, "sk-0123456789", "secret", "set", "OPENAI_API_KEY", "--scope", "api.openai.com")
	for _, c := range []struct{ says, args string }{
		{"choose from opencode, claude-code, codex, gemini, amp", "create --harness vim"},
		{"secret set ANTHROPIC_API_KEY --scope api.anthropic.com", "create --harness claude"},
		{"secret set GEMINI_API_KEY", "create --model google/gemini-3"},
		{"does not cover models.test", "create --harness codex --base-url https://models.test/v1"},
		{"plain HTTP", "create --harness codex --base-url http://models.test --secret OPENAI_API_KEY"},
		{"contains a user name or token", "create --harness codex --base-url https://me:pw@models.test"},
		{"cannot name a MCP server", "create --harness codex --mcp a/b=cat"},
		{"does not have OpenCode; create a sandbox with `--harness opencode`", "agent prompt plain hello"},
		{"choose allow, ask or deny", "agent prompt plain --harness acp:cat --permissions yes hello"},
		{"/no/where", "agent prompt plain --harness acp:cat --cwd /no/where hello"},
		{"cannot name a session", "agent prompt plain --harness acp:cat --session ../x hello"},
		{"there is no turn \"last\"; list the turns with `paddock agent ls`", "agent wait plain"},
		{"there is no turn \"7\"", "rewind plain --turn 7"},
		{
			"offers no GPU; on a host that has a GPU, the operator can offer it",
			"gpu run plain --max-time 1m --max-spend 1 -- nvidia-smi",
		},
		{
			"the server has no prices, so the budget would never be reached; limit the batch",
			"batch run tasks.jsonl --budget 5",
		},
	} {
		u.write("tasks.jsonl", `{"id": "a", "command": "true"}`)
		result := u.CLI(strings.Fields(c.args)...)
		require.NotZero(t, result.Status, c.args)
		require.Contains(t, result.Stderr, c.says)
	}
	require.Len(t, idsOf(t, u.Client, paddock.ListFilter{}), 1)
	require.Equal(t, "[]", u.ok("agent", "ls", "--json"))
	require.Regexp(t, `(?m)^opencode +tested, default +opencode-ai@[\d.]+ (.|\n)*^cursor +untested`,
		u.ok("agent", "harnesses"))
}
