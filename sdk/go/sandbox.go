package paddock

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"
)

// CreateRequest describes a new sandbox. Every field is optional.
type CreateRequest struct {
	Name          string            `json:"name,omitempty" doc:"A name that works wherever the sandbox's ID does. If a sandbox already has the name, that sandbox is returned, unless its settings differ, in which case the request fails with conflict."`
	Template      string            `json:"template,omitempty" doc:"The template to start from. The default is base."`
	From          string            `json:"from,omitempty" doc:"A snapshot to start from. It provides the template, resources and environment variables, but no network rules or secrets."`
	FilesOnly     bool              `json:"files_only,omitempty" doc:"Restores only the snapshot's files, without its memory and processes"`
	Isolation     string            `json:"isolation,omitempty" doc:"gvisor or microvm. The default is what the team or API key requires, or else the snapshot's isolation, or else the server's default."`
	CPUs          float64           `json:"cpus,omitempty" doc:"The number of CPUs, which may be fractional. The default is the template's."`
	Memory        Size              `json:"memory,omitempty" doc:"The memory limit. The default is the template's."`
	Disk          Size              `json:"disk,omitempty" doc:"The disk space limit. The default is the template's."`
	Processes     int               `json:"processes,omitempty" doc:"The most processes and threads that can exist at once. The default is the template's."`
	MaxBackground int               `json:"max_background,omitempty" doc:"The most background commands that can run at once. The default is 32."`
	TTL           Duration          `json:"ttl,omitempty" doc:"The sandbox's lifetime. By default it is unlimited."`
	Idle          *Duration         `json:"idle,omitempty" doc:"How long the sandbox may be idle before it pauses. The default is 10 minutes, and 0 means no limit."`
	OnExpire      string            `json:"on_expire,omitempty" doc:"What happens when the lifetime ends: pause (the default) or delete"`
	Ephemeral     bool              `json:"ephemeral,omitempty" doc:"Takes no periodic snapshots, and deletes the sandbox instead of pausing it"`
	Env           map[string]string `json:"env,omitempty" doc:"Environment variables for every command"`
	Labels        map[string]string `json:"labels,omitempty"`
	Volumes       []Mount           `json:"volumes,omitempty" doc:"Volumes to mount"`

	Allow   []string `json:"allow,omitempty" doc:"Network rules that allow traffic, such as pypi or GET example.com/api/*. A sandbox without rules or secrets has no network access."`
	Deny    []string `json:"deny,omitempty" doc:"Network rules that deny traffic. They take priority over the allow rules."`
	Secrets []string `json:"secrets,omitempty" doc:"Secrets to grant, each written as NAME or VARIABLE=NAME. The environment variable gets a placeholder, and traffic in the secret's scope is allowed."`
	Git     string   `json:"git,omitempty" doc:"The HTTPS URL of a repository to clone into the home directory. The sandbox is allowed to fetch from it."`
	Ref     string   `json:"ref,omitempty" doc:"The branch, tag or commit to check out"`
	Budget
	// If any of the AgentSettings is set, the coding agent is added to the template, and the sandbox is granted the secret
	// and hosts of the agent's model.
	AgentSettings
}

