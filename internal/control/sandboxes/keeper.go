package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/guestapi"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/runner"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
)

const claimTimeout = 30 * time.Second

// keeper is the goroutine that starts one sandbox and then watches for its
// death. It holds nothing that the record and the launcher do not.
type keeper struct {
	service *Service
	box     sandbox.Sandbox
	cancel  context.CancelFunc
	// settled closes when the start is over, and done when the keeper is.
	settled, done chan struct{}
	guest         atomic.Pointer[guestapi.Client]
}

func ownerOf(box *sandbox.Sandbox) *runnerpb.Owner {
	return &runnerpb.Owner{Sandbox: box.ID, Epoch: box.Epoch}
}

func (s *Service) keeper(id string) *keeper {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keepers[id]
}

// keep gives a sandbox its keeper. start is nil for one that already runs.
func (s *Service) keep(box sandbox.Sandbox, start func(context.Context, *keeper) error) {
	ctx, cancel := context.WithCancel(s.lifetime)
	k := &keeper{service: s, box: box, cancel: cancel, settled: make(chan struct{}), done: make(chan struct{})}
	s.mu.Lock()
	s.keepers[box.ID] = k
	s.mu.Unlock()
	s.working.Go(func() {
		k.run(ctx, start)
		cancel()
		s.mu.Lock()
		delete(s.keepers, box.ID)
		s.mu.Unlock()
		close(k.done)
	})
}

func (k *keeper) isSettled() bool {
	select {
	case <-k.settled:
		return true
	default:
		return false
	}
}

func (k *keeper) run(ctx context.Context, start func(context.Context, *keeper) error) {
	if start != nil {
		if err := start(ctx, k); err != nil {
			if ctx.Err() == nil {
				k.fail(ctx, err)
			}
			close(k.settled)
			return
		}
	}
	guest := k.service.Fleet.Client(k.box.Runner).Guest(ownerOf(&k.box))
	defer guest.Close()
	k.guest.Store(guest)
	close(k.settled)
	if failure := k.service.Fleet.Await(ctx, k.box.Runner, k.box.Shape); failure != nil {
		k.fail(ctx, failure)
	}
}

// start takes the sandbox to Running, on the spare that its record names if pooled.
func (k *keeper) start(ctx context.Context, t *template.Manifest, pooled bool) error {
	if pooled {
		if err := k.claim(ctx); err == nil || ctx.Err() != nil {
			return k.finishStart(ctx, t, err)
		}
		// The spare died while it waited.
		if err := k.replaceRunner(ctx); err != nil {
			return err
		}
	}
	err := k.service.Fleet.Start(ctx, k.box.Runner, k.box.Shape, runner.StartRequest(t, k.box.Shape))
	if err == nil {
		err = k.claim(ctx)
	}
	return k.finishStart(ctx, t, err)
}

func (k *keeper) finishStart(ctx context.Context, t *template.Manifest, err error) error {
	if err != nil {
		return err
	}
	k.service.Pools.Want(t, k.box.Shape)
	return k.step(ctx, sandbox.Running, func(*sandbox.Sandbox) {})
}

// replaceRunner ends the runner before the record names another, so that there are never two.
func (k *keeper) replaceRunner(ctx context.Context) error {
	if err := k.service.Fleet.End(k.box.Runner); err != nil {
		return err
	}
	return k.step(ctx, sandbox.Starting, func(box *sandbox.Sandbox) {
		box.Runner, box.Epoch = ident.New(ident.Runner), box.Epoch+1
	})
}

func (k *keeper) claim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	client := k.service.Fleet.Client(k.box.Runner)
	defer client.Close()
	_, err := client.Claim(ctx, &runnerpb.ClaimRequest{
		Owner: ownerOf(&k.box), Hostname: k.box.Hostname(), Env: k.box.Env, MaxBackground: int32(k.box.Background),
	})
	return err
}

// step moves the state machine on, provided the record is still in this keeper's epoch.
func (k *keeper) step(ctx context.Context, next sandbox.State, change func(*sandbox.Sandbox)) error {
	box, err := k.service.update(ctx, k.box.Team, k.box.ID, func(box *sandbox.Sandbox) error {
		if box.Epoch != k.box.Epoch || !box.State.CanBecome(next) {
			return fault.New(fault.Conflict, "the sandbox is %s, in epoch %d", box.State, box.Epoch)
		}
		box.State = next
		change(box)
		return nil
	})
	if err == nil {
		k.box = *box
	}
	return err
}

// fail records why, and frees the runner. An ephemeral sandbox that never ran is
// deleted too, since its creator has had the error and no ID.
func (k *keeper) fail(ctx context.Context, cause error) {
	defer k.service.Fleet.Discard(k.box.Runner)
	failure, ok := errors.AsType[*sandbox.Failure](cause)
	if !ok {
		failure = &sandbox.Failure{Reason: sandbox.StartFailed, Message: cause.Error()}
	}
	neverRan := k.box.State == sandbox.Starting
	for ctx.Err() == nil {
		err := k.step(ctx, sandbox.Failed, func(box *sandbox.Sandbox) {
			if box.Failure = failure; neverRan && box.Ephemeral {
				bury(box)
			}
		})
		if err == nil {
			slog.Warn("a sandbox failed", "sandbox", k.box.ID, "reason", failure.Reason, "message", failure.Message)
		}
		if err == nil || fault.Is(err, fault.SandboxNotFound, fault.Conflict) {
			return
		}
		slog.Error("cannot record that a sandbox failed", "sandbox", k.box.ID, "error", err)
		time.Sleep(time.Second)
	}
}
