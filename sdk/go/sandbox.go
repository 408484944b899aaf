package paddock

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"
)

// CreateRequest describes a new sandbox. Every field is optional.
type CreateRequest struct {
	Name          string            `json:"name,omitempty" doc:"Works wherever an ID does. If a sandbox has the name, it is returned, or the create fails with conflict if that has other settings."`
	Template      string            `json:"template,omitempty" doc:"The default is base"`
	From          string            `json:"from,omitempty" doc:"A snapshot to start from. It gives the template, the sizes and the variables, and no rule or secret."`
	FilesOnly     bool              `json:"files_only,omitempty" doc:"Leave out that snapshot's memory and processes"`
	Isolation     string            `json:"isolation,omitempty" doc:"The kind of wall: gvisor or microvm. The default is what the team or key requires, else the snapshot's, else the server's."`
	CPUs          float64           `json:"cpus,omitempty" doc:"May be a fraction. The sizes default to the template's."`
	Memory        Size              `json:"memory,omitempty"`
	Disk          Size              `json:"disk,omitempty"`
	Processes     int               `json:"processes,omitempty" doc:"The most processes and threads"`
	MaxBackground int               `json:"max_background,omitempty" doc:"The most background commands at once; the default is 32"`
	TTL           Duration          `json:"ttl,omitempty" doc:"The lifetime; the default is none"`
	Idle          *Duration         `json:"idle,omitempty" doc:"How long it may be idle before it pauses; the default is 10 minutes, and 0 is for ever"`
	OnExpire      string            `json:"on_expire,omitempty" doc:"What happens at the end of the lifetime: pause, which is the default, or delete"`
	Ephemeral     bool              `json:"ephemeral,omitempty" doc:"Take no rolling snapshots, and delete it where another would pause"`
	Env           map[string]string `json:"env,omitempty" doc:"Variables for every command"`
	Labels        map[string]string `json:"labels,omitempty"`
	Volumes       []Mount           `json:"volumes,omitempty"`

	Allow   []string `json:"allow,omitempty" doc:"What the sandbox may reach, such as pypi or GET example.com/api/*. With no rule and no secret, it has no network."`
	Deny    []string `json:"deny,omitempty" doc:"Rules that win over those"`
	Secrets []string `json:"secrets,omitempty" doc:"Each NAME or VARIABLE=NAME. The variable gets a placeholder, and the secret's scope is allowed."`
	Git     string   `json:"git,omitempty" doc:"The HTTPS URL of a repository to clone into the home. Fetching from it is allowed."`
	Ref     string   `json:"ref,omitempty" doc:"The branch, tag or commit to check out"`
	Budget
	// With any of these, the harness is added to the template, and its model's secret and hosts are granted.
	AgentSettings
}

// SandboxInfo is the record of a sandbox.
type SandboxInfo struct {
	ID            string            `json:"id"`
	Name          string            `json:"name,omitempty"`
	State         string            `json:"state" enum:"starting,running,pausing,paused,failed" doc:"starting, running, pausing, paused or failed"`
	Failure       *Failure          `json:"failure,omitempty" doc:"Why it has failed, or if it is paused, why it stopped without being saved"`
	Template      string            `json:"template"`
	Image         string            `json:"image" doc:"The SHA-256 of the template's file system"`
	Isolation     string            `json:"isolation"`
	Wall          string            `json:"wall,omitempty" doc:"What it last started behind: gvisor, firecracker, firecracker_unjailed, qemu, or qemu_emulated, which is not a security boundary"`
	CPUs          float64           `json:"cpus"`
	Memory        Size              `json:"memory"`
	Disk          Size              `json:"disk"`
	Processes     int               `json:"processes"`
	MaxBackground int               `json:"max_background"`
	Enforcement   Enforcement       `json:"enforcement"`
	Labels        map[string]string `json:"labels"`
	Volumes       []Mount           `json:"volumes" nullable:"false"`
	Agent         *AgentSettings    `json:"agent,omitempty" doc:"The coding agent that it was made for"`
	GPU           string            `json:"gpu,omitempty" doc:"The device that it has on lease"`
	Ephemeral     bool              `json:"ephemeral"`
	OnExpire      string            `json:"on_expire" enum:"pause,delete"`
	Idle          Duration          `json:"idle" doc:"0 if it never pauses for being idle"`
	Lineage       string            `json:"lineage" doc:"The ID of its first ancestor, which may be itself"`
	Parent        string            `json:"parent,omitempty" doc:"The sandbox that it was forked from, or whose snapshot it was made from"`
	Origin        string            `json:"origin,omitempty" doc:"The snapshot of how it began"`
	Head          string            `json:"head,omitempty" doc:"The snapshot of its newest saved state"`
	Durable       bool              `json:"durable" doc:"It would come back if its host died. A fork is not until its first snapshot is stored, and an ephemeral one never."`
	Unsaved       string            `json:"unsaved,omitempty" doc:"Why its automatic snapshots or pauses fail, while they do"`
	Recovery      *Recovery         `json:"recovery,omitempty" doc:"The last time that it lost something"`
	Epoch         int64             `json:"epoch" doc:"Rises with every start"`
	CreatedAt     time.Time         `json:"created_at"`
	ExpiresAt     *time.Time        `json:"expires_at" doc:"Null if there is no lifetime"`
}

