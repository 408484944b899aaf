package paddock

import (
	"context"
	"fmt"
	"io"
	"time"
)

// Template is one version of a template: the root file system and default settings that a sandbox starts from.
type Template struct {
	Name        string     `json:"name"`
	Tags        []string   `json:"tags" nullable:"false"`
	Digest      string     `json:"digest,omitempty" doc:"A hash of the template's files and settings. NAME@DIGEST always refers to this version."`
	BuiltIn     bool       `json:"built_in"`
	Description string     `json:"description"`
	State       string     `json:"state" enum:"missing,building,ready" doc:"missing, building or ready. A missing template is built when it is first used."`
	Progress    *Progress  `json:"progress,omitempty" doc:"The progress of the build, while a built-in template is being built"`
	Image       string     `json:"image,omitempty" doc:"The SHA-256 of the template's root file system"`
	User        string     `json:"user"`
	Cwd         string     `json:"cwd,omitempty"`
	Start       string     `json:"start,omitempty"`
	Ready       string     `json:"ready,omitempty"`
	CPUs        float64    `json:"cpus"`
	Memory      Size       `json:"memory"`
	Disk        Size       `json:"disk"`
	CreatedAt   *time.Time `json:"created_at,omitempty"`
}

// Progress describes how far the build of a built-in template has got.
type Progress struct {
	Step    string  `json:"step"`
	Percent float64 `json:"percent"`
}

