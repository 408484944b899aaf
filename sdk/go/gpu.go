package paddock

import (
	"context"
	"net/http"
	"time"
)

// GPURequest describes a command to run with a GPU. It has argv or a script.
type GPURequest struct {
	Argv     []string          `json:"argv,omitempty"`
	Script   string            `json:"script,omitempty"`
	User     string            `json:"user,omitempty" doc:"NAME or UID, optionally followed by :GROUP. The default is the template's user."`
	Cwd      string            `json:"cwd,omitempty" doc:"The working directory. The default is the user's home directory."`
	Env      map[string]string `json:"env,omitempty"`
	Outputs  []string          `json:"outputs,omitempty" doc:"Files and folders that come back to the sandbox afterwards. Relative ones start from cwd."`
	Memory   Size              `json:"memory,omitempty" doc:"Of the sibling; the default is the sandbox's"`
	CPUs     float64           `json:"cpus,omitempty"`
	MaxTime  Duration          `json:"max_time,omitempty" doc:"How long the command may run; the default is an hour"`
	MaxSpend float64           `json:"max_spend,omitempty" doc:"It is stopped at this cost"`
}

// The states of a lease. The last five are ends.
const (
	LeaseQueued    = "queued"
	LeaseRunning   = "running"
	LeaseCompleted = "completed"
	LeaseTimedOut  = "timed_out"
	LeaseCapped    = "capped"
	LeaseCancelled = "cancelled"
	LeaseFailed    = "failed"
)

// GPULease is the use of a GPU by one command, in a sibling that starts from a sandbox's files and has none of its memory.
type GPULease struct {
	ID        string     `json:"id"`
	Sandbox   string     `json:"sandbox"`
	Sibling   string     `json:"sibling,omitempty" doc:"Where the command runs"`
	State     string     `json:"state" enum:"queued,running,completed,timed_out,capped,cancelled,failed" doc:"queued or running; then completed, whatever the exit code, timed_out, capped, cancelled or failed"`
	Device    string     `json:"device,omitempty" doc:"The GPU's number on its host, or stand-in-N where there is no device at all"`
	Command   string     `json:"command" doc:"Its start"`
	ExitCode  *int       `json:"exit_code"`
	Error     string     `json:"error,omitempty"`
	Missing   []string   `json:"missing" nullable:"false" doc:"The outputs that did not come back, and why"`
	Kept      bool       `json:"kept,omitempty" doc:"The sibling is paused and not deleted, since it has outputs that could not come back"`
	MaxTime   Duration   `json:"max_time"`
	MaxSpend  float64    `json:"max_spend,omitempty"`
	Seconds   float64    `json:"gpu_seconds"`
	Cost      float64    `json:"cost"`
	Events    int64      `json:"events" doc:"The number of the newest part of its output"`
	CreatedAt time.Time  `json:"created_at"`
	StartedAt *time.Time `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
}

// LeaseOutput is a part of what a lease's command printed.
type LeaseOutput struct {
	Number int64  `json:"number" doc:"Counts from 1, with no gap"`
	Stream string `json:"stream" enum:"stdout,stderr"`
	Data   []byte `json:"data_base64"`
}

func leasePath(id string) string { return "/v1/gpu-leases" + segment(id) }

// LeaseGPU queues a command for a GPU. It goes on whether or not anyone follows it.
func (s *Sandbox) LeaseGPU(ctx context.Context, req GPURequest) (*GPULease, error) {
	if err := checkText(append([]string{req.Script}, req.Argv...), req.Env); err != nil {
		return nil, err
	}
	return fetch[GPULease](ctx, s.client, request{method: http.MethodPost, path: s.path + "/gpu-leases", json: req})
}

// GPULease returns a lease as it is now.
func (c *Client) GPULease(ctx context.Context, id string) (*GPULease, error) {
	return fetch[GPULease](ctx, c, request{method: http.MethodGet, path: leasePath(id)})
}

// ListGPULeases returns the team's, oldest first.
func (c *Client) ListGPULeases(ctx context.Context) ([]GPULease, error) {
	return list[GPULease](ctx, c, "/v1/gpu-leases", params())
}

// FollowGPULease calls fn, unless that is nil, with each part of the output whose number is above after, and returns the lease when it has ended.
func (c *Client) FollowGPULease(ctx context.Context, id string, after int64, fn func(LeaseOutput) error) (*GPULease, error) {
	return followLog[GPULease](ctx, c, leasePath(id)+"/events", after, fn)
}

// CancelGPULease stops a lease, and returns it when its device is free.
func (c *Client) CancelGPULease(ctx context.Context, id string) (*GPULease, error) {
	return fetch[GPULease](ctx, c, request{method: http.MethodPost, path: leasePath(id) + "/cancel"})
}
