package templates

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// job is a team's build, from its request to its template.
type job struct {
	builder.Job

	service *Service
	caller  *apikey.Key
	req     *paddock.BuildRequest
	// box has the rules and secrets of its steps, and is never stored.
	box *sandbox.Sandbox
	// uploads has the ID of each context by its name.
	uploads       map[string]string
	sharesUploads bool
}

func (s *Service) newJob(ctx context.Context, caller *apikey.Key, id string, req *paddock.BuildRequest, log io.Writer) (j *job, err error) {
	j = &job{service: s, caller: caller, req: req, uploads: map[string]string{}, box: &sandbox.Sandbox{ID: id, Team: caller.Team}}
	j.Job = builder.Job{
		ID: id, Team: caller.Team, Memory: int64(req.BuildMemory), Target: req.Target, Args: req.Args, Fresh: req.NoCache, Contexts: map[string]string{},
		Resolve: j.resolve, Network: j.network, Web: &http.Client{Transport: fetcher{job: j}}, Log: log,
	}
	maps.Copy(j.uploads, req.Contexts)
	if req.Context != "" {
		j.uploads[""] = req.Context
	}
	if sources := slices.DeleteFunc([]string{req.Dockerfile, req.Image, req.Archive, req.Sandbox}, func(s string) bool { return s == "" }); len(sources) != 1 {
		return nil, errdefs.New(errdefs.Invalid, "a build needs one source, and has %d", len(sources)).WithHint("give a Dockerfile, an image, an image's archive, or a sandbox")
	} else if req.Dockerfile == "" && (req.Target != "" || len(req.Args) > 0 || len(j.uploads) > 0) {
		return nil, errdefs.New(errdefs.Invalid, "a target, arguments and contexts are for a Dockerfile").WithHint("leave them out")
	}
	if req.Name != "" || req.Archive == "" {
		_, _, err = image.ParseNameAndTags(req.Name, req.Tags)
	}
	if err == nil && req.Dockerfile != "" {
		j.Dockerfile, err = dockerfile.Parse(req.Dockerfile, req.Args)
	}
	for _, upload := range append(slices.Collect(maps.Values(j.uploads)), req.Archive) {
		if err == nil && upload != "" {
			_, err = s.upload(ctx, caller.Team, upload)
		}
	}
	if err == nil && req.Sandbox != "" {
		_, err = s.Sandboxes.Get(ctx, caller, req.Sandbox)
	}
	largest := s.Builder.Fleet.MaxResources()
	if err := cmp.Or(err, checkSettings(req.TemplateSettings, largest), sandbox.ValidateEnv(req.Args), s.Ring.CheckKey(caller.Team),
		sandbox.Resources{Memory: j.Memory}.WithDefaults(builder.Shape.ClampTo(largest)).Validate(largest)); err != nil {
		return nil, err
	}
	if j.Isolation, err = s.Lifecycle.DefaultIsolationFor(ctx, caller); err != nil {
		return nil, err
	}
	j.box.Lineage = id
	j.box.Network.Ceilings = caller.Ceilings
	return j, s.Planner.Apply(ctx, caller, j.box, network.Change{Allow: req.Allow, Deny: req.Deny, Grant: req.Secrets})
}