// SandboxInfo describes a sandbox.
type SandboxInfo struct {
	ID            string            `json:"id"`
	Name          string            `json:"name,omitempty"`
	State         string            `json:"state" enum:"starting,running,pausing,paused,failed" doc:"starting, running, pausing, paused or failed"`
	Failure       *Failure          `json:"failure,omitempty" doc:"Why the sandbox failed. For a paused sandbox, why it stopped without being saved."`
	Template      string            `json:"template"`
	Image         string            `json:"image" doc:"The SHA-256 of the template's root file system"`
	Isolation     string            `json:"isolation"`
	Wall          string            `json:"wall,omitempty" doc:"The isolation backend that last ran the sandbox: gvisor, firecracker, firecracker_unjailed, qemu or qemu_emulated. qemu_emulated is not a security boundary."`
	CPUs          float64           `json:"cpus"`
	Memory        Size              `json:"memory"`
	Disk          Size              `json:"disk"`
	Processes     int               `json:"processes"`
	MaxBackground int               `json:"max_background"`
	Enforcement   Enforcement       `json:"enforcement"`
	Labels        map[string]string `json:"labels"`
	Volumes       []Mount           `json:"volumes" nullable:"false"`
	Agent         *AgentSettings    `json:"agent,omitempty" doc:"The coding agent that the sandbox was created for"`
	GPU           string            `json:"gpu,omitempty" doc:"The GPU that the sandbox has leased"`
	Ephemeral     bool              `json:"ephemeral"`
	OnExpire      string            `json:"on_expire" enum:"pause,delete"`
	Idle          Duration          `json:"idle" doc:"How long the sandbox may be idle before it pauses. 0 means no limit."`
	Lineage       string            `json:"lineage" doc:"The ID of the sandbox's first ancestor, or its own ID if it has no parent"`
	Parent        string            `json:"parent,omitempty" doc:"The sandbox that this sandbox was forked from, or whose snapshot it was created from"`
	Origin        string            `json:"origin,omitempty" doc:"The snapshot that the sandbox started from"`
	Head          string            `json:"head,omitempty" doc:"The snapshot that holds the sandbox's latest saved state"`
	Durable       bool              `json:"durable" doc:"Whether the sandbox would survive the loss of its host. A fork becomes durable once its first snapshot is stored. An ephemeral sandbox never does."`
	Unsaved       string            `json:"unsaved,omitempty" doc:"Why the sandbox's automatic snapshots or pauses are failing. Absent while they work."`
	Recovery      *Recovery         `json:"recovery,omitempty" doc:"The most recent recovery in which the sandbox lost state"`
	Epoch         int64             `json:"epoch" doc:"A number that increases each time the sandbox starts"`
	CreatedAt     time.Time         `json:"created_at"`
	ExpiresAt     *time.Time        `json:"expires_at" doc:"When the sandbox's lifetime ends, or null if it is unlimited"`
}

// Failure describes why a sandbox failed.
type Failure struct {
	Reason  string `json:"reason" doc:"out_of_memory, crashed, start_failed, start_timeout, shut_down or key_revoked"`
	Message string `json:"message"`
}

// Enforcement names the mechanism that enforces each limit: cgroup_v1, cgroup_v2, pod, polling, cpu_affinity or
// file_system_size.
type Enforcement struct {
	CPU       string `json:"cpu"`
	Memory    string `json:"memory"`
	Processes string `json:"processes"`
	Disk      string `json:"disk"`
	Output    string `json:"output"`
}

// Usage is the amount of each resource that a sandbox is using.
type Usage struct {
	CPUs      float64  `json:"cpus" doc:"The recent CPU usage, where 1 means one whole CPU"`
	CPUTime   Duration `json:"cpu_time"`
	Memory    Size     `json:"memory"`
	Disk      Size     `json:"disk"`
	Processes int      `json:"processes"`
}

// Sample is a sandbox's resource usage at one moment.
type Sample struct {
	At time.Time `json:"at"`
	Usage
}

// Measurements are the usage samples of one sandbox since it last started.
type Measurements struct {
	Sandbox string   `json:"sandbox" doc:"The sandbox's ID"`
	Samples []Sample `json:"samples" nullable:"false" doc:"The samples, oldest first. The last sample is the current usage."`
}

// Process describes a process in a sandbox.
type Process struct {
	PID     int      `json:"pid"`
	Parent  int      `json:"parent" doc:"The PID of the parent process"`
	User    string   `json:"user"`
	Argv    []string `json:"argv"`
	Memory  Size     `json:"memory"`
	Command string   `json:"command,omitempty" doc:"The ID of the command that the process descends from"`
}

// UpdateRequest describes changes to a sandbox. Nil fields stay as they are.
type UpdateRequest struct {
	Name   *string            `json:"name,omitempty" doc:"A new name. An empty string removes the name."`
	Labels map[string]*string `json:"labels,omitempty" doc:"Labels to add or replace. A null value removes the label."`
	TTL    *Duration          `json:"ttl,omitempty" doc:"A new lifetime, counted from now. 0 makes it unlimited."`
	Idle   *Duration          `json:"idle,omitempty" doc:"How long the sandbox may be idle before it pauses. 0 means no limit."`
}

// ExtendRequest extends a sandbox's lifetime.
type ExtendRequest struct {
	Duration Duration `json:"duration" doc:"The time to add to the remaining lifetime. An unlimited lifetime stays unlimited."`
}

// ListFilter selects sandboxes. Empty fields match every sandbox.
type ListFilter struct {
	State string
	// Labels must all match.
	Labels map[string]string
	// Search is a list of words. Each must appear in the sandbox's ID, name or template, or in a label's KEY=VALUE.
	Search string
	// Lineage is the ID of the sandboxes' first ancestor.
	Lineage string
}

