package kube

import (
	"archive/zip"
	"bytes"
	"context"
	"embed"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	askTimeout = 3 * time.Second
	// margin allows for a pod that sees the end of its lease late, and for its clock's pace.
	margin = pod.Tick + 2*time.Second
	// stopPatience is how long a pod that should run is tried, before its journal is given up.
	stopPatience = 15 * time.Second
	maxJournal   = 64 << 20
)

func (l *Launcher) ask(ctx context.Context, id string) (pod.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	s, err := rpc.CallJSON[pod.Status](ctx, l.pods, thePod, urlOf(id, pod.RouteStatus), struct{}{})
	s.Log = rpc.Sanitize(s.Log)
	if err == nil {
		l.with(id, func(t *trace) { t.heard = time.Now() })
	}
	return s, err
}

func (l *Launcher) markLeased(id string) {
	l.with(id, func(t *trace) {
		if !t.leased {
			t.leased = true
			t.heard = time.Now()
		}
	})
}

// Renew implements launch.Remote. The lease is counted from an answer that has arrived, so its end is known even if this call's is lost.
func (l *Launcher) Renew(ctx context.Context, id string, may func() bool) error {
	l.markLeased(id)
	s, err := l.ask(ctx, id)
	if err != nil {
		return err
	} else if !may() {
		return errdefs.New(errdefs.Unavailable, "the server has lost touch with its database").WithHint("try again")
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_, err = rpc.CallJSON[struct{}](ctx, l.pods, thePod, urlOf(id, pod.RouteLease), s.Clock+l.options.Lease)
	return err
}

// fenced reports whether any lease that is known of has run out.
func (l *Launcher) fenced(id string) (yes bool, heard time.Time) {
	l.with(id, func(t *trace) {
		yes = !t.leased || time.Since(t.heard) > l.options.Lease+margin
		heard = t.heard
	})
	return yes, heard
}

// Inspect implements launch.Launcher. Silence alone is no death, since it may be control that is cut off: Kubernetes must have lost the pod too.
func (l *Launcher) Inspect(ctx context.Context, id string) (launcher.Status, error) {
	s, askErr := l.ask(ctx, id)
	p, gone, err := l.find(ctx, id)
	if err != nil {
		s.Alive = s.Alive || askErr != nil
		return s.Status, errors.Join(err, askErr)
	}
	gone = gone || l.wasRemoved(p)
	if askErr == nil {
		// A removed pod's first process answers until it has exited, and knows nothing of the removal.
		s.Gone = s.Gone || gone && !s.Alive
		return s.Status, nil
	}
	fenced, heard := l.fenced(id)
	dead := launcher.Status{Gone: gone, AliveUntil: heard}
	switch end := ended(p); {
	case end != nil:
		dead.OutOfMemory = end.Reason == "OOMKilled"
		dead.AliveUntil = end.FinishedAt.Time
		dead.Log = "its pod ended: " + describeState(p)
	case !fenced || !dead.Gone && (ready(p) || heard.IsZero()):
		return launcher.Status{Alive: true}, askErr
	case p != nil:
		dead.Lost = p.Spec.NodeName
	}
	return dead, nil
}

// Outlast implements launch.Remote.
func (l *Launcher) Outlast(ctx context.Context, id string) error {
	for l.markLeased(id); ; {
		p, gone, err := l.find(ctx, id)
		if fenced, _ := l.fenced(id); err != nil || gone || fenced || ended(p) != nil {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Leaving implements launch.Remote.
func (l *Launcher) Leaving(id string) bool {
	p, _ := l.last(id)
	return p != nil && p.DeletionTimestamp != nil && !l.wasRemoved(p)
}

// Stop implements launch.Launcher. A pod that cannot be reached has left nothing, and its kubelet or its lease ends it.
func (l *Launcher) Stop(ctx context.Context, id string) (fs.FS, error) {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		p, gone, err := l.find(ctx, id)
		if err != nil || gone || l.wasRemoved(p) {
			return nil, err
		}
		left, err := l.stop(ctx, id)
		if err == nil || ctx.Err() != nil {
			return left, err
		} else if p, err = l.api.pod(ctx, id); err == nil && (p == nil || removed(p)) {
			return nil, nil //nolint:nilnil // another call has just had all that it left
		} else if err == nil && !ready(p) || time.Since(began) > stopPatience {
			return embed.FS{}, nil
		}
	}
}

func (l *Launcher) stop(ctx context.Context, id string) (fs.FS, error) {
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	body, err := rpc.PostJSON(ctx, l.pods, thePod, urlOf(id, pod.RouteStop), struct{}{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, maxJournal))
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	var size uint64
	for _, file := range archive.File {
		size += min(file.UncompressedSize64, maxJournal)
		if size >= maxJournal {
			return embed.FS{}, nil
		}
	}
	return archive, nil
}

// Remove implements launch.Launcher. The pod's Secret goes with it.
func (l *Launcher) Remove(ctx context.Context, id string) error {
	if err := l.api.deletePod(ctx, id, removalGrace); err != nil {
		return err
	}
	l.with(id, func(t *trace) { t.removed = true })
	// Its kubelet would take two seconds.
	limited, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if body, err := rpc.PostJSON(limited, l.pods, thePod, urlOf(id, pod.RouteExit), struct{}{}); err == nil {
		_ = body.Close()
	}
	return nil
}

// Term implements launch.Remote.
func (l *Launcher) Term() time.Duration { return l.options.Lease }