// Failure says why a sandbox has failed.
type Failure struct {
	Reason  string `json:"reason" doc:"out_of_memory, crashed, start_failed, start_timeout, shut_down or key_revoked"`
	Message string `json:"message"`
}

// Enforcement says how each limit is enforced: cgroup_v1, cgroup_v2, pod, polling, cpu_affinity or file_system_size.
type Enforcement struct {
	CPU       string `json:"cpu"`
	Memory    string `json:"memory"`
	Processes string `json:"processes"`
	Disk      string `json:"disk"`
	Output    string `json:"output"`
}

// Usage is what a sandbox takes now.
type Usage struct {
	CPUs      float64  `json:"cpus" doc:"CPUs in use over the last moments; 1 is one whole CPU"`
	CPUTime   Duration `json:"cpu_time"`
	Memory    Size     `json:"memory"`
	Disk      Size     `json:"disk"`
	Processes int      `json:"processes"`
}

// Sample is a sandbox's usage at one time.
type Sample struct {
	At time.Time `json:"at"`
	Usage
}

// Measurements are the samples of one sandbox since it last started.
type Measurements struct {
	Sandbox string   `json:"sandbox" doc:"Its ID"`
	Samples []Sample `json:"samples" nullable:"false" doc:"Oldest first, and last one of now"`
}

// Process is a process in a sandbox.
type Process struct {
	PID     int      `json:"pid"`
	Parent  int      `json:"parent"`
	User    string   `json:"user"`
	Argv    []string `json:"argv"`
	Memory  Size     `json:"memory"`
	Command string   `json:"command,omitempty" doc:"The command that it descends from"`
}

// UpdateRequest changes a sandbox. Nil fields are left alone.
type UpdateRequest struct {
	Name   *string            `json:"name,omitempty" doc:"An empty name removes it"`
	Labels map[string]*string `json:"labels,omitempty" doc:"Merged in; null removes a label"`
	TTL    *Duration          `json:"ttl,omitempty" doc:"A new lifetime, counted from now; 0 removes it"`
	Idle   *Duration          `json:"idle,omitempty" doc:"How long it may be idle; 0 is for ever"`
}

// ExtendRequest lengthens a lifetime.
type ExtendRequest struct {
	Duration Duration `json:"duration" doc:"Added to the time that is left. A sandbox with no lifetime stays so."`
}

// ListFilter selects sandboxes. Empty fields select all.
type ListFilter struct {
	State string
	// Labels must all match.
	Labels map[string]string
	// Search has words, each of which must be in the ID, the name, the template or a label's KEY=VALUE.
	Search string
	// Lineage is the ID of their first ancestor.
	Lineage string
}

// Sandbox is a handle on a sandbox.
type Sandbox struct {
	// SandboxInfo is the record as it was when the handle was made.
	SandboxInfo
	Files *Files `json:"-"`
	// Created is set by Create, unless it found the name taken and returned that sandbox, with the settings that it had.
	Created bool `json:"-"`

	client *Client
	path   string
}

