package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/model"
)

// parseResults decodes task results in JSON Lines. The keys have the form "ID#REPEAT".
func parseResults(t *testing.T, lines string) map[string]paddock.TaskResult {
	t.Helper()
	results := map[string]paddock.TaskResult{}
	for line := range strings.Lines(lines) {
		var r paddock.TaskResult
		require.NoError(t, json.Unmarshal([]byte(line), &r), line)
		require.NotContains(t, results, fmt.Sprint(r.ID, "#", r.Repeat))
		results[fmt.Sprint(r.ID, "#", r.Repeat)] = r
	}
	return results
}

// outcomes returns one sorted "KEY STATUS ATTEMPTS [SCORE]" line for each result.
func outcomes(results map[string]paddock.TaskResult) (lines []string) {
	for name, r := range results {
		line := fmt.Sprint(name, " ", r.Status, " ", r.Attempts)
		if r.Score != nil {
			line += fmt.Sprint(" ", *r.Score)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func awaitBatch(
	t *testing.T,
	client *paddock.Client,
	id string,
	done func(*paddock.Batch) bool,
) (batch *paddock.Batch) {
	t.Helper()
	await(t, "the batch to reach the wanted state", func() bool {
		var err error
		batch, err = client.Batch(t.Context(), id)
		require.NoError(t, err)
		return done(batch)
	})
	return batch
}

func TestABatchRunsScoresAndCollects(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	git, _ := newGitServer(t, "owner", "")
	repository := "https://" + serve(git) + "/owner/demo.git"
	u.write("agent.py", model.Agent)
	u.write("data/n.txt", "21\n")
	u.write("hidden.sh", `grep -qx solved answer && grep -q '"type":"diff"' "$PADDOCK_TRANSCRIPT" && `+
		`! grep -q hidden.sh "$PADDOCK_TRANSCRIPT"`)
	u.write("tasks.jsonl", `
		{"id": "../double", "command": "mkdir o; echo $(($(cat data/n.txt) * 2)) | tee o/n", `+
		`"files": ["data"], "outputs": ["o", "absent"], "check": "grep -x 42 o/n"}
		{"id": "exit", "command": "echo no >&2; exit 3"}
		{"id": "partly", "command": "exit 3", "check": "echo 7; echo score: 0.$PADDOCK_EXIT_CODE"}
		{"id": "slow", "command": "sleep 600", "timeout": 1, "check": "true"}
		{"id": "repo", "git": "`+repository+`", "ref": "v1", "command": "cat file", "outputs": ["file"]}
		{"id": "no repo", "git": "`+repository+`", "ref": "v9", "command": "true"}
		{"id": "agent", "prompt": "run ls -R\nedit answer solved\nsay finished", `+
		`"files": ["agent.py"], "check": "sh hidden.sh", "check_files": ["hidden.sh"]}`)
	result := u.CLI("batch", "run", "tasks.jsonl", "--harness", scriptedHarness, "--name", "first", "--out", "out")
	require.Equal(t, 1, result.Status, result.Stderr) // One task could not be run.
	results := parseResults(t, result.Stdout)
	require.Equal(t, []string{
		"../double#1 passed 1 1",
		"agent#1 passed 1 1",
		"exit#1 failed 1 0",
		"no repo#1 error 1",
		"partly#1 passed 1 0.3",
		"repo#1 passed 1 1",
		"slow#1 timed_out 1 0",
	}, outcomes(results))
	require.Equal(t, []any{3, "no\n", "finished\n"},
		[]any{*results["exit#1"].ExitCode, results["exit#1"].Stderr, results["agent#1"].Reply})
	require.Contains(t, results["../double#1"].Missing[0], "absent")
	require.Contains(t, result.Stderr,
		"first completed, with 7 of 7 results: 4 passed, 1 failed, 1 timed out, 1 error. Score 0.55")
	double := results["../double#1"].Outputs
	require.Equal(t, "42\n", readLocal(t, u.path("out"+double[strings.LastIndexByte(double, '/'):]+"/o/n")))
	require.Equal(t, "v1\n", readLocal(t, u.path("out/repo/file")))
	require.Contains(t, readLocal(t, u.path("out/agent/transcript.jsonl")), `"state":"completed"`)
	require.Equal(t, results, parseResults(t, u.ok("batch", "results", "first")))
	require.Empty(t, idsOf(t, u.Client, paddock.ListFilter{}))

	// This is CSV as a spreadsheet saves it.
	u.write("tasks.csv", "\ufeffID;Command;Notes\r\nexit;true;mended\r\nrepo;\"test $PADDOCK_REPEAT = 1\";\r\n;;\r\n")
	require.Equal(t, []string{"exit#1 passed 1 1", "exit#2 passed 1 1", "repo#1 passed 1 1", "repo#2 failed 1 0"},
		outcomes(parseResults(t, u.ok("batch", "run", "tasks.csv", "--repeat", "2", "--name", "second"))))
	require.Regexp(t, `^TASK .*\nrepo +1.00 +0.50 +worse\nexit +0.00 +1.00 +better\n(.*unpaired\n){5}\n`+
		`1 better, 1 worse, 0 the same, 5 unpaired`, u.ok("batch", "compare", "first", "second"))
	requireCode(t, "batch_not_found", errOf(newTeam(t).Batch(t.Context(), "first")))
	u.ok("batch", "rm", "first", "second")
	require.Equal(t, []string{"[]", "[]"}, []string{u.ok("batch", "ls", "--json"), u.ok("volume", "ls", "--json")})
}

func TestABadTaskRowIsReportedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("input", "x")
	const good = `{"id": "a", "command": "true", "files": ["input"]}` + "\n\n"
	for row, says := range map[string]string{
		`{"id": "b", "comand": "true"}`:                            "line 3",
		`{"id": "b", "command": "true", "template": "nope"}`:       `tasks.jsonl, line 3: there is no template "nope"`,
		`{"id": "b", "command": "true", "git": "git@host:a/b"}`:    "tasks.jsonl, line 3: git is not the HTTPS address",
		`{"id": "b", "prompt": "hello"}`:                           "tasks.jsonl, line 3: OpenCode needs a key",
		`{"id": "b", "command": "true", "files": ["not-there.x"]}`: "line 3",
	} {
		u.write("tasks.jsonl", good+row)
		u.fails(1, says, "batch", "run", "tasks.jsonl")
	}
	require.Empty(t, events(t, u.Client, "", "sandbox", "batch"))
	require.Equal(t, "[]", u.ok("volume", "ls", "--json"))
}

func TestABatchRetriesCrashesAndStopsOnCancelOrBudget(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t, "PADDOCK_PRICE=cpu=1/s")
	begin := func(req paddock.BatchRequest, commands ...string) *paddock.Batch {
		for i, command := range commands {
			req.Tasks = append(req.Tasks, paddock.Task{ID: fmt.Sprint(i), Command: command})
		}
		req.Concurrency = 1
		batch, err := s.Client.StartBatch(t.Context(), req)
		require.NoError(t, err)
		return batch
	}
	end := func(batch *paddock.Batch, state string) []string {
		require.Equal(t, state,
			awaitBatch(t, s.Client, batch.ID, func(b *paddock.Batch) bool { return b.EndedAt != nil }).State)
		return outcomes(parseResults(t, cli(t, s, "", "batch", "results", batch.ID)))
	}
	// running waits until n commands have started, and returns the sandbox of the last command.
	running := func(n int) *paddock.Sandbox {
		await(t, "a task to start", func() bool { return len(events(t, s.Client, "", "command.start")) >= n })
		return s.Client.Sandbox(events(t, s.Client, "", "command.start")[n-1].Sandbox)
	}
	batch := begin(paddock.BatchRequest{}, "until [ -e go ]; do sleep 0.05; done")
	running(1)
	killRunners(t, s)
	write(t, running(2).Files, "go", "")
	require.Equal(t, []string{"0#1 passed 2 1"}, end(batch, "completed"))

	batch = begin(paddock.BatchRequest{}, "true", "sleep 600", "true")
	running(4)
	cli(t, s, "", "batch", "cancel", batch.ID)
	require.Equal(t, []string{"0#1 passed 1 1", "1#1 cancelled 1", "2#1 skipped 0"}, end(batch, "cancelled"))
	require.Equal(t, []string{"0#1 cancelled 1", "1#1 skipped 0"},
		end(begin(paddock.BatchRequest{Budget: 2}, "sleep 600", "true"), "over_budget"))

	// A full quota makes the batch wait, and does not count as an attempt.
	blocker := createOn(t, s.Client, paddock.CreateRequest{})
	cli(t, s, "", "quota", "set", "default", "--sandboxes", "1")
	batch = begin(paddock.BatchRequest{}, "true")
	awaitBatch(t, s.Client, batch.ID, func(b *paddock.Batch) bool {
		return strings.Contains(b.Waiting, "may have 1 sandboxes running")
	})
	require.NoError(t, blocker.Delete(t.Context()))
	require.Equal(t, []string{"0#1 passed 1 1"}, end(batch, "completed"))
	require.Empty(t, idsOf(t, s.Client, paddock.ListFilter{}))
}

func TestABatchRespectsItsConcurrency(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	req := paddock.BatchRequest{Concurrency: 2}
	for i := range 4 {
		req.Tasks = append(req.Tasks, paddock.Task{ID: fmt.Sprint(i), Command: "until [ -e go ]; do sleep 0.05; done"})
	}
	batch, err := client.StartBatch(t.Context(), req)
	require.NoError(t, err)
	// Each task is allowed to finish only after the next task has started, so the batch also reaches its limit.
	for i := range req.Tasks {
		var started []paddock.AuditEvent
		await(t, "a task to start", func() bool {
			started = events(t, client, "", "command.start")
			return len(started) >= min(i+2, len(req.Tasks))
		})
		// The task may finish, and its sandbox may be deleted, before the write returns.
		_, _ = client.Sandbox(started[i].Sandbox).Files.Write(t.Context(), "go", nil)
	}
	require.Equal(t, "completed",
		awaitBatch(t, client, batch.ID, func(b *paddock.Batch) bool { return b.EndedAt != nil }).State)
	var running, most int
	for _, e := range events(t, client, "", "sandbox.create", "command.end") {
		running += map[string]int{"sandbox.create": 1, "command.end": -1}[e.Type]
		most = max(most, running)
	}
	require.Equal(t, []int{2, 0}, []int{most, running})
}
