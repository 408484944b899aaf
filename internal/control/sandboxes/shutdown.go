package sandboxes

import (
	"cmp"
	"context"
	"errors"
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

const (
	// atOnce bounds the sandboxes that are worked on together.
	atOnce = 16
	// lastChance is how long the sandboxes of a team whose key is revoked get to save themselves.
	lastChance = 12 * time.Second
)

// Shutdown pauses every sandbox, deletes the ephemeral ones, and lets none start from then on. If one cannot
// be paused, it runs on and so does the server. With force none is saved: each will go back to its newest snapshot.
func (s *Service) Shutdown(ctx context.Context, caller *apikey.Key, force bool) (stopped, paused int, err error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return 0, 0, err
	}
	if s.Replicas.Clustered() {
		return 0, 0, errdefs.New(errdefs.Conflict, "this server is one replica of a cluster, which Kubernetes would only start again").WithHint("pause the sandboxes, and scale or uninstall it with Helm")
	}
	s.setClosed(true)
	live, err := s.Store.LiveSandboxes(ctx)
	var saved atomic.Int64
	var group errgroup.Group
	group.SetLimit(min(atOnce, runtime.NumCPU())) // each has a copy of its memory on the disk meanwhile
	for _, box := range live {
		group.Go(func() error {
			if force || box.Ephemeral {
				return s.halt(ctx, box, &sandbox.Failure{Reason: sandbox.ShutDown, Message: "the server was shut down"})
			}
			switch err := s.save(ctx, box, "shut_down"); {
			case err == nil:
				saved.Add(1)
			case !errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxRestarted, errdefs.SandboxFailed):
				f := errdefs.From(err)
				return errdefs.New(f.Code, "the sandbox %s cannot be paused: %s", box.ID, f.Message).
					WithHint("it runs on, and so does the server; `paddock shutdown --force` gives up what it has not saved")
			}
			return nil
		})
	}
	if err := cmp.Or(err, group.Wait()); err != nil {
		s.setClosed(false)
		return 0, 0, err
	}
	if err := s.Snapshots.SettleAll(ctx, ""); err != nil {
		slog.Warn("the next server must store the files of some forks", "error", err)
	}
	return len(live), int(saved.Load()), nil
}

func (s *Service) setClosed(closed bool) {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	s.closed = closed
}

// PauseAll pauses the running sandboxes that a team or a key pays for, ephemeral ones too.
func (s *Service) PauseAll(ctx context.Context, owner, reason string) error {
	live, err := s.Store.LiveSandboxes(ctx)
	var group errgroup.Group
	group.SetLimit(min(atOnce, runtime.NumCPU()))
	for _, box := range live {
		if box.Team == owner || box.Key == owner {
			group.Go(func() error { return s.save(ctx, box, reason) })
		}
	}
	return cmp.Or(err, group.Wait())
}

func (s *Service) save(ctx context.Context, box *sandbox.Sandbox, reason string) error {
	_, err := s.exclusively(ctx, box, func(ctx context.Context, st *step) error {
		if st.box.State != sandbox.Running {
			return st.release()
		}
		return st.pause(ctx, pausing{reason: reason})
	})
	return err
}

// StopTeam stops the sandboxes of a team whose key is revoked, and leaves nothing of theirs in plain text.
// They are paused if that is quick, so that nothing is lost if the key comes back.
func (s *Service) StopTeam(ctx context.Context, team string, cause error) {
	s.admitting.Lock() // those that were being admitted are then on record, and no more will be
	live, err := s.Store.LiveSandboxes(ctx)
	s.admitting.Unlock()
	limited, cancel := context.WithTimeout(ctx, lastChance)
	defer cancel()
	failure := &sandbox.Failure{Reason: sandbox.KeyRevoked, Message: errdefs.From(cause).Message}
	var all sync.WaitGroup
	for _, box := range live {
		if box.Team != team {
			continue
		}
		saving, saved := context.WithCancel(limited)
		go func() {
			defer saved()
			if !box.Ephemeral {
				_ = s.save(saving, box, sandbox.KeyRevoked) // else it is halted
			}
		}()
		all.Go(func() {
			<-saving.Done()
			if err := s.halt(ctx, box, failure); err != nil && ctx.Err() == nil {
				slog.Error("cannot stop a sandbox whose key is revoked", "sandbox", box.ID, "error", err)
			}
		})
	}
	all.Wait()
	_ = s.Snapshots.SettleAll(limited, team) // the rest are given up
	if err := errors.Join(err, s.Snapshots.Forsake(ctx, team)); err != nil && ctx.Err() == nil {
		slog.Error("cannot clear away a team whose key is revoked", "team", team, "error", err)
	}
}
