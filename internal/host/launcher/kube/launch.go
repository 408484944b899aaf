package kube

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/time/rate"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// startPollInterval is how often a launch checks the watch's view of its pod.
	startPollInterval = 20 * time.Millisecond
	// noRoomRetryAfter is how long a client is told to wait when the cluster is full.
	noRoomRetryAfter = 5 * time.Second
)

// nodesAreFull matches the scheduler's message for a node that would fit a pod if it had fewer other pods.
var nodesAreFull = regexp.MustCompile(`Insufficient (cpu|memory)|Too many pods`)

// Launch implements launcher.Launcher.
func (l *Launcher) Launch(ctx context.Context, spec launcher.Spec) error {
	template, err := l.templateFor(spec)
	if err != nil {
		return err
	}
	runtime, err := l.options.Host.EnsureRuntime(spec)
	if err != nil {
		return err
	}
	// A checkpoint needs the gVisor and the guest agent that wrote it, but always gets the present runner.
	runtime.Runner = l.options.Host.RunnerProgram()
	parts := l.partsFor(spec, runtime)
	p, err := l.newPod(template, spec, parts)
	if err != nil {
		return err
	}

	// Canceling this call would leave it unknown whether the pod exists.
	err = l.api.create(context.WithoutCancel(ctx), "pods", p)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
		l.reportNoRoom(spec)
		return noRoomError(err.Error())
	}
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the runner %s already exists", spec.ID)
	}
	if err != nil {
		// The pod may have been created although the call failed.
		return l.abortLaunch(ctx, spec.ID, apiError("create a pod", err))
	}

	request := pod.LaunchRequest{
		Spec:           spec,
		RuntimeVersion: runtime.Version,
		RunnerPart:     filepath.Base(filepath.Dir(runtime.Runner)),
	}
	if err := l.startRunner(ctx, p, parts, request); err != nil {
		return l.abortLaunch(ctx, spec.ID, err)
	}
	return nil
}

// abortLaunch removes the pod of a launch that failed with err, and returns err.
func (l *Launcher) abortLaunch(ctx context.Context, id string, err error) error {
	return errors.Join(err, l.Remove(context.WithoutCancel(ctx), id))
}

// reportNoRoom asks the server to make room for a runner, unless the runner is only for the warm pool.
func (l *Launcher) reportNoRoom(spec launcher.Spec) {
	if l.OnNoRoom != nil && !spec.Warm {
		l.OnNoRoom()
	}
}

func noRoomError(reason string) error {
	return errdefs.New(errdefs.HostFull, "the cluster has no room for the sandbox: %s", reason).
		WithHint("pause or delete some sandboxes, choose a smaller size, or add nodes").
		WithRetryAfter(noRoomRetryAfter)
}

// startRunner takes a pod that has just been created to the point where its runner is running.
func (l *Launcher) startRunner(ctx context.Context, p *core.Pod, parts []part, request pod.LaunchRequest) error {
	secret, err := l.newIdentitySecret(p.Name, p.Name, ownedBy("Pod", p))
	if err != nil {
		return err
	}
	if err := l.api.create(ctx, "secrets", secret); err != nil {
		return apiError("create a pod's identity", err)
	}

	p, err = l.waitScheduled(ctx, p, request.Spec)
	if err != nil {
		return err
	}
	if err := l.ensureParts(ctx, p.Spec.NodeName, parts); err != nil {
		return err
	}
	if err := l.waitAnswering(ctx, p); err != nil {
		return err
	}

	_, err = rpc.CallJSON[struct{}](ctx, l.podClient, podPeer, podURL(p.Name, pod.RouteLaunch), request)
	return err
}

// waitScheduled returns the pod once it has been assigned to a node.
func (l *Launcher) waitScheduled(ctx context.Context, p *core.Pod, spec launcher.Spec) (*core.Pod, error) {
	everySecond := rate.Sometimes{Interval: time.Second}
	return l.waitForPod(ctx, p, func(p *core.Pod) bool {
		if p.Spec.NodeName != "" {
			return true
		}
		if nodesAreFull.MatchString(describeStatus(p)) {
			everySecond.Do(func() { l.reportNoRoom(spec) })
		}
		return false
	})
}

// waitAnswering returns once the pod's PID 1 answers calls. It asks the pod itself, because Kubernetes reports the
// pod's address before the container runs, but reports that the container runs about a second late.
func (l *Launcher) waitAnswering(ctx context.Context, p *core.Pod) error {
	_, err := l.waitForPod(ctx, p, func(p *core.Pod) bool {
		if p.Status.PodIP == "" {
			return false
		}
		_, err := l.askStatus(ctx, p.Name)
		return err == nil
	})
	return err
}

// waitForPod polls until done returns true for the latest version of a pod, and returns that version. If the pod ends
// or the start timeout passes first, the error says what state the pod is in.
func (l *Launcher) waitForPod(ctx context.Context, p *core.Pod, done func(*core.Pod) bool) (*core.Pod, error) {
	deadline := time.Now().Add(l.options.StartTimeout)
	// Giving up a second before ctx does lets the caller learn why the pod did not start.
	if ctxDeadline, ok := ctx.Deadline(); ok && ctxDeadline.Before(deadline.Add(time.Second)) {
		deadline = ctxDeadline.Add(-time.Second)
	}

	for {
		latest, deleted := l.tracker.latest(p.Name)
		if latest != nil {
			p = latest
		}
		if deleted || isEnding(p) {
			message := "the sandbox's pod ended before it was ready: " + describeStatus(p)
			return nil, &sandbox.Failure{Reason: sandbox.StartFailed, Message: message}
		}
		if done(p) {
			return p, nil
		}
		if !time.Now().Before(deadline) {
			return nil, startTimeoutError(p)
		}

		select {
		case <-time.After(startPollInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func startTimeoutError(p *core.Pod) error {
	if p.Spec.NodeName == "" {
		return noRoomError(describeStatus(p))
	}
	message := fmt.Sprintf("the sandbox's pod on %s did not start in time: %s", p.Spec.NodeName, describeStatus(p))
	return &sandbox.Failure{Reason: sandbox.StartTimeout, Message: message}
}