func (j *job) details() audit.Details {
	details := network.AuditDetails(j.box.Network)
	details["image"], details["from_sandbox"], details["offline"] = audit.Truncate(j.req.Image), j.req.Sandbox, j.req.Offline
	if j.req.Dockerfile != "" {
		details["dockerfile"] = audit.Truncate(dockerfile.WithoutValues(j.req.Dockerfile))
		details["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(j.req.Dockerfile)))
	}
	return details
}

// withPresets has the package presets after the build's own rules. A ceiling narrows them as it does any rule.
func (j *job) withPresets() *sandbox.Sandbox {
	box := *j.box
	if !j.req.Offline {
		presets, _ := netpolicy.ParseAll("presets", netpolicy.Presets)
		box.Network.Rules = slices.Concat(box.Network.Rules, netpolicy.AllowEntries(presets))
	}
	return &box
}

func (j *job) network(ctx context.Context, offline bool) ([]byte, map[string]string, error) {
	box := j.withPresets()
	if offline {
		box.Network = sandbox.Network{}
	}
	if box.Network.HasPresets() {
		if _, err := j.service.provide(ctx, j.Team, image.Default); err != nil {
			return nil, nil, err
		}
	}
	return j.service.Planner.Configure(ctx, box)
}

// resolve takes a name for a template's before it takes it for an image's.
func (j *job) resolve(ctx context.Context, name string) (*image.Manifest, error) {
	status, err := j.service.Prepare(ctx, j.caller, name)
	if !errdefs.Is(err, errdefs.TemplateNotFound) {
		return &status.Manifest, err
	}
	return j.pull(ctx, name)
}

func (j *job) discardUploads(ctx context.Context) {
	for _, id := range append(slices.Collect(maps.Values(j.uploads)), j.req.Archive) {
		if !j.sharesUploads {
			j.service.discardUpload(ctx, j.Team, id)
		}
	}
}

// source finds what the build starts from.
func (j *job) source(ctx context.Context) (err error) {
	s := j.service
	for name, id := range j.uploads {
		if j.Contexts[name], err = s.Builder.Unpack(func(tree *unpack.Tree) error { return s.unpackUpload(ctx, tree, j.Team, id) }); err != nil {
			return err
		}
	}
	switch {
	case j.req.Image != "":
		j.Base, err = j.resolve(ctx, j.req.Image)
	case j.req.Archive != "":
		j.Base, err = s.load(ctx, j.Team, j.req.Archive, j.Log)
	case j.req.Sandbox != "":
		var box *sandbox.Sandbox
		target := sandboxes.Target{Caller: j.caller, Ref: j.req.Sandbox}
		box, j.Layer, err = s.Lifecycle.CurrentFiles(ctx, target, lifecycle.Pin{Owner: j.ID, For: builder.Timeout})
		if err != nil {
			return err
		}
		j.Base, err = sandboxes.TemplateOf(box)
	}
	return err
}

func (j *job) run(ctx context.Context) (name, digest string, err error) {
	s := j.service
	if err := j.source(ctx); err != nil {
		return j.req.Name, "", err
	}
	m, err := s.Builder.Build(ctx, &j.Job, s.Builder.Images)
	if err != nil {
		return j.req.Name, "", err
	}
	name, tags, err := image.ParseNameAndTags(cmp.Or(j.req.Name, m.Name), j.req.Tags)
	if err != nil {
		return j.req.Name, "", err
	}
	settle(m, name, j.req.TemplateSettings)
	if j.req.UseCmd && m.Start == "" {
		return name, "", errdefs.New(errdefs.Invalid, "the image has no ENTRYPOINT or CMD").WithHint("give a start command instead")
	}
	if err = j.try(ctx, m); err == nil {
		fmt.Fprintln(j.Log, "==> Storing the template")
		err = s.publish(ctx, j.Team, j.ID, m, tags)
	}
	return name + ":" + tags[0], m.Digest(), err
}

// try starts the template once, so that one which cannot start is never stored, and the first sandbox finds a checkpoint.
func (j *job) try(ctx context.Context, m *image.Manifest) error {
	fmt.Fprintln(j.Log, "==> Starting it once")
	fleet := j.service.Builder.Fleet
	spec := launcher.Spec{ID: ids.New(ids.Runner), Isolation: j.Isolation, Resources: m.Resources.ClampTo(fleet.MaxResources()), Image: m.Image}
	if err := cmp.Or(spec.Resources.Validate(fleet.MaxResources()), sandbox.ValidateEnv(m.Env), j.service.Builder.CheckPlace(ctx, m)); err != nil {
		return err
	}
	defer fleet.Discard(spec.ID)
	err := fleet.Start(ctx, spec, runner.NewStartRequest(m, spec.Resources))
	if failure, ok := errors.AsType[*sandbox.Failure](err); ok {
		return errdefs.New(errdefs.TemplateFailed, "the template does not start: %s", failure.Message).WithHint("check its start and ready commands, which run with no network")
	}
	return err
}
