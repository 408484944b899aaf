package agents

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// pausedPollInterval is how often a turn checks whether its paused sandbox has resumed, if nothing notifies it sooner.
const pausedPollInterval = 2 * time.Second

// worker takes a turn through one stage. It has no state that it cannot rebuild from the database and the sandbox.
type worker struct {
	*Service

	// turn is the turn as the worker last read or wrote it.
	turn    *Turn
	request *Request
	harness *catalog.Harness
	target  sandboxes.Target
	// changed receives a value when the turn or its sandbox has changed.
	changed <-chan struct{}
}

// work runs the next stage of a turn.
func (s *Service) work(ctx context.Context, turn *Turn) error {
	changed, stop := s.Jobs.Watch(turn.ID, turn.Sandbox)
	defer stop()
	// The turn may have changed before the watch began.
	turn, err := s.Jobs.Get(ctx, turn.Team, turn.ID)
	if err != nil || turn.Ended() {
		return err
	}
	request, err := jobs.ReadRequest[Request](ctx, s.Jobs.Manager, turn.ID)
	if err != nil {
		return err
	}

	wk := &worker{
		Service: s,
		turn:    turn,
		request: request,
		target:  sandboxes.Target{Caller: turn.Caller(), Ref: turn.Sandbox, Since: turn.Progress.Epoch},
		changed: changed,
	}
	err = wk.runStage(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	return wk.handleError(ctx, err)
}

func (wk *worker) runStage(ctx context.Context) error {
	progress := &wk.turn.Progress
	harness, err := wk.Catalog.Find(progress.Agent.Harness)
	if err != nil {
		return err
	}
	wk.harness = harness

	switch {
	case !progress.started():
		return wk.begin(ctx)
	case !progress.Client.Done:
		return wk.Guests.Use(ctx, wk.target, apikey.Exec, wk.converse)
	case wk.shouldRestartHarness(ctx):
		_, err := guestconn.Call(ctx, wk.Guests, wk.target, apikey.Exec, wk.restartHarness)
		return err
	default:
		return wk.finish(ctx)
	}
}

// handleError decides what the failure of a stage means for the turn. If it returns an error, the stage is retried.
func (wk *worker) handleError(ctx context.Context, err error) error {
	progress := &wk.turn.Progress
	paused := errdefs.Is(err, errdefs.SandboxPaused)
	// A caller is waiting for a cancelled turn to end, so the retries must stop at some point.
	stopIsOverdue := progress.stopRequested() && time.Since(progress.StopRequestedAt) >= guestapi.CallTimeout

	switch {
	case jobs.IsLost(err):
		return wk.end(ctx, Lost, errdefs.From(err).Message, savedState{})
	case paused && progress.stopRequested():
		// killOrphanedHarnesses kills the harness when the sandbox resumes.
		return wk.endWithOutcome(ctx, savedState{unsaved: "the sandbox was paused"})
	case paused:
		jobs.Sleep(ctx, pausedPollInterval, wk.changed)
		return nil
	case jobs.IsRetryable(err) && !stopIsOverdue:
		return err
	case !progress.started():
		return wk.end(ctx, Failed, err.Error(), savedState{})
	case progress.Client.Done:
		// The agent has finished, and only the saving of its work has failed.
		return wk.endWithOutcome(ctx, savedState{unsaved: err.Error()})
	default:
		// The next stage kills the harness, and saves what the agent has done so far.
		return wk.update(ctx, func(w *write) error {
			w.Progress.Client.Fail("%v", err)
			return nil
		})
	}
}

func (wk *worker) update(ctx context.Context, change func(*write) error) error {
	turn, err := wk.Jobs.Update(ctx, wk.turn.Team, wk.turn.ID, change)
	if err != nil {
		return jobs.RetryableWrite("the turn", err)
	}
	wk.turn = turn
	return nil
}

func (wk *worker) sandboxUsage(ctx context.Context) (metering.Amounts, error) {
	used, err := wk.DB.SandboxUsage(ctx, wk.turn.Sandbox)
	if err != nil {
		return used, fmt.Errorf("read the sandbox's usage: %w", err)
	}
	return used, nil
}

// acpSetup returns what the turn asks of the agent.
func (wk *worker) acpSetup(box *sandbox.Sandbox, progress *Progress) *acp.Setup {
	setup := &acp.Setup{
		Prompt:      wk.request.Prompt,
		Cwd:         progress.Cwd,
		Mode:        wk.harness.Mode(progress.asksPermission()),
		Permissions: progress.Permissions,
	}
	// A harness that has providers gets its model from its environment instead.
	if len(wk.harness.Providers) == 0 {
		setup.Model = progress.Agent.Model
	}

	// Some harnesses pass none of their own variables to an MCP server, so the secrets' placeholders are listed.
	placeholders := map[string]string{}
	for _, grant := range box.Network.Grants {
		placeholders[grant.Variable] = grant.Placeholder
	}
	for _, server := range progress.Agent.MCP {
		setup.MCP = append(setup.MCP, acp.MCPServer{
			Name:    server.Name,
			URL:     server.URL,
			Command: server.Command,
			Env:     placeholders,
		})
	}
	return setup
}

// settingsHash identifies all the settings that a running harness cannot change. The hash is stored in sandboxes, so
// any change to its input makes every idle harness restart once.
func settingsHash(box *sandbox.Sandbox, p *Progress) string {
	settings := fmt.Append(nil, p.Agent, p.asksPermission(), p.Cwd, box.Network.Grants, p.ProviderTools)
	return fmt.Sprintf("%.12x", sha256.Sum256(settings))
}
