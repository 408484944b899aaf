package templates

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/devcontainer"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// mainContext is the name of the build context that COPY reads by default.
const mainContext = ""

// job is a team's build, from its request to its stored template.
type job struct {
	service     *Service
	id          string
	caller      *apikey.Key
	req         *paddock.BuildRequest
	keepUploads bool

	// The remaining fields are set by prepare.

	log *buildLog
	// contexts maps the name of each build context to the ID of its upload.
	contexts   map[string]string
	dockerfile *dockerfile.Dockerfile
	// devcontainer is nil unless the build is that of a dev container.
	devcontainer *devcontainer.Config
	isolation    sandbox.Isolation
	// box has the network rules and the secrets of the build's steps. It is never stored.
	box *sandbox.Sandbox
}

// prepare finds everything that can be wrong with the request itself, so that such a request leaves no failed build.
func (j *job) prepare(ctx context.Context) error {
	j.log = newBuildLog()
	j.contexts = map[string]string{}
	maps.Copy(j.contexts, j.req.Contexts)
	if j.req.Context != "" {
		j.contexts[mainContext] = j.req.Context
	}

	if err := j.validateSourceChoice(); err != nil {
		return err
	}
	// An archive that Paddock has exported brings its own name.
	if j.req.Name != "" || j.req.Archive == "" {
		if _, _, err := image.ParseNameAndTags(j.req.Name, j.req.Tags); err != nil {
			return err
		}
	}
	if err := j.checkSources(ctx); err != nil {
		return err
	}
	if err := j.validateOptions(); err != nil {
		return err
	}

	var err error
	j.isolation, err = j.service.Lifecycle.DefaultIsolationFor(ctx, j.caller)
	if err != nil {
		return err
	}
	j.box = &sandbox.Sandbox{ID: j.id, Team: j.caller.Team, Lineage: j.id}
	j.box.Network.Ceilings = j.caller.Ceilings
	rules := network.Change{Allow: j.req.Allow, Deny: j.req.Deny, Grant: j.req.Secrets}
	return j.service.Planner.Apply(ctx, j.caller, j.box, rules)
}

func (j *job) validateSourceChoice() error {
	req := j.req
	sources := 0
	for _, source := range []string{req.Dockerfile, req.Image, req.Archive, req.Sandbox} {
		if source != "" {
			sources++
		}
	}
	if sources != 1 {
		return errdefs.New(errdefs.Invalid, "a build needs exactly one source, and this request has %d", sources).
			WithHint("give a Dockerfile, an image, an image archive, or a sandbox")
	}
	if req.Dockerfile == "" && (req.Target != "" || len(req.Args) > 0 || len(j.contexts) > 0 || req.Devcontainer != "") {
		return errdefs.New(errdefs.Invalid, "a target, arguments, contexts and a dev container apply only to a Dockerfile").
			WithHint("remove them from the request")
	}
	return nil
}

// checkSources parses the Dockerfile, and checks that the uploads and the sandbox exist.
func (j *job) checkSources(ctx context.Context) error {
	if j.req.Dockerfile != "" {
		parsed, err := dockerfile.Parse(j.req.Dockerfile, j.req.Args)
		if err != nil {
			return err
		}
		j.dockerfile = parsed
	}
	if j.req.Devcontainer != "" {
		config, err := devcontainer.ParseConfig(j.req.Devcontainer)
		if err != nil {
			return err
		}
		j.devcontainer = config
	}
	for _, id := range j.uploadIDs() {
		if _, err := j.service.findUpload(ctx, j.caller.Team, id); err != nil {
			return err
		}
	}
	if j.req.Sandbox == "" {
		return nil
	}
	_, err := j.service.Sandboxes.Get(ctx, j.caller, j.req.Sandbox)
	return err
}

func (j *job) validateOptions() error {
	largest := j.service.Builder.Fleet.MaxResources()
	if err := validateSettings(j.req.TemplateSettings, largest); err != nil {
		return err
	}
	if err := sandbox.ValidateEnv(j.req.Args); err != nil {
		return err
	}
	if err := j.service.Ring.CheckKey(j.caller.Team); err != nil {
		return err
	}
	stepResources := sandbox.Resources{Memory: int64(j.req.BuildMemory)}
	return stepResources.WithDefaults(builder.StepResources.ClampTo(largest)).Validate(largest)
}

func (j *job) uploadIDs() []string {
	uploads := append(slices.Collect(maps.Values(j.contexts)), j.req.Archive)
	return slices.DeleteFunc(uploads, func(id string) bool { return id == "" })
}

