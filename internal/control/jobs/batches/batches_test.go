package batches_test

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type fixture struct {
	*controltest.Plane

	t *testing.T
	// marks counts the runs of the guest program "mark".
	marks atomic.Int32
}

// withPlane runs a test under a fake clock. A CPU costs 1 a second, and the harness acp:agent answers "done: PROMPT".
func withPlane(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		prices, err := metering.ParsePrices([]string{"cpu=1/s"})
		require.NoError(t, err)
		f := &fixture{t: t}
		mark := func(context.Context, *controltest.Process) int {
			f.marks.Add(1)
			return 0
		}
		answer := func(ctx context.Context, _ *controltest.Process, prompt string) string {
			if prompt == "hang" {
				<-ctx.Done()
			}
			return "done: " + prompt
		}
		f.Plane = controltest.New(t,
			controltest.WithConfig(func(config *control.Config) { config.Prices = prices }),
			controltest.WithProgram("mark", mark),
			controltest.WithProgram("agent", controltest.CodingAgent(answer)),
		)
		test(t, f)
	})
}

func (f *fixture) start(req paddock.BatchRequest) *batches.Batch {
	batch, err := f.Batches.Start(f.t.Context(), f.Caller, &req)
	require.NoError(f.t, err)
	return batch
}

// await returns a batch once it has ended, with the last result of each task.
func (f *fixture) await(batch *batches.Batch) (*batches.Batch, map[string]batches.Result) {
	results := map[string]batches.Result{}
	ended, err := f.Batches.Jobs.FollowLog(f.t.Context(), batch.Team, batch.ID, 0, func(_ int64, r batches.Result) error {
		results[r.ID] = r
		return nil
	})
	require.NoError(f.t, err)
	return ended, results
}

func (f *fixture) sandboxes() []*sandbox.Sandbox {
	boxes, err := f.Sandboxes.List(f.t.Context(), f.Caller, database.SandboxFilter{}, database.Page{Limit: 100})
	require.NoError(f.t, err)
	return boxes
}

func (f *fixture) readVolume(volume, path string) string {
	var content strings.Builder
	target := history.Target{Caller: f.Caller, Ref: volume, Path: path, InVolume: true}
	require.NoError(f.t, f.History.Read(f.t.Context(), target, 0, 0, func(_, _ int64) io.Writer { return &content }))
	return content.String()
}

func commands(scripts ...string) []paddock.Task {
	var tasks []paddock.Task
	for i, script := range scripts {
		tasks = append(tasks, paddock.Task{ID: strconv.Itoa(i), Command: script})
	}
	return tasks
}

func TestScoring(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		batch, results := f.await(f.start(paddock.BatchRequest{Timeout: paddock.Second, Tasks: []paddock.Task{
			{ID: "passes", Command: "echo $PADDOCK_TASK $A", Env: map[string]string{"A": "1"}},
			{ID: "fails", Command: "echo bad >&2; exit 3"},
			{ID: "slow", Command: "sleep 5", Check: "mark"},
			{ID: "slow check", Command: "true", Check: "echo score: 1; sleep 5"},
			{ID: "graded", Command: "exit 4", Check: "echo score: 0.$PADDOCK_EXIT_CODE"},
		}}))

		for id, want := range map[string]string{
			"passes":     "passed 1",
			"fails":      "failed 0",
			"slow":       "timed_out 0",
			"slow check": "timed_out 0",
			"graded":     "passed 0.4",
		} {
			require.Equal(t, want, fmt.Sprint(results[id].Status, " ", *results[id].Score), id)
			require.Equal(t, 1, results[id].Attempts, "a task's own failure is not retried")
		}
		require.Equal(t, "passes 1\n", results["passes"].Stdout)
		require.Equal(t, "bad\n", results["fails"].Stderr)
		require.Zero(t, f.marks.Load(), "a task that has timed out is not checked")
		require.Equal(t, batches.Completed, batch.Progress.State)
		require.InDelta(t, 1.4/5, *batch.Progress.Score(), 1e-9)
		require.Empty(t, f.sandboxes())
	})
}

