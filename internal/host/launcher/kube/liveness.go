package kube

import (
	"context"
	"errors"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// podCallTimeout bounds a call to a pod that transfers no files.
	podCallTimeout = 3 * time.Second
	// fenceMargin allows for a pod that notices its deadline late, and for a pod's clock that runs slow.
	fenceMargin = pod.FenceCheckInterval + 2*time.Second
	// stopPollInterval is the wait between two checks of a pod that is being stopped.
	stopPollInterval = 100 * time.Millisecond
)

// askStatus gets the status from a pod's PID 1, and records that the pod has answered.
func (l *Launcher) askStatus(ctx context.Context, id string) (pod.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, podCallTimeout)
	defer cancel()

	status, err := rpc.CallJSON[pod.Status](ctx, l.podClient, podPeer, podURL(id, pod.RouteStatus), struct{}{})
	if err != nil {
		return pod.Status{}, err
	}
	l.tracker.markAnswered(id)
	status.Log = rpc.Sanitize(status.Log)
	return status, nil
}

// findPod returns the latest version of a pod, and whether the pod has been deleted. It asks Kubernetes if the watch
// has not yet reported the pod's address. The pod is nil after an error, and may be nil if it has been deleted.
func (l *Launcher) findPod(ctx context.Context, id string) (p *core.Pod, deleted bool, err error) {
	p, deleted = l.tracker.latest(id)
	if p != nil && (deleted || p.Status.PodIP != "") {
		return p, deleted, nil
	}

	p, err = l.api.getPod(ctx, id)
	if err != nil {
		return nil, false, err
	}
	return p, p == nil, nil
}

// FenceTimeout implements launcher.Remote.
func (l *Launcher) FenceTimeout() time.Duration { return l.options.FenceTimeout }

// ExtendDeadline implements launcher.Remote. The new deadline is counted from the pod's clock in an answer that has
// already arrived. So the server knows an upper bound for the deadline even if the extension or its reply is lost.
func (l *Launcher) ExtendDeadline(ctx context.Context, id string, allowed func() bool) error {
	l.tracker.markHasDeadline(id)
	status, err := l.askStatus(ctx, id)
	if err != nil {
		return err
	}
	if !allowed() {
		return errdefs.New(errdefs.Unavailable, "the server has lost contact with its database").WithHint("try again")
	}

	ctx, cancel := context.WithTimeout(ctx, podCallTimeout)
	defer cancel()
	deadline := status.Clock + l.options.FenceTimeout
	_, err = rpc.CallJSON[struct{}](ctx, l.podClient, podPeer, podURL(id, pod.RouteDeadline), deadline)
	return err
}

// deadlinePassed reports whether every deadline that this launcher may have given a pod has passed. It also returns
// when the pod last answered, which is zero if the pod never has and has no deadline.
func (l *Launcher) deadlinePassed(id string) (passed bool, lastContact time.Time) {
	lastContact, hasDeadline := l.tracker.contact(id)
	return !hasDeadline || time.Since(lastContact) > l.options.FenceTimeout+fenceMargin, lastContact
}

// Inspect implements launcher.Launcher.
func (l *Launcher) Inspect(ctx context.Context, id string) (launcher.Status, error) {
	answer, askErr := l.askStatus(ctx, id)
	status := answer.Status

	p, deleted, err := l.findPod(ctx, id)
	if err != nil {
		// Unless the pod itself has said otherwise, the runner must be assumed to be alive.
		status.Alive = status.Alive || askErr != nil
		return status, errors.Join(err, askErr)
	}
	gone := deleted || l.isRemoved(p)
	if askErr != nil {
		return l.inspectUnreachable(id, p, gone, askErr)
	}

	// PID 1 of a removed pod answers until it exits, and knows nothing of the removal.
	if gone && !status.Alive {
		status.Gone = true
	}
	return status, nil
}

// inspectUnreachable returns the status of a pod that did not answer. p may be nil if gone is true.
//
// Silence alone does not prove that the runner is dead, because it may be the server that is cut off. Either the
// kubelet must report that the container ended, or the pod's deadline must have passed and Kubernetes must have lost
// the pod too.
func (l *Launcher) inspectUnreachable(id string, p *core.Pod, gone bool, askErr error) (launcher.Status, error) {
	fenced, lastContact := l.deadlinePassed(id)
	if end := termination(p); end != nil {
		return launcher.Status{
			Gone:        gone,
			OutOfMemory: end.Reason == "OOMKilled",
			AliveUntil:  end.FinishedAt.Time,
			Log:         "the sandbox's pod ended: " + describeStatus(p),
		}, nil
	}

	// A pod that has never answered and is not ready may simply still be starting.
	lostByKubernetes := gone || (!isReady(p) && !lastContact.IsZero())
	if !fenced || !lostByKubernetes {
		return launcher.Status{Alive: true}, askErr
	}

	status := launcher.Status{Gone: gone, AliveUntil: lastContact}
	if p != nil {
		status.LostHost = p.Spec.NodeName
	}
	return status, nil
}

// WaitStopped implements launcher.Remote.
func (l *Launcher) WaitStopped(ctx context.Context, id string) error {
	// Another replica may have given the pod a deadline, so the wait must assume that the pod has one.
	l.tracker.markHasDeadline(id)
	for {
		p, deleted, err := l.findPod(ctx, id)
		if err != nil {
			return err
		}
		fenced, _ := l.deadlinePassed(id)
		if deleted || fenced || termination(p) != nil {
			return nil
		}

		select {
		case <-time.After(stopPollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Evicting implements launcher.Remote.
func (l *Launcher) Evicting(id string) bool {
	p, _ := l.tracker.latest(id)
	return p != nil && p.DeletionTimestamp != nil && !l.isRemoved(p)
}