func (j *job) discardUploads(ctx context.Context) {
	if j.keepUploads {
		return
	}
	for _, id := range j.uploadIDs() {
		if found, err := j.service.findUpload(ctx, j.caller.Team, id); err == nil {
			found.discard(ctx)
		}
	}
}

func (j *job) auditDetails() audit.Details {
	details := network.AuditDetails(j.box.Network)
	details["image"] = audit.Truncate(j.req.Image)
	details["from_sandbox"] = j.req.Sandbox
	details["offline"] = j.req.Offline
	if j.req.Dockerfile != "" {
		details["dockerfile"] = audit.Truncate(dockerfile.WithoutValues(j.req.Dockerfile))
		details["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(j.req.Dockerfile)))
	}
	return details
}

// run builds, tests and stores the template. It sets the record's template as soon as that is known, and the record's
// digest only after a success.
func (j *job) run(ctx context.Context, record *database.Build) error {
	s := j.service
	work, err := j.builderJob(ctx)
	if err != nil {
		return err
	}
	manifest, err := s.Builder.Build(ctx, work, s.Builder.Images)
	if err != nil {
		return err
	}

	name, tags, err := image.ParseNameAndTags(cmp.Or(j.req.Name, manifest.Name), j.req.Tags)
	if err != nil {
		return err
	}
	record.Template = name
	applySettings(manifest, name, j.req.TemplateSettings)
	if j.req.UseCmd && manifest.Start == "" {
		return errdefs.New(errdefs.Invalid, "the image has no ENTRYPOINT or CMD").WithHint("give a start command instead")
	}
	record.Template = name + ":" + tags[0]

	fmt.Fprintln(j.log, "==> Checking that the template starts")
	if err := j.testStart(ctx, manifest); err != nil {
		return err
	}
	fmt.Fprintln(j.log, "==> Storing the template")
	if err := s.publish(ctx, j.caller.Team, j.id, manifest, tags); err != nil {
		return err
	}
	record.Digest = manifest.Digest()
	return nil
}

// builderJob unpacks the contexts, fetches the source unless that is a Dockerfile, and returns the builder's job.
func (j *job) builderJob(ctx context.Context) (*builder.Job, error) {
	placeholders, err := j.placeholders(ctx)
	if err != nil {
		return nil, err
	}
	work := &builder.Job{
		ID:           j.id,
		Team:         j.caller.Team,
		Isolation:    j.isolation,
		Memory:       int64(j.req.BuildMemory),
		Dockerfile:   j.dockerfile,
		Target:       j.req.Target,
		Args:         j.req.Args,
		Contexts:     map[string]string{},
		NoCache:      j.req.NoCache,
		Resolve:      j.resolve,
		Network:      j.configureGateway,
		Placeholders: placeholders,
		Web:          &http.Client{Transport: policyTransport{job: j}},
		Log:          j.log,
	}
	for name, id := range j.contexts {
		digest, err := j.service.Builder.MakeImage(func(tree *unpack.Tree) error {
			return j.service.readUpload(ctx, j.caller.Team, id, tree.Add)
		})
		if err != nil {
			return nil, err
		}
		work.Contexts[name] = digest
	}

	switch {
	case j.devcontainer != nil:
		err = j.addDevcontainer(ctx, work)
	case j.req.Image != "":
		work.Base, err = j.resolve(ctx, j.req.Image)
	case j.req.Archive != "":
		work.Base, err = j.importArchive(ctx)
	case j.req.Sandbox != "":
		work.Base, work.Layer, err = j.captureSandbox(ctx)
	}
	return work, err
}

// testStart starts the template once. So a template that cannot start is never stored, and the template's first sandbox
// finds a checkpoint to start from.
func (j *job) testStart(ctx context.Context, manifest *image.Manifest) error {
	fleet := j.service.Builder.Fleet
	resources := manifest.Resources.ClampTo(fleet.MaxResources())
	if err := resources.Validate(fleet.MaxResources()); err != nil {
		return err
	}
	if err := sandbox.ValidateEnv(manifest.Env); err != nil {
		return err
	}
	if err := j.service.Builder.ValidateUserAndCwd(ctx, manifest); err != nil {
		return err
	}

	spec := launcher.Spec{ID: ids.New(ids.Runner), Isolation: j.isolation, Resources: resources, Image: manifest.Image}
	defer fleet.Discard(spec.ID)
	kind := warmpool.Kind{Isolation: j.isolation, Resources: resources, Team: j.caller.Team}
	err := fleet.Start(ctx, spec, kind.StartRequest(manifest))
	if failure, ok := errors.AsType[*sandbox.Failure](err); ok {
		return errdefs.New(errdefs.TemplateFailed, "the template does not start: %s", failure.Message).
			WithHint("check its start and ready commands, which run without a network")
	}
	return err
}
