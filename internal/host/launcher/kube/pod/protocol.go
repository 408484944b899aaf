// Package pod is PID 1 of a sandbox's pod. It starts the runner just as the server on a single host would, and then
// stands between the runner and the server. It terminates TLS, transfers the directories of captures and volumes, and
// fences the runner when the server has been silent for too long.
//
// The server calls the pod, and the pod calls nobody.
package pod

import (
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
)

const (
	// Port is where a sandbox's pod and a node's cache listen for the server.
	Port = 8702
	// RunnerProtocol is the ALPN protocol of a TLS connection that is to be relayed to the runner.
	RunnerProtocol = "paddock-runner"
	// PartsDir has a read-only mount from the node's cache for each part that the pod needs.
	PartsDir = "/run/paddock/parts"
	// PartContent is the name of the actual file or directory within a part's directory.
	PartContent = "content"
)

// The routes of a pod. Pods outlive an upgrade of the server, so the routes and their messages must never change.
const (
	// RouteLaunch takes a LaunchRequest, and starts the runner.
	RouteLaunch = "/v1/launch"
	// RouteStatus returns a Status.
	RouteStatus = "/v1/status"
	// RouteDeadline takes the time on the pod's clock at which the runner is to be fenced.
	RouteDeadline = "/v1/lease"
	// RouteStop kills the runner, and returns its journal as a zip archive.
	RouteStop = "/v1/stop"
	// RouteExit makes the pod exit.
	RouteExit = "/v1/exit"
	// RouteDirs is followed by /KIND/NAME. PUT uploads that directory, POST downloads it, and DELETE removes it.
	RouteDirs = "/v1/folders"
	// RouteVolumeStamp takes a volume's ID, and returns the dirstream.Stamp of the volume's journal.
	RouteVolumeStamp = "/v1/touched"
)

// LaunchRequest describes the runner to start. The server sends it once the node's cache has all the parts.
type LaunchRequest struct {
	launcher.Spec

	// RuntimeVersion is an unpacked.Runtime.Version, which names the parts of gVisor and of the guest agent.
	RuntimeVersion string `json:"Version"`
	// RunnerPart is the name of the part that has the runner's executable.
	RunnerPart string `json:"Runner"`
}

// Status is the status of a pod's runner.
type Status struct {
	launcher.Status

	// Clock is the present time on the pod's clock, from which the server counts the next deadline.
	Clock time.Duration `json:"Clock"`
}
