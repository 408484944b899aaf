package agents

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// queuePollInterval is how often a queued turn checks the queue, in case it has missed a notification.
const queuePollInterval = 5 * time.Second

// begin takes the turn out of the queue, if it is the oldest unfinished turn of its session.
func (wk *worker) begin(ctx context.Context) error {
	turn := wk.turn
	inSession := database.JobFilter{Sandbox: turn.Sandbox, Session: turn.Session, Active: true}
	oldest, err := wk.Jobs.Records(ctx, inSession, database.Page{Limit: 1})
	if err != nil || len(oldest) == 0 {
		return err
	}
	if oldest[0].ID != turn.ID {
		jobs.Sleep(ctx, queuePollInterval, wk.changed)
		return nil
	}

	progress, err := guestconn.Call(ctx, wk.Guests, wk.target, apikey.Exec, wk.continueSession)
	if err != nil {
		return err
	}
	if err := wk.snapshotFilesBefore(ctx, progress); err != nil {
		return err
	}
	wk.Log.CatchUp(ctx, turn.Team, turn.Sandbox) // so that earlier requests are not counted as this turn's usage
	progress.Used, err = wk.sandboxUsage(ctx)
	if err != nil {
		return err
	}

	return wk.update(ctx, func(w *write) error {
		w.Progress = *progress
		return nil
	})
}

// snapshotFilesBefore pins the sandbox's current files, to compare them with the files at the end of the turn. If they
// cannot be stored, the turn runs anyway.
func (wk *worker) snapshotFilesBefore(ctx context.Context, progress *Progress) error {
	_, before, err := wk.Lifecycle.CurrentFiles(ctx, wk.target, lifecycle.Pin{Owner: wk.turn.ID, For: MaxTimeout})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case jobs.IsLost(err):
		return err
	case err != nil:
		progress.Unsaved = "the files from before the turn could not be stored: " + err.Error()
	case before != nil:
		progress.Before = before.ID
	}
	return nil
}

// continueSession finds the conversation that the sandbox has, and returns the progress with which the turn starts.
func (wk *worker) continueSession(ctx context.Context, guest *guestconn.Conn) (*Progress, error) {
	progress := new(wk.turn.Progress)
	box := guest.Sandbox
	saved, err := readSessionFile(ctx, guest, wk.turn.Session)
	if err != nil {
		return nil, err
	}
	progress.Home, err = resolveDir(ctx, guest, "~")
	if err != nil {
		return nil, err
	}
	progress.Cwd, err = wk.resolveCwd(ctx, guest, saved)
	if err != nil {
		return nil, err
	}
	plan, err := wk.Planner.Plan(ctx, box)
	if err != nil {
		return nil, err
	}
	policy := plan.Policy()
	progress.ProviderTools = policy.DecideProviderTools().Allowed

	if saved.Harness == wk.harness.Name {
		progress.Client.Session = saved.Session
		// The guest could have written any ID in the file.
		previous, err := wk.Jobs.Record(ctx, box.Team, saved.Turn)
		if err == nil && previous.Lineage == box.Lineage {
			progress.Previous = previous.ID
		}
	}
	progress.StartedAt = database.Now()
	if err := wk.chooseHarness(ctx, guest, saved, progress); err != nil {
		return nil, err
	}
	return progress, nil
}

// resolveCwd returns the directory that the request names, the session's directory, or the sandbox's repository. If one
// of the last two no longer exists, it returns the directory that commands start in.
func (wk *worker) resolveCwd(ctx context.Context, guest *guestconn.Conn, saved sessionFile) (string, error) {
	cwd, err := resolveDir(ctx, guest, cmp.Or(wk.request.Cwd, saved.Cwd, guest.Sandbox.Git.Dir(), "."))
	if errdefs.Is(err, errdefs.FileNotFound) && wk.request.Cwd == "" {
		return resolveDir(ctx, guest, ".")
	}
	return cwd, err
}

// chooseHarness reuses the session's harness if that is running, is idle, and has the turn's settings. Otherwise it
// kills that harness, and plans a new one.
func (wk *worker) chooseHarness(
	ctx context.Context, guest *guestconn.Conn, saved sessionFile, progress *Progress,
) error {
	res, err := guest.Commands.Result(ctx, &guestpb.ResultRequest{Id: saved.Command})
	if errdefs.Is(err, errdefs.CommandNotFound) {
		wk.planNewHarness(progress)
		return nil
	}
	if err != nil {
		return err
	}

	old := res.GetCommand()
	idle := old.GetStdinBytes() == saved.IdleOffset
	if idle && old.GetExit() == nil && saved.SettingsHash == settingsHash(guest.Sandbox, progress) {
		progress.Command = saved.Command
		progress.StdoutOffset = old.GetStdout().GetEnd()
		progress.Client.OutboxOffset = saved.IdleOffset
		progress.Client.Prompt(wk.acpSetup(guest.Sandbox, progress))
		return nil
	}

	// What an idle harness has started, such as a development server, keeps running.
	scope := killWithChildren
	if idle {
		scope = killHarnessOnly
	}
	if err := killHarness(ctx, guest, saved.Command, scope); err != nil {
		return err
	}
	wk.planNewHarness(progress)
	return nil
}

// newHarnessID returns the ID of the command, if this turn starts a harness itself.
func (wk *worker) newHarnessID() string { return ids.Derive(ids.Command, wk.turn.ID) }

// planNewHarness makes the turn start a harness, and load the conversation into it.
func (wk *worker) planNewHarness(progress *Progress) {
	progress.Command = wk.newHarnessID()
	progress.NeedsLaunch = true
	progress.StdoutOffset = 0
	progress.Client = acp.Client{Session: progress.Client.Session}
	progress.Client.Start()
}

// shouldRestartHarness reports whether a reused harness has failed before it did anything, inside the sandbox or
// outside. That happens to a harness that was frozen for long: its connection to a helper process may time out just as
// it is used. Since nothing has been done, the prompt can safely be sent again.
func (wk *worker) shouldRestartHarness(ctx context.Context) bool {
	progress := &wk.turn.Progress
	reused := progress.Command != wk.newHarnessID()
	if !reused || progress.Client.Error == "" || progress.Client.Acted || progress.stopRequested() {
		return false
	}

	effects, _, err := wk.Log.Effects(ctx, wk.turn.Team, wk.turn.Sandbox, progress.StartedAt, time.Time{})
	if err != nil || len(effects) > 0 {
		return false
	}
	used, err := wk.sandboxUsage(ctx)
	return err == nil && used.Egress == progress.Used.Egress
}

func (wk *worker) restartHarness(ctx context.Context, guest *guestconn.Conn) (any, error) {
	if err := killHarness(ctx, guest, wk.turn.Progress.Command, killHarnessOnly); err != nil {
		return nil, err
	}
	return nil, wk.update(ctx, func(w *write) error {
		if w.Progress.stopRequested() {
			return jobs.ErrUnchanged
		}
		notice := "the harness is being restarted, because it failed before it had done anything: " + w.Progress.Client.Error
		appendEvents(w, turnlog.Event{Type: turnlog.TypeNotice, Text: notice})
		wk.planNewHarness(&w.Progress)
		return nil
	})
}