// TemplateSettings override the settings that a template inherits from its source. A template.json file has the same
// fields.
type TemplateSettings struct {
	Description string            `json:"description,omitempty"`
	User        string            `json:"user,omitempty"`
	Cwd         string            `json:"cwd,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Start       string            `json:"start,omitempty" doc:"A script that is already running in every new sandbox. It has no network access when it starts."`
	Ready       string            `json:"ready,omitempty" doc:"A script that is run repeatedly until it succeeds, before any sandbox is returned"`
	UseCmd      bool              `json:"use_cmd,omitempty" doc:"Runs the image's ENTRYPOINT and CMD, and waits for its HEALTHCHECK"`
	Warm        map[string]string `json:"warm,omitempty" doc:"Code to run in advance in each language's kernel, keyed by language"`
	CPUs        float64           `json:"cpus,omitempty" doc:"The default number of CPUs of the template's sandboxes"`
	Memory      Size              `json:"memory,omitempty" doc:"The default memory limit of the template's sandboxes"`
	Disk        Size              `json:"disk,omitempty" doc:"The default disk space limit of the template's sandboxes"`
	Processes   int               `json:"processes,omitempty" doc:"The default process limit of the template's sandboxes"`
}

// RegistryLogin holds credentials for an image registry, as in Docker's configuration. They are used for one build and
// are not stored.
type RegistryLogin struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// BuildRequest describes a new version of a template. Set one of Dockerfile, Image, Archive and Sandbox.
type BuildRequest struct {
	Name string   `json:"name,omitempty" doc:"The template's name, as NAME or NAME:TAG. An archive that Paddock exported already has a name."`
	Tags []string `json:"tags,omitempty" doc:"Additional tags for the new version"`

	Dockerfile   string            `json:"dockerfile,omitempty" doc:"The text of a Dockerfile to build"`
	Context      string            `json:"context,omitempty" doc:"The ID of the upload that holds the build context"`
	Contexts     map[string]string `json:"contexts,omitempty" doc:"The IDs of additional uploads, keyed by the names that COPY --from uses"`
	Target       string            `json:"target,omitempty" doc:"The Dockerfile stage to build. The default is the last stage."`
	Args         map[string]string `json:"args,omitempty" doc:"Values for the Dockerfile's ARG instructions"`
	Image        string            `json:"image,omitempty" doc:"A template to build from, or else an image in a registry"`
	Archive      string            `json:"archive,omitempty" doc:"The ID of an upload that holds an OCI layout or the output of docker save"`
	Sandbox      string            `json:"sandbox,omitempty" doc:"A sandbox whose files become the template's"`
	Devcontainer string            `json:"devcontainer,omitempty" doc:"The text of a devcontainer.json, whose features, variables, users and commands are applied to the result of the Dockerfile. The project is the context named paddock-workspace, and a local feature is the context that has its ID as its name."`
	TemplateSettings

	Allow       []string                 `json:"allow,omitempty" doc:"Network rules for the build steps, in addition to the package registry presets"`
	Deny        []string                 `json:"deny,omitempty"`
	Secrets     []string                 `json:"secrets,omitempty" doc:"Secrets to grant to the build steps, each written as NAME or VARIABLE=NAME"`
	Offline     bool                     `json:"offline,omitempty" doc:"Leaves out the package registry presets"`
	NoCache     bool                     `json:"no_cache,omitempty"`
	BuildMemory Size                     `json:"build_memory,omitempty" doc:"The memory limit of the build steps. The default is 4 GiB."`
	Registries  map[string]RegistryLogin `json:"registries,omitempty" doc:"Credentials for image registries, keyed by host"`
	Wait        *bool                    `json:"wait,omitempty" doc:"Whether to wait for the build to end before responding. The default is true."`
}

// Build describes a build of a template.
type Build struct {
	ID        string     `json:"id" doc:"The build's ID. The audit log records the build's network traffic under this ID, in place of a sandbox's."`
	Template  string     `json:"template"`
	State     string     `json:"state" enum:"running,succeeded,failed"`
	Digest    string     `json:"digest,omitempty"`
	Error     *Error     `json:"error,omitempty"`
	CreatedAt time.Time  `json:"created_at"`
	EndedAt   *time.Time `json:"ended_at"`
}

// Upload identifies an uploaded archive that a build can use.
type Upload struct {
	ID string `json:"id"`
}

// TagRequest names a tag for a version of a template.
type TagRequest struct {
	Tag string `json:"tag"`
}

func templatePath(ref string) string { return "/v1/templates" + segment(ref) }

// ListTemplates returns the built-in templates, and every version of the team's own templates.
func (c *Client) ListTemplates(ctx context.Context) ([]Template, error) {
	return list[Template](ctx, c, "/v1/templates", params())
}

// Template returns a template, given as NAME, NAME:TAG or NAME@DIGEST.
func (c *Client) Template(ctx context.Context, ref string) (*Template, error) {
	return fetch[Template](ctx, c, get(templatePath(ref)))
}

// PrepareTemplate builds a built-in template now, so that its first sandbox does not have to wait.
func (c *Client) PrepareTemplate(ctx context.Context, name string) (*Template, error) {
	return fetch[Template](ctx, c, post(templatePath(name)+"/prepare", nil).withoutKey())
}

// TagTemplate points a tag at a version of a template.
func (c *Client) TagTemplate(ctx context.Context, ref, tag string) (*Template, error) {
	return fetch[Template](ctx, c, post(templatePath(ref)+"/tags", TagRequest{Tag: tag}))
}

// DeleteTemplate deletes every version (NAME), one version (NAME@DIGEST) or a tag (NAME:TAG). Sandboxes that were
// created from the template keep working.
func (c *Client) DeleteTemplate(ctx context.Context, ref string) error {
	return c.call(ctx, remove(templatePath(ref)), nil)
}

// ExportTemplate streams a template as a tar archive of an OCI layout. Import it with [BuildRequest.Archive].
func (c *Client) ExportTemplate(ctx context.Context, ref string) (io.ReadCloser, error) {
	return c.open(ctx, get(templatePath(ref)+"/export"))
}

// Upload uploads the tar archive, plain or compressed, that write produces. It returns an ID for use in a
// [BuildRequest]. write is called again for each retry.
func (c *Client) Upload(ctx context.Context, write func(io.Writer) error) (string, error) {
	body, stop := pipedBody(write)
	defer stop()
	var upload Upload
	err := c.call(ctx, putStream("/v1/uploads", body), &upload)
	return upload.ID, err
}

// BuildTemplate builds a template and waits until it is ready. It writes the build's output to log, which may be nil.
// If the build fails, BuildTemplate returns the build together with its error.
func (c *Client) BuildTemplate(ctx context.Context, req BuildRequest, log io.Writer) (*Build, error) {
	started, err := c.StartBuild(ctx, req)
	if err != nil {
		return nil, err
	}
	build, err := c.FollowBuild(ctx, started.ID, log)
	if err != nil {
		return build, err
	}
	if build.Error != nil {
		return build, build.Error
	}
	return build, nil
}

// StartBuild starts building a template and returns without waiting for it.
func (c *Client) StartBuild(ctx context.Context, req BuildRequest) (*Build, error) {
	if err := checkUTF8([]string{req.Dockerfile, req.Start, req.Ready}, req.Args, req.Env); err != nil {
		return nil, err
	}
	req.Wait = new(bool)
	return fetch[Build](ctx, c, post("/v1/builds", req))
}

// FollowBuild writes a build's output to log, which may be nil, and returns the build when the build ends.
func (c *Client) FollowBuild(ctx context.Context, id string, log io.Writer) (*Build, error) {
	if log == nil {
		log = io.Discard
	}
	var build Build
	err := c.follow(ctx, "/v1/builds"+segment(id)+"/events", nil, func(e event) (bool, error) {
		if e.name == "end" {
			return true, e.decode(&build)
		}
		return false, deliver(e, func(chunk OutputChunk) error {
			if _, err := io.WriteString(log, chunk.Data); err != nil {
				return fmt.Errorf("write the build's log: %w", err)
			}
			return nil
		})
	})
	return &build, err
}

// CancelBuild cancels a build, waits for it to end, and returns it.
func (c *Client) CancelBuild(ctx context.Context, id string) (*Build, error) {
	return fetch[Build](ctx, c, post("/v1/builds"+segment(id)+"/cancel", nil).withoutKey())
}

// ListBuilds returns the team's last 200 builds, oldest first.
func (c *Client) ListBuilds(ctx context.Context) ([]Build, error) {
	return list[Build](ctx, c, "/v1/builds", params())
}
