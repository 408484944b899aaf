package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/time/rate"

	core "k8s.io/api/core/v1"
	status "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// glance is the pause between two looks at what the watch has brought.
const glance = 20 * time.Millisecond

// Launch implements launch.Launcher.
func (l *Launcher) Launch(ctx context.Context, spec launcher.Spec) error {
	t, err := l.templateOf(spec)
	if err != nil {
		return err
	}
	runtime, err := l.options.Host.ProvideRuntime(spec)
	if err != nil {
		return err
	}
	runtime.Runner = l.options.Host.Runner() // only gVisor and the guest agent must be a checkpoint's own
	parts := l.parts(spec, runtime)
	p, err := l.describe(t, spec, parts)
	if err != nil {
		return err
	}
	// Not cut short, which would leave it unknown whether there is a pod.
	err = l.api.create(context.WithoutCancel(ctx), "pods", p)
	switch {
	case status.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		l.askForRoom(spec)
		return errNoRoom(err.Error())
	case status.IsAlreadyExists(err):
		return fmt.Errorf("the runner %s exists", spec.ID)
	case err != nil:
		err = blame("make a pod", err)
	default:
		err = l.start(ctx, p, parts, pod.Launch{Spec: spec, Version: runtime.Version, Runner: filepath.Base(filepath.Dir(runtime.Runner))})
	}
	if err != nil {
		return errors.Join(err, l.Remove(context.WithoutCancel(ctx), spec.ID))
	}
	return nil
}

// crowdedOut has the scheduler's words for a node that would do, but for its other pods.
var crowdedOut = regexp.MustCompile(`Insufficient (cpu|memory)|Too many pods`)

func (l *Launcher) askForRoom(spec launcher.Spec) {
	if l.Crowded != nil && !spec.Spare {
		l.Crowded()
	}
}

func errNoRoom(why string) error {
	return errdefs.New(errdefs.HostFull, "the cluster has no room for the sandbox: %s", why).WithHint("pause or delete some, choose a smaller size, or add nodes").WithRetryAfter(5 * time.Second)
}

func (l *Launcher) start(ctx context.Context, p *core.Pod, parts []part, req pod.Launch) error {
	secret, err := l.secret(p.Name, p.Name, ownedBy("Pod", p))
	if err == nil {
		err = blame("make a pod's identity", l.api.create(ctx, "secrets", secret))
	}
	if err == nil {
		asking := rate.Sometimes{Interval: time.Second}
		p, err = l.await(ctx, p, func(p *core.Pod) bool {
			if p.Spec.NodeName == "" && crowdedOut.MatchString(describeState(p)) {
				asking.Do(func() { l.askForRoom(req.Spec) })
			}
			return p.Spec.NodeName != ""
		})
	}
	if err == nil {
		err = l.stock(ctx, p.Spec.NodeName, parts)
	}
	if err == nil {
		// Its status tells of its address before its container runs, and of that a second late.
		_, err = l.await(ctx, p, func(p *core.Pod) bool {
			if p.Status.PodIP == "" {
				return false
			}
			_, err := l.ask(ctx, p.Name)
			return err == nil
		})
	}
	if err == nil {
		_, err = rpc.CallJSON[struct{}](ctx, l.pods, thePod, urlOf(p.Name, pod.RouteLaunch), req)
	}
	return err
}

// await returns a pod once it is as wanted, or says why it is not.
func (l *Launcher) await(ctx context.Context, p *core.Pod, done func(*core.Pod) bool) (*core.Pod, error) {
	deadline := time.Now().Add(l.options.StartTimeout)
	if given, ok := ctx.Deadline(); ok && given.Before(deadline.Add(time.Second)) {
		deadline = given.Add(-time.Second) // so that the caller learns why
	}
	for {
		last, gone := l.last(p.Name)
		p = cmp.Or(last, p)
		switch {
		case gone || p.DeletionTimestamp != nil || p.Status.Phase == core.PodFailed || p.Status.Phase == core.PodSucceeded:
			return nil, &sandbox.Failure{Reason: sandbox.StartFailed, Message: "its pod ended before it was ready: " + describeState(p)}
		case done(p):
			return p, nil
		case time.Now().Before(deadline):
		case p.Spec.NodeName == "":
			return nil, errNoRoom(describeState(p))
		default:
			return nil, &sandbox.Failure{Reason: sandbox.StartTimeout, Message: fmt.Sprintf("its pod on %s did not start in time: %s", p.Spec.NodeName, describeState(p))}
		}
		select {
		case <-time.After(glance):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
