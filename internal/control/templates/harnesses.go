package templates

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
)

// TEMPLATE+HARNESS names a template with a coding agent added. Each harness is installed only once, into the base
// template, and is copied from there into other templates. The result is built in if the original template is, and
// otherwise belongs to the team.

// pendingHarness describes a harness that has yet to be added to a team's template.
type pendingHarness struct {
	base    *image.Manifest
	harness *catalog.Harness
}

// manifestWithHarness returns the manifest of a template with a harness added. It has no image yet.
func manifestWithHarness(base image.Manifest, harness *catalog.Harness) image.Manifest {
	manifest := base
	manifest.Name = image.WithHarness(base.Name, harness.Name)
	manifest.Description = base.Name + " with " + harness.Title
	manifest.Harnesses = append(slices.Clone(base.Harnesses), harness.Name)
	manifest.Resources.Memory = max(base.Resources.Memory, catalog.Memory)
	manifest.Image = ""
	manifest.Registries = nil
	return manifest
}

// findWithHarness describes a template with a harness added, whether or not it has been built.
func (s *Service) findWithHarness(ctx context.Context, team string, base Status, harnessName string) (Status, error) {
	harness, err := s.builtIns.harnesses.Find(harnessName)
	if err != nil {
		return Status{}, err
	}
	if !harness.Installs() || slices.Contains(base.Manifest.Harnesses, harness.Name) {
		return base, nil
	}
	manifest := manifestWithHarness(base.Manifest, harness)
	if base.CreatedAt.IsZero() { // The base is built in.
		return s.builtIns.status(manifest.Name)
	}

	// The tag is a hash of both parts, so a new version of either part leads to a new build.
	tag := fmt.Sprintf("%.6x", sha256.Sum256([]byte(base.Manifest.Digest()+harness.Install())))
	versions, err := s.versionsOf(ctx, team, manifest.Name)
	if err != nil {
		return Status{}, err
	}
	if version := selectVersion(versions, image.Reference{Name: manifest.Name, Tag: tag}); version != nil {
		return statusOf(version)
	}
	return Status{
		Manifest:   manifest,
		State:      Missing,
		Tags:       []string{tag},
		pending:    &pendingHarness{base: &base.Manifest, harness: harness},
		decryptErr: base.decryptErr,
	}, nil
}

// addHarness builds a team's template with its pending harness. The build goes on even if ctx is canceled.
func (s *Service) addHarness(ctx context.Context, caller *apikey.Key, status Status) (Status, error) {
	isolation, err := s.Lifecycle.DefaultIsolationFor(ctx, caller)
	if err != nil {
		return Status{}, err
	}
	finished := s.harnessBuilds.DoChan(caller.Team+status.Tags[0], func() (any, error) {
		return s.buildWithHarness(audit.InheritCall(s.lifetime, ctx), caller.Team, isolation, status)
	})

	select {
	case result := <-finished:
		if result.Err != nil {
			return Status{}, errdefs.New(errdefs.TemplateFailed,
				"%s could not be added to the template: %v", status.pending.harness.Title, result.Err).
				WithHint("try again")
		}
		return result.Val.(Status), nil //nolint:errcheck // buildWithHarness returns a Status.
	case <-ctx.Done():
		return Status{}, ctx.Err()
	}
}

func (s *Service) buildWithHarness(
	ctx context.Context, team string, isolation sandbox.Isolation, status Status,
) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, builder.Timeout)
	defer cancel()
	job, err := s.copyHarnessJob(ctx, team, status.pending.base, status.pending.harness)
	if err != nil {
		return Status{}, err
	}
	job.Isolation = isolation

	release := s.retainImages()
	defer release()
	built, err := s.Builder.Build(ctx, job, s.Builder.Images)
	if err != nil {
		return Status{}, err
	}
	status.Manifest.Image = built.Image
	status.State = Ready
	return status, s.publish(ctx, team, job.ID, &status.Manifest, status.Tags)
}

// copyHarnessJob makes sure that a harness is installed in the base template, and returns the job that copies the
// harness from there into another template.
func (s *Service) copyHarnessJob(
	ctx context.Context, team string, into *image.Manifest, harness *catalog.Harness,
) (*builder.Job, error) {
	installed, err := s.prepareBuiltIn(ctx, team, image.WithHarness(image.Default, harness.Name))
	if err != nil {
		return nil, err
	}
	parsed, err := dockerfile.Parse(fmt.Sprintf("FROM template\nCOPY --from=harness %s %[1]s", harness.Dir()), nil)
	if err != nil {
		return nil, err
	}

	bases := map[string]*image.Manifest{"template": into, "harness": &installed.Manifest}
	return &builder.Job{
		ID:         ids.New(ids.Build),
		Team:       team,
		Dockerfile: parsed,
		Log:        io.Discard,
		Resolve:    func(_ context.Context, name string) (*image.Manifest, error) { return bases[name], nil },
		Network:    func(context.Context, bool) ([]byte, map[string]string, error) { return nil, nil, nil },
	}, nil
}

// versionsWithHarnesses returns the versions of a team's template, including those with a harness added.
func (s *Service) versionsWithHarnesses(ctx context.Context, team, name string) ([]*database.Template, error) {
	versions, err := s.DB.Templates(ctx, team, "")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(versions, func(version *database.Template) bool {
		return version.Name != name && !strings.HasPrefix(version.Name, name+"+")
	}), nil
}
