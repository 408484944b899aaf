package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// revocationGracePeriod is how long the sandboxes of a team whose encryption key is revoked get to save themselves.
const revocationGracePeriod = 12 * time.Second

// pauseGroup runs pauses a few at a time, because each has a copy of its sandbox's memory on the disk meanwhile.
func pauseGroup() *errgroup.Group {
	group := &errgroup.Group{}
	group.SetLimit(min(maxParallel, runtime.NumCPU()))
	return group
}

// Shutdown pauses every sandbox, deletes the ephemeral ones, and lets no sandbox start from then on. If a sandbox
// cannot be paused, it runs on and so does the server. With force, nothing is saved, and each sandbox goes back to its
// newest snapshot when it next starts.
func (s *Service) Shutdown(ctx context.Context, caller *apikey.Key, force bool) (stopped, paused int, err error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return 0, 0, err
	}
	if s.Replicas.Clustered() {
		return 0, 0, errdefs.New(errdefs.Conflict,
			"this server is one replica of a cluster, which Kubernetes would only start again").
			WithHint("pause the sandboxes, and scale or uninstall the cluster with Helm")
	}

	s.supervisors.CloseAdmission()
	stopped, paused, err = s.stopAll(ctx, force)
	if err != nil {
		s.supervisors.ReopenAdmission()
		return 0, 0, err
	}
	if err := s.Snapshots.FinalizeAll(ctx, ""); err != nil {
		slog.Warn("the next server must store some pending snapshots", "error", err)
	}
	s.Snapshots.EmptyCache()
	return stopped, paused, nil
}

func (s *Service) stopAll(ctx context.Context, force bool) (stopped, paused int, err error) {
	live, err := s.DB.LiveSandboxes(ctx)
	if err != nil {
		return 0, 0, fmt.Errorf("list the live sandboxes: %w", err)
	}
	var saved atomic.Int64
	group := pauseGroup()
	for _, box := range live {
		group.Go(func() error {
			if force || box.Ephemeral {
				failure := &sandbox.Failure{Reason: sandbox.ShutDown, Message: "the server was shut down"}
				return s.stopUnsaved(ctx, box, failure)
			}
			err := s.pauseIfRunning(ctx, box, "shut_down")
			if err == nil {
				saved.Add(1)
				return nil
			}
			if errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxRestarted, errdefs.SandboxFailed) {
				return nil // the sandbox has stopped by itself
			}
			cause := errdefs.From(err)
			return errdefs.New(cause.Code, "the sandbox %s cannot be paused: %s", box.ID, cause.Message).
				WithHint("it runs on, and so does the server; `paddock shutdown --force` gives up what is unsaved")
		})
	}
	if err := group.Wait(); err != nil {
		return 0, 0, err
	}
	return len(live), int(saved.Load()), nil
}

// PauseAll pauses the running sandboxes that a team or an API key pays for, ephemeral ones too.
func (s *Service) PauseAll(ctx context.Context, payer, reason string) error {
	live, err := s.DB.LiveSandboxes(ctx)
	if err != nil {
		return fmt.Errorf("list the live sandboxes: %w", err)
	}
	group := pauseGroup()
	for _, box := range live {
		if box.Team == payer || box.Key == payer {
			group.Go(func() error { return s.pauseIfRunning(ctx, box, reason) })
		}
	}
	return group.Wait()
}

// StopTeam stops the sandboxes of a team whose encryption key is revoked, and leaves nothing of theirs unencrypted.
// They are paused if that is quick, so that nothing is lost if the key comes back.
func (s *Service) StopTeam(ctx context.Context, team string, cause error) {
	live, listErr := s.supervisors.AdmittedSandboxes(ctx) // the revoked key keeps any more from being admitted
	grace, cancel := context.WithTimeout(ctx, revocationGracePeriod)
	defer cancel()
	failure := &sandbox.Failure{Reason: sandbox.KeyRevoked, Message: errdefs.From(cause).Message}

	var stopping sync.WaitGroup
	for _, box := range live {
		if box.Team != team {
			continue
		}
		stopping.Go(func() {
			if !box.Ephemeral {
				s.tryToPause(grace, box)
			}
			if err := s.stopUnsaved(ctx, box, failure); err != nil && ctx.Err() == nil {
				slog.Error("cannot stop a sandbox whose key is revoked", "sandbox", box.ID, "error", err)
			}
		})
	}
	stopping.Wait()

	_ = s.Snapshots.FinalizeAll(grace, team) // whatever is still pending afterwards is discarded
	if err := errors.Join(listErr, s.Snapshots.DiscardPlaintext(ctx, team)); err != nil && ctx.Err() == nil {
		slog.Error("cannot clean up after a team whose key is revoked", "team", team, "error", err)
	}
}

// tryToPause returns when a pause is over or ctx has ended. The pause itself runs on until it is preempted.
func (s *Service) tryToPause(ctx context.Context, box *sandbox.Sandbox) {
	over := make(chan struct{})
	go func() {
		defer close(over)
		_ = s.pauseIfRunning(ctx, box, sandbox.KeyRevoked) // the caller stops a sandbox that is still live
	}()
	select {
	case <-over:
	case <-ctx.Done():
	}
}
