package kube

import (
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// termination returns how a pod's container ended, or nil unless the kubelet has seen it end. p may be nil.
func termination(p *core.Pod) *core.ContainerStateTerminated {
	if p == nil || len(p.Status.ContainerStatuses) == 0 {
		return nil
	}
	end := p.Status.ContainerStatuses[0].State.Terminated
	// With this reason Kubernetes is only guessing, and the container may still be running on an unreachable node.
	if end != nil && end.Reason == "ContainerStatusUnknown" {
		return nil
	}
	return end
}

// isReady reports whether a pod has the Ready condition, which a pod also loses when its node has been unreachable for
// a while. p may be nil.
func isReady(p *core.Pod) bool {
	return p != nil && slices.ContainsFunc(p.Status.Conditions, func(c core.PodCondition) bool {
		return c.Type == core.PodReady && c.Status == core.ConditionTrue
	})
}

// isEnding reports whether a pod has finished or is being deleted.
func isEnding(p *core.Pod) bool {
	return p.DeletionTimestamp != nil || p.Status.Phase == core.PodFailed || p.Status.Phase == core.PodSucceeded
}

// describeStatus returns the reasons that Kubernetes gives for a pod that is not running.
func describeStatus(p *core.Pod) string {
	reasons := []string{p.Status.Reason, p.Status.Message}
	for _, condition := range p.Status.Conditions {
		unscheduled := condition.Type == core.PodScheduled && condition.Status != core.ConditionTrue
		if unscheduled || condition.Type == core.DisruptionTarget {
			reasons = append(reasons, condition.Message)
		}
	}
	for _, container := range p.Status.ContainerStatuses {
		state := container.State
		switch {
		case state.Waiting != nil:
			reasons = append(reasons, state.Waiting.Reason, state.Waiting.Message)
		case state.Terminated != nil:
			reasons = append(reasons, state.Terminated.Reason, strings.TrimSpace(state.Terminated.Message))
		}
	}

	reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
	if len(reasons) == 0 {
		reasons = []string{"the pod is " + string(p.Status.Phase)}
	}
	return rpc.Sanitize(strings.Join(reasons, ": "))
}
