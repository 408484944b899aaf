package batches

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// task is one attempt at a run.
type task struct {
	*runner
	paddock.Task

	index  int
	run    *Run
	result paddock.TaskResult

	target sandboxes.Target
	// cwd is where it works, from the folder that commands start in.
	cwd string
	// turn is that of its prompt, once that has ended.
	turn *agents.Turn
}

// advance takes the task to its result. It can be repeated: each part finds what an earlier try did.
func (t *task) advance(ctx context.Context) error {
	// It acts as its key does today, so revoking that ends the batch's work.
	caller, err := t.Keys.ValidKey(ctx, t.batch.Key)
	if err != nil {
		return err
	}
	ctx, _ = audit.BeginCall(ctx, caller.ID, "", "") // each task is a trace of its own
	box, err := t.create(idempotency.WithSeed(ctx, t.seed(t.index, t.run)), caller)
	if err != nil {
		return err
	}
	t.target, t.cwd, t.result.Sandbox = sandboxes.Target{Caller: caller, Ref: box.ID}, box.Git.Dir(), box.ID
	if !t.run.Prepared {
		if err := t.place(ctx, t.Files); err != nil {
			return err
		} else if err := t.mark(ctx, func(run *Run) { run.Prepared = true }); err != nil {
			return err
		}
	}
	work := t.command
	if t.Prompt != "" {
		work = t.prompt
	}
	if err := work(idempotency.WithSeed(ctx, t.seed(t.index, t.run))); err != nil {
		return err
	}
	if !t.run.Collected {
		missing, err := t.collect(ctx)
		if err != nil {
			return err
		} else if err := t.mark(ctx, func(run *Run) {
			run.Collected = true
			run.Missing = missing
		}); err != nil {
			return err
		}
	}
	t.result.Missing = t.run.Missing
	if len(t.Outputs) > len(t.run.Missing) || t.turn != nil {
		t.result.Outputs = t.folder()
	}
	if t.Check == "" || t.result.Status == paddock.TaskTimedOut || t.result.Status == paddock.TaskError {
		return nil
	}
	return t.check(ctx)
}

// create does not judge the request again for a sandbox that is there: its template or secret may have gone since.
func (t *task) create(ctx context.Context, caller *apikey.Key) (*sandbox.Sandbox, error) {
	if t.run.Prepared {
		return t.Sandboxes.Get(ctx, caller, t.sandboxOf(t.index, t.run))
	}
	box, _, err := t.Lifecycle.Create(ctx, caller, sandboxFor(t.req, t.Task, t.batch.ID))
	return box, err
}

func (t *task) mark(ctx context.Context, change func(*Run)) error {
	batch, err := t.update(ctx, func(st *step) error {
		change(st.Progress.Runs[t.index])
		return nil
	})
	if err == nil {
		*t.run = *batch.Progress.Runs[t.index]
	}
	return err
}

func (t *task) settle(passed bool) {
	t.result.Status = paddock.TaskFailed
	t.result.Score = new(0.0)
	if passed {
		t.result.Status = paddock.TaskPassed
		t.result.Score = new(1.0)
	}
}

func (t *task) timeOut(what string) {
	t.result.Status, t.result.Score, t.result.Error = paddock.TaskTimedOut, new(0.0), fmt.Sprintf("%s was not done within %v", what, timeoutOf(t.req, t.Task))
}

// script runs a script to its end, and keeps up to limit bytes of each of its streams.
func (t *task) script(ctx context.Context, script string, env map[string]string, limit int) (ended, error) {
	env["PADDOCK_TASK"], env["PADDOCK_REPEAT"] = t.ID, strconv.Itoa(t.result.Repeat)
	req := &guestpb.StartRequest{Script: script, Cwd: t.cwd, Env: env, Timeout: durationpb.New(timeoutOf(t.req, t.Task))}
	if _, err := t.Commands.Start(ctx, t.target, req, false, 0); err != nil {
		return ended{}, err
	}
	return t.follow(ctx, req, limit)
}