// Sandbox returns a handle by ID or name without calling the server, so its record is empty.
func (c *Client) Sandbox(ref string) *Sandbox {
	path := "/v1/sandboxes" + segment(ref)
	return &Sandbox{Files: &Files{client: c, path: path}, client: c, path: path}
}

func (c *Client) handle(info *SandboxInfo, err error) (*Sandbox, error) {
	if err != nil {
		return nil, err
	}
	box := c.Sandbox(info.ID)
	box.SandboxInfo = *info
	return box, nil
}

// Create returns a running sandbox. If ctx ends first, Create deletes the sandbox before it returns.
func (c *Client) Create(ctx context.Context, req CreateRequest) (*Sandbox, error) {
	if err := checkText(nil, req.Env, req.Labels); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var status int
	create := request{method: http.MethodPost, path: "/v1/sandboxes", json: req, key: rand.Text(), status: &status}
	box, err := c.handle(fetch[SandboxInfo](ctx, c, create))
	if err != nil && ctx.Err() != nil && ctx.Value(keepKey{}) == nil {
		return nil, c.withdraw(ctx, create)
	}
	if err == nil {
		box.Created = status == http.StatusCreated
	}
	return box, err
}

// Connect returns the sandbox that has an ID or name, and wakes it.
func (c *Client) Connect(ctx context.Context, ref string) (*Sandbox, error) {
	info, err := c.Sandbox(ref).Info(ctx)
	if err == nil && (info.State == "paused" || info.State == "pausing") {
		// A key that may not resume it still wakes it with its first call.
		if awake, err := c.Sandbox(info.ID).Resume(ctx, ResumeRequest{}); ErrorCode(err) != "forbidden" {
			return c.handle(awake, err)
		}
	}
	return c.handle(info, err)
}

// List returns the team's sandboxes, oldest first.
func (c *Client) List(ctx context.Context, filter ListFilter) ([]SandboxInfo, error) {
	query := params("state", filter.State, "search", filter.Search, "lineage", filter.Lineage)
	for key, value := range filter.Labels {
		query.Add("label", key+"="+value)
	}
	return list[SandboxInfo](ctx, c, "/v1/sandboxes", query)
}

// Measurements returns the recent usage of up to 100 sandboxes. It leaves out those that do not run, and wakes none.
func (c *Client) Measurements(ctx context.Context, refs ...string) ([]Measurements, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	query := params()
	query["sandbox"] = refs
	return list[Measurements](ctx, c, "/v1/measurements", query)
}

// Info returns the record as it is now.
func (s *Sandbox) Info(ctx context.Context) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, request{method: http.MethodGet, path: s.path})
}

// Usage measures CPU, memory and disk. It may take 200 ms to sample the CPU. A paused sandbox takes none, and is not woken.
func (s *Sandbox) Usage(ctx context.Context) (*Usage, error) {
	return fetch[Usage](ctx, s.client, request{method: http.MethodGet, path: s.path + "/usage"})
}

// ListProcesses returns every process in the sandbox.
func (s *Sandbox) ListProcesses(ctx context.Context) ([]Process, error) {
	return list[Process](ctx, s.client, s.path+"/processes", params())
}

// Update changes the name, labels, lifetime or idle time.
func (s *Sandbox) Update(ctx context.Context, req UpdateRequest) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, request{method: http.MethodPatch, path: s.path, json: req})
}

// Extend adds to the lifetime, if there is one.
func (s *Sandbox) Extend(ctx context.Context, by Duration) (*SandboxInfo, error) {
	return fetch[SandboxInfo](ctx, s.client, request{method: http.MethodPost, path: s.path + "/extend", json: ExtendRequest{Duration: by}})
}

// Delete returns when the sandbox and all that it held are gone.
func (s *Sandbox) Delete(ctx context.Context) error {
	return s.client.call(ctx, request{method: http.MethodDelete, path: s.path}, nil)
}

// checkText refuses what JSON would silently alter.
func checkText(texts []string, sets ...map[string]string) error {
	for _, set := range sets {
		for key, value := range set {
			texts = append(texts[:len(texts):len(texts)], key+"="+value)
		}
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%.40q is not UTF-8; convert it, or pass it on stdin or in a file", text)
		}
	}
	return nil
}
