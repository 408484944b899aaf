package kube

import (
	"cmp"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// removalGrace marks a pod that Remove has had. Its runner has been stopped, so a second is enough.
const removalGrace = 1

func removed(p *core.Pod) bool {
	return p.DeletionGracePeriodSeconds != nil && *p.DeletionGracePeriodSeconds <= removalGrace
}

// ended returns how a pod's container did, if its kubelet has seen that. Of a node that is silent, Kubernetes only guesses.
func ended(p *core.Pod) *core.ContainerStateTerminated {
	if p != nil && len(p.Status.ContainerStatuses) > 0 {
		if end := p.Status.ContainerStatuses[0].State.Terminated; end != nil && end.Reason != "ContainerStatusUnknown" {
			return end
		}
	}
	return nil
}

// ready is false, among other times, once the pod's node has been silent for a while.
func ready(p *core.Pod) bool {
	return p != nil && slices.ContainsFunc(p.Status.Conditions, func(c core.PodCondition) bool { return c.Type == core.PodReady && c.Status == core.ConditionTrue })
}

// describeState gives Kubernetes' own words on a pod that does not run.
func describeState(p *core.Pod) string {
	words := []string{p.Status.Reason, p.Status.Message}
	for _, c := range p.Status.Conditions {
		if c.Type == core.PodScheduled && c.Status != core.ConditionTrue || c.Type == core.DisruptionTarget {
			words = append(words, c.Message)
		}
	}
	for _, c := range p.Status.ContainerStatuses {
		if state := c.State.Waiting; state != nil {
			words = append(words, state.Reason, state.Message)
		} else if state := c.State.Terminated; state != nil {
			words = append(words, state.Reason, strings.TrimSpace(state.Message))
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	return rpc.Sanitize(cmp.Or(strings.Join(words, ": "), "it is "+string(p.Status.Phase)))
}
