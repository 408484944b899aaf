package sandboxes

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// start takes the sandbox to Running, on the spare that its record names if pooled.
func (k *keeper) start(ctx context.Context, t *image.Manifest, pooled bool) error {
	if pooled {
		if err := k.claim(ctx); err == nil || ctx.Err() != nil {
			return k.finishStart(ctx, t, err)
		}
		// The spare died while it waited.
		if err := k.replaceRunner(ctx); err != nil {
			return err
		}
	}
	req, err := k.service.startRequest(ctx, t, &k.box)
	if err == nil {
		err = k.service.Fleet.Start(ctx, specOf(&k.box, k.box.Runner), req)
	}
	if err == nil {
		err = k.claim(ctx)
	}
	return k.finishStart(ctx, t, err)
}

func (k *keeper) finishStart(ctx context.Context, t *image.Manifest, err error) error {
	if err != nil {
		return err
	}
	if len(k.box.Mounts) == 0 {
		k.service.Pools.Want(ctx, t, kindOf(&k.box))
	}
	if k.box.Git.URL != "" {
		cloning, stop := context.WithCancel(ctx)
		defer stop()
		go k.service.Fleet.Sustain(cloning, k.box.Runner)
	}
	if err := k.clone(ctx); err != nil {
		return err
	}
	return k.markRunning(ctx)
}

// markRunning ends a start. A clone's files become the sandbox's origin, so that they do not count among its changes.
func (k *keeper) markRunning(ctx context.Context) error {
	started := func(box *sandbox.Sandbox) *audit.Event {
		box.Claimed = true
		box.Backend = k.wall
		return event(ctx, box, audit.SandboxStart, audit.Details{"epoch": box.Epoch, "runner": box.Runner, "wall": box.Backend, "duration": audit.Seconds(time.Since(k.began))})
	}
	if k.box.Git.URL != "" && k.box.Head == "" && !k.box.Ephemeral {
		// No other step can be under way, since each waits out a start.
		st := &step{Service: k.service, seat: &seat{}, box: new(k.box)}
		_, err := st.take(ctx, taking{reason: sandbox.ForStart, also: func(box *sandbox.Sandbox) (*audit.Event, error) {
			box.Origin = box.Head
			return started(box), become(box, sandbox.Running)
		}})
		k.box = *st.box
		if err == nil || ctx.Err() != nil {
			return err
		}
		slog.Warn("cannot store a sandbox's clone", "sandbox", k.id, "error", err)
	}
	return k.step(ctx, sandbox.Running, started)
}

// replaceRunner ends the runner before the record names another, so that there are never two.
func (k *keeper) replaceRunner(ctx context.Context) error {
	if err := k.service.Fleet.End(k.box.Runner); err != nil {
		return err
	}
	return k.step(ctx, sandbox.Starting, func(box *sandbox.Sandbox) *audit.Event {
		box.Runner = ids.New(ids.Runner)
		box.Epoch = box.Epoch + 1
		return event(ctx, box, audit.SandboxUpdate, audit.Details{"epoch": box.Epoch, "reason": "its start begins again"})
	})
}