// Sandbox is a handle to a sandbox.
type Sandbox struct {
	// SandboxInfo is the state of the sandbox when the handle was created. [Sandbox.Info] returns the current state.
	SandboxInfo
	// Files gives access to the sandbox's files.
	Files *Files `json:"-"`
	// Created is true if [Client.Create] made a new sandbox, and false if it returned an existing sandbox with the same
	// name.
	Created bool `json:"-"`

	client *Client
	path   string
}

// Sandbox returns a handle to the sandbox with the given ID or name. It does not contact the server, so the handle's
// SandboxInfo is empty.
func (c *Client) Sandbox(ref string) *Sandbox {
	path := "/v1/sandboxes" + segment(ref)
	return &Sandbox{Files: &Files{client: c, path: path}, client: c, path: path}
}

func (c *Client) handleFor(info *SandboxInfo) *Sandbox {
	box := c.Sandbox(info.ID)
	box.SandboxInfo = *info
	return box
}

// Create creates a sandbox and waits until it is running. If ctx ends first, Create deletes the sandbox before it
// returns, unless ctx comes from [WithoutUndo].
func (c *Client) Create(ctx context.Context, req CreateRequest) (*Sandbox, error) {
	if err := checkUTF8(nil, req.Env, req.Labels); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	var status int
	create := post("/v1/sandboxes", req)
	create.idempotencyKey = rand.Text() // withdraw needs the same key
	create.status = &status
	info, err := fetch[SandboxInfo](ctx, c, create)
	if err != nil {
		if ctx.Err() != nil && wantsUndo(ctx) {
			return nil, c.withdraw(ctx, create)
		}
		return nil, err
	}

	box := c.handleFor(info)
	box.Created = status == http.StatusCreated
	return box, nil
}

// Connect returns the sandbox with the given ID or name, and resumes it if it is paused.
func (c *Client) Connect(ctx context.Context, ref string) (*Sandbox, error) {
	info, err := c.Sandbox(ref).Info(ctx)
	if err != nil {
		return nil, err
	}
	box := c.handleFor(info)
	if info.State != "paused" && info.State != "pausing" {
		return box, nil
	}

	resumed, err := box.Resume(ctx, ResumeRequest{})
	if ErrorCode(err) == "forbidden" {
		// This key may not resume a sandbox explicitly, but its first command or file access still does.
		return box, nil
	}
	if err != nil {
		return nil, err
	}
	return c.handleFor(resumed), nil
}

// List returns the team's sandboxes that match the filter, oldest first.
func (c *Client) List(ctx context.Context, filter ListFilter) ([]SandboxInfo, error) {
	query := params("state", filter.State, "search", filter.Search, "lineage", filter.Lineage)
	for key, value := range filter.Labels {
		query.Add("label", key+"="+value)
	}
	return list[SandboxInfo](ctx, c, "/v1/sandboxes", query)
}

// Measurements returns the recent resource usage of up to 100 sandboxes, given by ID or name. Sandboxes that are not
// running are left out, and are not resumed.
func (c *Client) Measurements(ctx context.Context, refs ...string) ([]Measurements, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	query := params()
	query["sandbox"] = refs
	return list[Measurements](ctx, c, "/v1/measurements", query)
}

// Info returns the current state of the sandbox.
func (s *Sandbox) Info(ctx context.Context) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, get(s.path))
}

// Usage measures the sandbox's CPU, memory and disk usage. Sampling the CPU can take 200 ms. A paused sandbox reports
// no usage, and is not resumed.
func (s *Sandbox) Usage(ctx context.Context) (*Usage, error) {
	return fetch[Usage](ctx, s.client, get(s.path+"/usage"))
}

// ListProcesses returns every process in the sandbox.
func (s *Sandbox) ListProcesses(ctx context.Context) ([]Process, error) {
	return list[Process](ctx, s.client, s.path+"/processes", params())
}

// Update changes the sandbox's name, labels, lifetime or idle timeout.
func (s *Sandbox) Update(ctx context.Context, req UpdateRequest) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, patch(s.path, req))
}

// Extend adds time to the sandbox's lifetime. An unlimited lifetime stays unlimited.
func (s *Sandbox) Extend(ctx context.Context, by Duration) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, post(s.path+"/extend", ExtendRequest{Duration: by}))
}

// Delete deletes the sandbox, and waits until its resources have been released.
func (s *Sandbox) Delete(ctx context.Context) error {
	return s.client.call(ctx, remove(s.path), nil)
}