func TestFilesGoInAndOutputsComeOut(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		_, err := f.Volumes.Create(ctx, f.Caller, volumes.Request{Name: "data"})
		require.NoError(t, err)
		input := strings.NewReader("from the volume\n")
		target := volumes.Target{Caller: f.Caller, Ref: "data", Path: "/input"}
		require.NoError(t, f.Volumes.Write(ctx, target, nil, input, input.Size()))

		long := "start" + strings.Repeat("x", 100<<10) + "end"
		_, results := f.await(f.start(paddock.BatchRequest{Volume: "data", Tasks: []paddock.Task{{
			ID:         "a/b",
			Files:      []paddock.TaskFile{{Path: "in", From: "/input"}, {Path: "long", Text: long}},
			Command:    "cat in > out; cat long; cat answer",
			Outputs:    []string{"out", "absent"},
			CheckFiles: []paddock.TaskFile{{Path: "answer", Text: "42"}},
			Check:      "cat answer",
		}}}))

		result := results["a/b"]
		require.Equal(t, 1, *result.ExitCode, "the command cannot see the check's files")
		require.Equal(t, "42", result.CheckOutput)
		require.True(t, result.Truncated)
		require.Regexp(t, `(?s)^startx.*xend$`, result.Stdout)
		require.LessOrEqual(t, len(result.Stdout), 64<<10)
		require.Regexp(t, `^/results/\w+/a_b~[0-9a-f]{8}$`, result.Outputs)
		require.Equal(t, "from the volume\n", f.readVolume("data", result.Outputs+"/out"))
		require.Len(t, result.Missing, 1)
	})
}

func TestAPromptHasAScoreOnlyIfItHasACheck(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		batch, results := f.await(f.start(paddock.BatchRequest{
			Sandbox: paddock.CreateRequest{AgentSettings: paddock.AgentSettings{Harness: "acp:agent"}},
			Timeout: paddock.Second,
			Tasks: []paddock.Task{
				{ID: "unchecked", Prompt: "one"},
				{ID: "checked", Prompt: "two", Check: "cat $PADDOCK_TRANSCRIPT; echo score=0.5"},
				{ID: "slow", Prompt: "hang"},
			},
		}))

		require.Equal(t, batches.TaskPassed, results["unchecked"].Status)
		require.Equal(t, "done: one", results["unchecked"].Reply)
		require.Nil(t, results["unchecked"].Score)
		require.Equal(t, batches.TaskTimedOut, results["slow"].Status)
		require.InDelta(t, 0.5, *batch.Progress.Score(), 1e-9)

		transcript := f.readVolume(batch.Progress.Volume, results["checked"].Outputs+"/transcript.jsonl")
		require.Contains(t, transcript, `"type":"text","text":"done: two"`)
		require.Equal(t, transcript+"score=0.5\n", results["checked"].CheckOutput)

		require.NoError(t, f.Batches.Delete(t.Context(), f.Caller, batch.ID))
		_, err := f.Volumes.Get(t.Context(), f.Caller, batch.Progress.Volume)
		require.True(t, errdefs.Is(err, errdefs.VolumeNotFound), err)
		_, err = f.Batches.Get(t.Context(), f.Caller, batch.ID)
		require.True(t, errdefs.Is(err, errdefs.BatchNotFound), err)
	})
}

func TestARestartRunsNoTaskTwice(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		const script = "mark; echo before; sleep 2; echo after"
		batch := f.start(paddock.BatchRequest{Concurrency: 2, Tasks: commands(script, script, script)})
		time.Sleep(time.Second)
		require.Len(t, f.sandboxes(), 2)
		f.Restart()

		batch, results := f.await(batch)
		require.Equal(t, map[string]int{batches.TaskPassed: 3}, batch.Progress.Counts)
		require.EqualValues(t, 3, f.marks.Load())
		require.Equal(t, "before\nafter\n", results["0"].Stdout)
	})
}

func TestALostSandboxGetsUpToThreeAttempts(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		for crashes, want := range map[int]string{2: batches.TaskPassed, 3: batches.TaskError} {
			batch := f.start(paddock.BatchRequest{Tasks: commands("sleep 10")})
			for range crashes {
				time.Sleep(3 * time.Second)
				f.Runner(f.sandboxes()[0].ID).Kill()
			}
			_, results := f.await(batch)
			require.Equal(t, want, results["0"].Status)
			require.Equal(t, 3, results["0"].Attempts)
		}
	})
}

func TestRunningOutOfMemoryIsTheTasksOwnFailure(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		batch := f.start(paddock.BatchRequest{Tasks: commands("sleep 10")})
		time.Sleep(time.Second)
		f.Runner(f.sandboxes()[0].ID).CrashGuest(string(sandbox.OutOfMemory), "out of memory")

		_, results := f.await(batch)
		require.Equal(t, batches.TaskFailed, results["0"].Status)
		require.Equal(t, 1, results["0"].Attempts)
	})
}

