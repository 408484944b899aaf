package paddock

import (
	"context"
	"time"
)

// GPURequest describes a command to run with a GPU. Set either Argv or Script.
type GPURequest struct {
	Argv     []string          `json:"argv,omitempty"`
	Script   string            `json:"script,omitempty"`
	User     string            `json:"user,omitempty" doc:"NAME or UID, optionally followed by :GROUP. The default is the template's user."`
	Cwd      string            `json:"cwd,omitempty" doc:"The working directory. The default is the user's home directory."`
	Env      map[string]string `json:"env,omitempty"`
	Outputs  []string          `json:"outputs,omitempty" doc:"Files and directories to copy back to the sandbox afterwards. Relative paths start from the working directory."`
	Memory   Size              `json:"memory,omitempty" doc:"The memory of the sibling sandbox that runs the command. The default is the same as the original sandbox."`
	CPUs     float64           `json:"cpus,omitempty"`
	MaxTime  Duration          `json:"max_time,omitempty" doc:"How long the command may run. The default is one hour."`
	MaxSpend float64           `json:"max_spend,omitempty" doc:"The cost at which the command is stopped"`
}

// The states of a GPU lease. The last five are final.
const (
	LeaseQueued    = "queued"
	LeaseRunning   = "running"
	LeaseCompleted = "completed"
	LeaseTimedOut  = "timed_out"
	LeaseCapped    = "capped"
	LeaseCancelled = "cancelled"
	LeaseFailed    = "failed"
)

// GPULease is the loan of a GPU for one command. The command runs in a sibling sandbox, which starts with the original
// sandbox's files but not its memory.
type GPULease struct {
	ID        string     `json:"id"`
	Sandbox   string     `json:"sandbox"`
	Sibling   string     `json:"sibling,omitempty" doc:"The ID of the sandbox in which the command runs"`
	State     string     `json:"state" enum:"queued,running,completed,timed_out,capped,cancelled,failed" doc:"queued or running while the lease is active; then completed (whatever the exit code), timed_out, capped, cancelled or failed"`
	Device    string     `json:"device,omitempty" doc:"The GPU's number on its host, or stand-in-N if the server simulates its GPUs"`
	Command   string     `json:"command" doc:"The beginning of the command"`
	ExitCode  *int       `json:"exit_code"`
	Error     string     `json:"error,omitempty"`
	Missing   []string   `json:"missing" nullable:"false" doc:"The outputs that could not be copied back, each with the reason"`
	Kept      bool       `json:"kept,omitempty" doc:"Whether the sibling sandbox was paused instead of deleted, because it holds outputs that could not be copied back"`
	MaxTime   Duration   `json:"max_time"`
	MaxSpend  float64    `json:"max_spend,omitempty"`
	Seconds   float64    `json:"gpu_seconds"`
	Cost      float64    `json:"cost"`
	Events    int64      `json:"events" doc:"The number of the latest piece of output"`
	CreatedAt time.Time  `json:"created_at"`
	StartedAt *time.Time `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
}

// LeaseOutput is a piece of the output of a GPU lease's command.
type LeaseOutput struct {
	Number int64  `json:"number" doc:"The position of this piece of output, counted from 1 without gaps"`
	Stream string `json:"stream" enum:"stdout,stderr"`
	Data   []byte `json:"data_base64"`
}

func leasePath(id string) string { return "/v1/gpu-leases" + segment(id) }

// LeaseGPU queues a command for a GPU and returns without waiting for it. Use [Client.FollowGPULease] to get the
// output.
func (s *Sandbox) LeaseGPU(ctx context.Context, req GPURequest) (*GPULease, error) {
	if err := checkUTF8(append([]string{req.Script}, req.Argv...), req.Env); err != nil {
		return nil, err
	}
	return fetch[GPULease](ctx, s.client, post(s.path+"/gpu-leases", req))
}

// GPULease returns the current state of a GPU lease.
func (c *Client) GPULease(ctx context.Context, id string) (*GPULease, error) {
	return fetch[GPULease](ctx, c, get(leasePath(id)))
}

// ListGPULeases returns the team's GPU leases, oldest first.
func (c *Client) ListGPULeases(ctx context.Context) ([]GPULease, error) {
	return list[GPULease](ctx, c, "/v1/gpu-leases", params())
}

// FollowGPULease calls fn with each piece of output numbered above after, and returns the lease when the lease ends. fn
// may be nil.
func (c *Client) FollowGPULease(
	ctx context.Context, id string, after int64, fn func(LeaseOutput) error,
) (*GPULease, error) {
	return followLog[GPULease](ctx, c, leasePath(id)+"/events", after, fn)
}

// CancelGPULease cancels a GPU lease, waits until its GPU is free, and returns the lease.
func (c *Client) CancelGPULease(ctx context.Context, id string) (*GPULease, error) {
	return fetch[GPULease](ctx, c, post(leasePath(id)+"/cancel", nil))
}
