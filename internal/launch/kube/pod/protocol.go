// Package pod is the first process of a sandbox's pod. It starts the runner as a single host's server would,
// and stands between that and control: it ends TLS, carries folders, and keeps the lease.
package pod

import (
	"time"

	"github.com/paddock-run/paddock/internal/launch"
)

const (
	// Port is where a pod, and a node's cache, answer control.
	Port = 8702
	// RunnerProtocol is what a TLS connection asks for that is meant for the runner itself.
	RunnerProtocol = "paddock-runner"
	// PartsDir has a read-only folder of the node's cache for each part that the pod needs, whose Content is that part.
	PartsDir, Content = "/run/paddock/parts", "content"
)

// The routes. Pods outlive an upgrade of control, so none is ever changed.
const (
	RouteLaunch, RouteStatus, RouteLease, RouteStop, RouteExit = "/v1/launch", "/v1/status", "/v1/lease", "/v1/stop", "/v1/exit"
	RouteFolders, RouteTouched                                 = "/v1/folders", "/v1/touched"
)

// Launch is a runner to start, once the node has its parts.
type Launch struct {
	launch.Spec

	// Version is that of the runtime, and Runner the part that has the runner's program.
	Version, Runner string
}

// Status is a runner's, with the pod's own clock.
type Status struct {
	launch.Status

	Clock time.Duration
}