func TestABatchWaitsForAFullHost(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		f.Host.SetFull(true)
		f.start(paddock.BatchRequest{Name: "patient", Tasks: commands("true")})
		time.Sleep(3 * time.Second)
		batch, err := f.Batches.Get(t.Context(), f.Caller, "patient")
		require.NoError(t, err)
		require.NotEmpty(t, batch.Progress.Waiting)

		f.Host.SetFull(false)
		batch, results := f.await(batch)
		require.Equal(t, batches.TaskPassed, results["0"].Status)
		require.Equal(t, 1, results["0"].Attempts)
		require.Empty(t, batch.Progress.Waiting)
	})
}

func TestAStoppedBatchStillHasAResultForEveryRun(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		req := paddock.BatchRequest{Concurrency: 1, Repeat: 1200, Tasks: commands("sleep infinity")}
		wantCounts := map[string]int{batches.TaskCancelled: 1, batches.TaskSkipped: 1199}

		batch := f.start(req)
		time.Sleep(time.Second)
		require.True(t, errdefs.Is(f.Batches.Delete(ctx, f.Caller, batch.ID), errdefs.Conflict))
		batch, err := f.Batches.Cancel(ctx, f.Caller, batch.ID)
		require.NoError(t, err)
		require.Equal(t, batches.Cancelled, batch.Progress.State)
		require.Equal(t, wantCounts, batch.Progress.Counts)
		require.Nil(t, batch.Progress.Score())

		page, more, err := f.Batches.Results(ctx, f.Caller, batch.ID, 1000, 2)
		require.NoError(t, err)
		require.True(t, more)
		require.Len(t, page, 2)
		require.Equal(t, 1002, page[1].Repeat)

		req.Budget = 3
		req.Sandbox.CPUs = 1
		batch, _ = f.await(f.start(req))
		require.Equal(t, batches.OverBudget, batch.Progress.State)
		require.Equal(t, wantCounts, batch.Progress.Counts)
		require.InDelta(t, 3, batch.Progress.Used.Cost, 1.5)
		require.Empty(t, f.sandboxes())
	})
}

func TestCompareListsTheTasksThatGotWorseFirst(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		f.await(f.start(paddock.BatchRequest{Name: "old", Tasks: commands("true", "false", "true")}))
		f.await(f.start(paddock.BatchRequest{Name: "new", Tasks: commands("true", "true", "false", "true")}))

		comparison, err := f.Batches.Compare(t.Context(), f.Caller, "old", "new")
		require.NoError(t, err)
		var changes []string
		for _, task := range comparison.Tasks {
			changes = append(changes, task.ID+" "+task.Change)
		}
		require.Equal(t, []string{"2 worse", "1 better", "3 unpaired", "0 same"}, changes)
	})
}

func TestAnInvalidBatchStartsNothing(t *testing.T) {
	withPlane(t, func(t *testing.T, f *fixture) {
		valid := commands("true")
		second := func(task paddock.Task) []paddock.Task { return append(commands("true"), task) }
		for want, req := range map[string]paddock.BatchRequest{
			"has 0 tasks":        {},
			"repeat is 100001":   {Tasks: valid, Repeat: 100_001},
			"concurrency is 257": {Tasks: valid, Concurrency: 257},
			"budget is negative": {Tasks: valid, Budget: -1},
			"have no name":       {Tasks: valid, Sandbox: paddock.CreateRequest{Name: "a"}},
			"writable volume":    {Tasks: valid, Sandbox: paddock.CreateRequest{Volumes: []paddock.Mount{{Volume: "v"}}}},
			`has the ID "0"`:     {Tasks: second(valid[0])},
			"at most 30 days":    {Tasks: second(paddock.Task{ID: "a", Command: "true", Timeout: 31 * paddock.Day})},
			`"nothing"`:          {Tasks: second(paddock.Task{ID: "a", Command: "true", Template: "nothing"})},
			"the batch has none": {
				Tasks: second(paddock.Task{ID: "a", Command: "true", Files: []paddock.TaskFile{{Path: "f", From: "f"}}}),
			},
		} {
			_, err := f.Batches.Start(t.Context(), f.Caller, &req)
			require.ErrorContains(t, err, want)
		}

		started, err := f.Batches.List(t.Context(), f.Caller, false, database.Page{})
		require.NoError(t, err)
		require.Empty(t, started)
	})
}
