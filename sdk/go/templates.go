package paddock

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// Template is one version of what sandboxes start from.
type Template struct {
	Name        string     `json:"name"`
	Tags        []string   `json:"tags" nullable:"false"`
	Digest      string     `json:"digest,omitempty" doc:"Of its files and settings together. NAME@DIGEST always means this version."`
	BuiltIn     bool       `json:"built_in"`
	Description string     `json:"description"`
	State       string     `json:"state" enum:"missing,building,ready" doc:"A missing template is built on first use"`
	Progress    *Progress  `json:"progress,omitempty" doc:"Present while a built-in template is being built"`
	Image       string     `json:"image,omitempty" doc:"The SHA-256 of its file system"`
	User        string     `json:"user"`
	Cwd         string     `json:"cwd,omitempty"`
	Start       string     `json:"start,omitempty"`
	Ready       string     `json:"ready,omitempty"`
	CPUs        float64    `json:"cpus"`
	Memory      Size       `json:"memory"`
	Disk        Size       `json:"disk"`
	CreatedAt   *time.Time `json:"created_at,omitempty"`
}

// Progress describes a built-in template's build that is under way.
type Progress struct {
	Step    string  `json:"step"`
	Percent float64 `json:"percent"`
}

// TemplateSettings are laid over what a template inherits from its source. They are also what a template.json holds.
type TemplateSettings struct {
	Description string            `json:"description,omitempty"`
	User        string            `json:"user,omitempty"`
	Cwd         string            `json:"cwd,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Start       string            `json:"start,omitempty" doc:"A script that is already running in every new sandbox. It starts with no network."`
	Ready       string            `json:"ready,omitempty" doc:"A script that is repeated until it succeeds, before any sandbox is handed out"`
	UseCmd      bool              `json:"use_cmd,omitempty" doc:"Start the image's ENTRYPOINT and CMD, and wait for its HEALTHCHECK"`
	Warm        map[string]string `json:"warm,omitempty" doc:"For some languages, a cell that their kernels have already run"`
	CPUs        float64           `json:"cpus,omitempty" doc:"The sizes are the defaults of its sandboxes"`
	Memory      Size              `json:"memory,omitempty"`
	Disk        Size              `json:"disk,omitempty"`
	Processes   int               `json:"processes,omitempty"`
}

// RegistryLogin is as in Docker's configuration. It serves one build, and is not stored.
type RegistryLogin struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// BuildRequest describes a new version of a template. It has one of Dockerfile, Image, Archive and Sandbox.
type BuildRequest struct {
	Name string   `json:"name,omitempty" doc:"NAME or NAME:TAG. An archive that Paddock exported has its own."`
	Tags []string `json:"tags,omitempty" doc:"Further tags"`

	Dockerfile string            `json:"dockerfile,omitempty" doc:"Its text"`
	Context    string            `json:"context,omitempty" doc:"The upload that it copies from"`
	Contexts   map[string]string `json:"contexts,omitempty" doc:"Further uploads, by the names that COPY --from gives"`
	Target     string            `json:"target,omitempty" doc:"The stage to build; the default is the last"`
	Args       map[string]string `json:"args,omitempty"`
	Image      string            `json:"image,omitempty" doc:"A template, or else an image in a registry"`
	Archive    string            `json:"archive,omitempty" doc:"An upload of an OCI layout, or of what docker save writes"`
	Sandbox    string            `json:"sandbox,omitempty" doc:"One whose files to take"`
	TemplateSettings

	Allow       []string                 `json:"allow,omitempty" doc:"What its steps may reach beside the package presets"`
	Deny        []string                 `json:"deny,omitempty"`
	Secrets     []string                 `json:"secrets,omitempty" doc:"As for a sandbox"`
	Offline     bool                     `json:"offline,omitempty" doc:"Leave out the package presets"`
	NoCache     bool                     `json:"no_cache,omitempty"`
	BuildMemory Size                     `json:"build_memory,omitempty" doc:"Of its steps; the default is 4 GiB"`
	Registries  map[string]RegistryLogin `json:"registries,omitempty" doc:"Logins, by the registry's host"`
	Wait        *bool                    `json:"wait,omitempty" doc:"Reply when it has ended, which is the default"`
}

// Build is the record of one.
type Build struct {
	ID        string     `json:"id" doc:"Its steps' traffic is in the audit log under this, in place of a sandbox's ID"`
	Template  string     `json:"template"`
	State     string     `json:"state" enum:"running,succeeded,failed"`
	Digest    string     `json:"digest,omitempty"`
	Error     *Error     `json:"error,omitempty"`
	CreatedAt time.Time  `json:"created_at"`
	EndedAt   *time.Time `json:"ended_at"`
}

// Upload is an archive that waits for its build.
type Upload struct {
	ID string `json:"id"`
}

// TagRequest names a tag.
type TagRequest struct {
	Tag string `json:"tag"`
}

func templatePath(ref string) string { return "/v1/templates" + segment(ref) }

// ListTemplates returns the built-in templates, and every version of the team's.
func (c *Client) ListTemplates(ctx context.Context) ([]Template, error) {
	return list[Template](ctx, c, "/v1/templates", params())
}

// Template describes NAME, NAME:TAG or NAME@DIGEST.
func (c *Client) Template(ctx context.Context, ref string) (*Template, error) {
	return fetch[Template](ctx, c, request{method: http.MethodGet, path: templatePath(ref)})
}

// PrepareTemplate builds a built-in template now, and not at its first use.
func (c *Client) PrepareTemplate(ctx context.Context, name string) (*Template, error) {
	return fetch[Template](ctx, c, request{method: http.MethodPost, path: templatePath(name) + "/prepare", idempotent: true})
}

// TagTemplate moves a tag to a version.
func (c *Client) TagTemplate(ctx context.Context, ref, tag string) (*Template, error) {
	return fetch[Template](ctx, c, request{method: http.MethodPost, path: templatePath(ref) + "/tags", json: TagRequest{Tag: tag}})
}

// DeleteTemplate removes all of NAME, the version NAME@DIGEST, or the tag NAME:TAG. Sandboxes that were made from it go on working.
func (c *Client) DeleteTemplate(ctx context.Context, ref string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: templatePath(ref)}, nil)
}

// ExportTemplate streams a tar of an OCI layout, which a build takes as its Archive.
func (c *Client) ExportTemplate(ctx context.Context, ref string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: templatePath(ref) + "/export"})
}

// Upload sends the tar archive, plain or compressed, that write makes, and returns its ID. write is called again for a retry.
func (c *Client) Upload(ctx context.Context, write func(io.Writer) error) (string, error) {
	body, done := piped(write)
	defer done()
	var upload Upload
	err := c.call(ctx, request{method: http.MethodPut, path: "/v1/uploads", body: body}, &upload)
	return upload.ID, err
}

// BuildTemplate returns when the template is ready, and writes the build's log to log. If the build fails, that is the error.
func (c *Client) BuildTemplate(ctx context.Context, req BuildRequest, log io.Writer) (*Build, error) {
	build, err := c.StartBuild(ctx, req)
	if err == nil {
		build, err = c.FollowBuild(ctx, build.ID, log)
	}
	if err == nil && build.Error != nil {
		return build, build.Error
	}
	return build, err
}

// StartBuild returns at once.
func (c *Client) StartBuild(ctx context.Context, req BuildRequest) (*Build, error) {
	if err := checkText([]string{req.Dockerfile, req.Start, req.Ready}, req.Args, req.Env); err != nil {
		return nil, err
	}
	req.Wait = new(bool)
	return fetch[Build](ctx, c, request{method: http.MethodPost, path: "/v1/builds", json: req})
}

// FollowBuild writes a build's log to log, unless that is nil, and returns the build when it has ended.
func (c *Client) FollowBuild(ctx context.Context, id string, log io.Writer) (*Build, error) {
	var build Build
	err := c.follow(ctx, "/v1/builds"+segment(id)+"/events", nil, func(name string, data []byte) (bool, error) {
		if name == "end" {
			return true, json.Unmarshal(data, &build)
		}
		var chunk OutputChunk
		err := json.Unmarshal(data, &chunk)
		if err == nil && log != nil {
			_, err = io.WriteString(log, chunk.Data)
		}
		return false, err
	})
	return &build, err
}

// CancelBuild returns when the build has ended.
func (c *Client) CancelBuild(ctx context.Context, id string) (*Build, error) {
	return fetch[Build](ctx, c, request{method: http.MethodPost, path: "/v1/builds" + segment(id) + "/cancel", idempotent: true})
}

// ListBuilds returns the team's last 200, oldest first.
func (c *Client) ListBuilds(ctx context.Context) ([]Build, error) {
	return list[Build](ctx, c, "/v1/builds", params())
}