func (t *task) command(ctx context.Context) error {
	res, err := t.script(ctx, t.Command, map[string]string{}, keptOutput)
	if err != nil {
		return err
	}
	exit := res.exit
	r := &t.result
	r.Stdout = res.stdout
	r.Stderr = res.stderr
	r.ExitCode = new(int(exit.GetCode()))
	r.Error = audit.Truncate(exit.GetNotice())
	t.settle(exit.GetCode() == 0)
	if exit.GetTimedOut() {
		t.timeOut("the command")
	}
	return nil
}

func (t *task) prompt(ctx context.Context) error {
	turn, _, err := t.Agents.Prompt(ctx, t.target, agents.Request{Prompt: t.Prompt, Timeout: timeoutOf(t.req, t.Task)})
	if err != nil {
		return err
	}
	changed, stop := t.Book.Watch(turn.Sandbox)
	defer stop()
	for t.result.Turn = turn.ID; !turn.Ended(); jobs.Sleep(ctx, 2*time.Second, changed) {
		// A turn does not wake a sandbox that a spend cap has paused, and nobody else would.
		woken := t.Guests.Use(ctx, t.target, apikey.Exec, func(context.Context, *guestconn.Conn) error { return nil })
		if turn, err = t.Agents.Get(ctx, t.target.Caller, turn.ID); err != nil || ctx.Err() != nil || jobs.Blocked(woken) {
			return cmp.Or(err, ctx.Err(), woken)
		} else if turn.Ended() {
			break
		}
	}
	p := &turn.Progress
	r := &t.result
	t.turn = turn
	r.Reply = p.Client.Reply
	switch p.State {
	case paddock.TurnLost:
		return errdefs.New(errdefs.SandboxRestarted, "%s", p.Error)
	case paddock.TurnTimedOut:
		t.timeOut("the turn")
	case paddock.TurnCompleted:
		t.settle(true)
	default:
		r.Status = paddock.TaskError
		r.Error = cmp.Or(p.Error, "its turn was cancelled")
	}
	return nil
}

// check brings the check into the sandbox only now, so that the agent has never seen it.
func (t *task) check(ctx context.Context) error {
	env := map[string]string{"PADDOCK_TRANSCRIPT": transcriptPath}
	if t.result.ExitCode != nil {
		env["PADDOCK_EXIT_CODE"] = strconv.Itoa(*t.result.ExitCode)
	}
	if !t.run.Checking {
		if err := cmp.Or(t.place(ctx, t.CheckFiles), t.placeTranscript(ctx)); err != nil {
			return err
		} else if err := t.mark(ctx, func(run *Run) { run.Checking = true }); err != nil {
			return err
		}
	}
	res, err := t.script(idempotency.WithSeed(ctx, t.seed(t.index, t.run)+" check"), t.Check, env, keptCheck)
	if err != nil {
		return err
	}
	exit := res.exit
	r := &t.result
	r.CheckOutput = res.stdout + res.stderr
	r.Error = ""
	t.settle(exit.GetCode() == 0)
	if score, given := scoreOf(res.stdout); exit.GetTimedOut() {
		t.timeOut("the check")
	} else if given {
		r.Score = &score
	}
	return nil
}

// A bare number is not taken for a score, since many a check prints one that is none.
var scoreLine = regexp.MustCompile(`(?i)^score\s*[:=]\s*([-+.\de]+)$`)

func scoreOf(stdout string) (score float64, given bool) {
	stdout = strings.TrimSpace(stdout)
	last := strings.TrimSpace(stdout[strings.LastIndexByte(stdout, '\n')+1:])
	var object struct{ Score json.Number }
	if match := scoreLine.FindStringSubmatch(last); match != nil {
		object.Score = json.Number(match[1])
	} else if json.Unmarshal([]byte(last), &object) != nil {
		return 0, false
	}
	score, err := object.Score.Float64()
	return score, err == nil && math.Abs(score) < 1e15 // so that no sum overflows
}
