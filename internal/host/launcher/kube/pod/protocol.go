// Package pod is the first process of a sandbox's pod. It starts the runner as a single host's server would,
// and stands between that and control: it ends TLS, carries folders, and keeps the lease.
package pod

import (
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
)

const (
	// Port is where a pod, and a node's cache, answer control.
	Port = 8702
	// RunnerProtocol is what a TLS connection asks for that is meant for the runner itself.
	RunnerProtocol = "paddock-runner"
	// PartsDir has a read-only folder of the node's cache for each part that the pod needs.
	PartsDir = "/run/paddock/parts"
	// Content is the part itself, within its folder.
	Content = "content"
)

// The routes. Pods outlive an upgrade of control, so none is ever changed.
const (
	RouteLaunch  = "/v1/launch"
	RouteStatus  = "/v1/status"
	RouteLease   = "/v1/lease"
	RouteStop    = "/v1/stop"
	RouteExit    = "/v1/exit"
	RouteFolders = "/v1/folders"
	RouteTouched = "/v1/touched"
)

// Launch is a runner to start, once the node has its parts.
type Launch struct {
	launcher.Spec

	// Version is that of the runtime, and Runner the part that has the runner's program.
	Version, Runner string
}

// Status is a runner's, with the pod's own clock.
type Status struct {
	launcher.Status

	Clock time.Duration
}
