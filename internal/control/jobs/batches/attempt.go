package batches

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// turnPollInterval is how often an attempt checks on its turn, if nothing notifies it sooner.
const turnPollInterval = 2 * time.Second

// attempt is one try at a run, in a sandbox of its own.
type attempt struct {
	*scheduler

	task  *task
	index int
	run   *Run
	// result is filled in step by step.
	result Result
	// waiting is the reason that this attempt last reported for being blocked.
	waiting string

	// target and cwd are set once the sandbox exists. cwd is relative to the directory that commands start in.
	target sandboxes.Target
	cwd    string
	// turn is set once the turn of a task with a prompt has ended.
	turn *agents.Turn
}

// execute takes the attempt through all its steps. It is safe to repeat: each step finds what an earlier call did.
func (a *attempt) execute(ctx context.Context) error {
	// The batch acts with its key as the key is now, so that revoking the key stops the batch's work.
	caller, err := a.Keys.ValidKey(ctx, a.batch.Key)
	if err != nil {
		return err
	}
	ctx, _ = audit.BeginCall(ctx, caller.ID, "", "") // each task has a trace of its own

	if err := a.prepareSandbox(ctx, caller); err != nil {
		return err
	}
	work := a.runCommand
	if a.task.Prompt != "" {
		work = a.runPrompt
	}
	if err := work(a.withSeed(ctx, "")); err != nil {
		return err
	}
	if err := a.collectOutputsOnce(ctx); err != nil {
		return err
	}

	if a.task.Check == "" || a.result.Status == TaskTimedOut || a.result.Status == TaskError {
		return nil
	}
	return a.runCheck(ctx)
}

// withSeed makes the IDs that are issued under a context the same on every call of execute.
func (a *attempt) withSeed(ctx context.Context, suffix string) context.Context {
	return idempotency.WithSeed(ctx, a.seed(a.index, a.run)+suffix)
}

// prepareSandbox creates the attempt's sandbox, and copies the task's files into it.
func (a *attempt) prepareSandbox(ctx context.Context, caller *apikey.Key) error {
	box, err := a.ensureSandbox(a.withSeed(ctx, ""), caller)
	if err != nil {
		return err
	}
	a.target = sandboxes.Target{Caller: caller, Ref: box.ID}
	a.cwd = box.Git.Dir()
	a.result.Sandbox = box.ID

	if a.run.FilesPlaced {
		return nil
	}
	if err := a.placeFiles(ctx, a.task.Files); err != nil {
		return err
	}
	return a.updateRun(ctx, func(run *Run) { run.FilesPlaced = true })
}

func (a *attempt) ensureSandbox(ctx context.Context, caller *apikey.Key) (*sandbox.Sandbox, error) {
	if a.run.FilesPlaced {
		// Repeating the create would validate the request again, and its template or secret may be gone by now.
		return a.Sandboxes.Get(ctx, caller, a.sandboxID(a.index, a.run))
	}
	box, _, err := a.Lifecycle.Create(ctx, caller, a.task.sandboxRequest(a.settings, a.batch.ID))
	return box, err
}

// updateRun saves a change to the run's state.
func (a *attempt) updateRun(ctx context.Context, change func(*Run)) error {
	batch, err := a.update(ctx, func(w *write) error {
		change(w.Progress.Runs[a.index])
		return nil
	})
	if err != nil {
		return err
	}
	*a.run = *batch.Progress.Runs[a.index]
	return nil
}

func (a *attempt) setPassed(passed bool) {
	if passed {
		a.result.Status = TaskPassed
		a.result.Score = new(1.0)
	} else {
		a.result.Status = TaskFailed
		a.result.Score = new(0.0)
	}
}

func (a *attempt) setTimedOut(what string) {
	a.result.Status = TaskTimedOut
	a.result.Score = new(0.0)
	a.result.Error = fmt.Sprintf("%s was not done within %v", what, a.request.timeoutOf(a.task))
}

func (a *attempt) runCommand(ctx context.Context) error {
	script, err := a.runScript(ctx, a.task.Command, nil, maxCommandOutput)
	if err != nil {
		return err
	}

	a.result.Stdout = script.stdout
	a.result.Stderr = script.stderr
	a.result.ExitCode = new(int(script.exit.GetCode()))
	a.result.Error = audit.Truncate(script.exit.GetNotice())
	a.setPassed(script.exit.GetCode() == 0)
	if script.exit.GetTimedOut() {
		a.setTimedOut("the command")
	}
	return nil
}

func (a *attempt) runPrompt(ctx context.Context) error {
	req := agents.Request{Prompt: a.task.Prompt, Timeout: a.request.timeoutOf(a.task)}
	turn, _, err := a.Agents.Prompt(ctx, a.target, req)
	if err != nil {
		return err
	}
	a.result.Turn = turn.ID
	turn, err = a.awaitTurn(ctx, turn)
	if err != nil {
		return err
	}

	a.turn = turn
	a.result.Reply = turn.Progress.Client.Reply
	switch turn.Progress.State {
	case agents.Lost:
		return errdefs.New(errdefs.SandboxRestarted, "%s", turn.Progress.Error)
	case agents.TimedOut:
		a.setTimedOut("the turn")
	case agents.Completed:
		a.setPassed(true)
	default:
		a.result.Status = TaskError
		a.result.Error = cmp.Or(turn.Progress.Error, "the turn was cancelled")
	}
	return nil
}

// awaitTurn returns a turn once it has ended. It fails with a retryable error while the sandbox cannot run.
func (a *attempt) awaitTurn(ctx context.Context, turn *agents.Turn) (*agents.Turn, error) {
	changed, stop := a.Jobs.Watch(turn.Sandbox)
	defer stop()

	for !turn.Ended() {
		// A turn never resumes a sandbox that a spend cap has paused, and no user would resume a task's sandbox.
		resumeErr := a.Guests.Use(ctx, a.target, apikey.Exec, func(context.Context, *guestconn.Conn) error { return nil })

		var err error
		turn, err = a.Agents.Get(ctx, a.target.Caller, turn.ID)
		if err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if jobs.IsBlocked(resumeErr) {
			return nil, resumeErr
		}
		if !turn.Ended() {
			jobs.Sleep(ctx, turnPollInterval, changed)
		}
	}
	return turn, nil
}

// runCheck scores the work. The check enters the sandbox only now, so that the agent has never seen it.
func (a *attempt) runCheck(ctx context.Context) error {
	if err := a.placeCheckFilesOnce(ctx); err != nil {
		return err
	}
	env := map[string]string{"PADDOCK_TRANSCRIPT": transcriptPath}
	if a.result.ExitCode != nil {
		env["PADDOCK_EXIT_CODE"] = strconv.Itoa(*a.result.ExitCode)
	}
	script, err := a.runScript(a.withSeed(ctx, " check"), a.task.Check, env, maxCheckOutput)
	if err != nil {
		return err
	}

	a.result.CheckOutput = script.stdout + script.stderr
	a.result.Error = ""
	if script.exit.GetTimedOut() {
		a.setTimedOut("the check")
		return nil
	}
	a.setPassed(script.exit.GetCode() == 0)
	if score, ok := parseScore(script.stdout); ok {
		a.result.Score = &score
	}
	return nil
}

func (a *attempt) placeCheckFilesOnce(ctx context.Context) error {
	if a.run.CheckFilesPlaced {
		return nil
	}
	if err := a.placeFiles(ctx, a.task.CheckFiles); err != nil {
		return err
	}
	if err := a.placeTranscript(ctx); err != nil {
		return err
	}
	return a.updateRun(ctx, func(run *Run) { run.CheckFilesPlaced = true })
}
