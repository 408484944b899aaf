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
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
)

// TEMPLATE+HARNESS is a template with a harness added. A harness is installed once, in base, and copied from there into the others.
// The result is a built-in template if the first was, and else one of the team's own.

// equipped returns a manifest that has a harness, and no image yet.
func equipped(m image.Manifest, h *catalog.Harness) image.Manifest {
	m.Name, m.Description = image.WithHarness(m.Name, h.Name), m.Name+" with "+h.Title
	m.Harnesses, m.Resources.Memory, m.Image, m.Registries = append(slices.Clip(m.Harnesses), h.Name), max(m.Resources.Memory, catalog.Memory), "", nil
	return m
}

func (all *BuiltIns) equip(name string, h *catalog.Harness) {
	on := all.recipes[name]
	b := &builtIn{on: name, harness: h, status: Status{State: Missing, Manifest: equipped(on.status.Manifest, h)}}
	b.key, b.portable = keyOf(b.status.Manifest.Name, []byte(on.key+h.Install())), keyOf(b.status.Manifest.Name, []byte(on.portable+h.Install()))
	all.recipes[b.status.Manifest.Name] = b
}

// equipment describes a template with a harness added.
func (s *Service) equipment(ctx context.Context, team string, base Status, name string) (Status, error) {
	h, err := s.harnesses.Find(name)
	if err != nil || !h.Installs() || slices.Contains(base.Manifest.Harnesses, h.Name) {
		return base, err
	} else if base.CreatedAt.IsZero() {
		return s.status(image.WithHarness(base.Manifest.Name, h.Name))
	}
	status := Status{Manifest: equipped(base.Manifest, h), State: Missing, on: &base.Manifest, harness: h, locked: base.locked}
	status.Tags = []string{fmt.Sprintf("%.6x", sha256.Sum256([]byte(base.Manifest.Digest()+h.Install())))}
	t, _, err := s.own(ctx, team, image.Reference{Name: status.Manifest.Name, Tag: status.Tags[0]})
	if t != nil {
		return statusOf(t)
	}
	return status, err
}

// copying returns the job that copies a harness into a template.
func (s *Service) copying(ctx context.Context, team string, into *image.Manifest, h *catalog.Harness) (*builder.Job, error) {
	from, err := s.provide(ctx, team, image.WithHarness(image.Default, h.Name))
	if err != nil {
		return nil, err
	}
	dockerfile, err := dockerfile.Parse(fmt.Sprintf("FROM template\nCOPY --from=harness %s %[1]s", h.Dir()), nil)
	return &builder.Job{
		ID: ids.New(ids.Build), Team: team, Dockerfile: dockerfile, Log: io.Discard,
		Resolve: func(_ context.Context, name string) (*image.Manifest, error) {
			return map[string]*image.Manifest{"template": into, "harness": &from.Manifest}[name], nil
		},
		Network: func(context.Context, bool) ([]byte, map[string]string, error) { return nil, nil, nil },
	}, err
}

// equipOwn adds a harness to a team's template. The build goes on if its caller does not wait.
func (s *Service) equipOwn(ctx context.Context, caller *apikey.Key, status Status) (Status, error) {
	isolation, err := s.Lifecycle.DefaultIsolationFor(ctx, caller)
	if err != nil {
		return status, err
	}
	select {
	case result := <-s.equipping.DoChan(caller.Team+status.Tags[0], func() (any, error) {
		ctx, cancel := context.WithTimeout(audit.InheritCall(s.lifetime, ctx), builder.Timeout)
		defer cancel()
		job, err := s.copying(ctx, caller.Team, status.on, status.harness)
		if err != nil {
			return nil, err
		}
		defer s.use()()
		job.Isolation = isolation
		built, err := s.Builder.Build(ctx, job, s.Builder.Images)
		if err != nil {
			return nil, err
		}
		status.Manifest.Image, status.State = built.Image, Ready
		return status, s.publish(ctx, caller.Team, job.ID, &status.Manifest, status.Tags)
	}):
		if result.Err != nil {
			return status, errdefs.New(errdefs.TemplateFailed, "%s could not be added to the template: %v", status.harness.Title, result.Err).WithHint("try again")
		}
		return result.Val.(Status), nil //nolint:errcheck // see above
	case <-ctx.Done():
		return status, ctx.Err()
	}
}

// withEquipped returns the versions of a team's template, and the copies of them that have a harness.
func (s *Service) withEquipped(ctx context.Context, team, name string) ([]*database.Template, error) {
	all, err := s.Store.Templates(ctx, team, "")
	return slices.DeleteFunc(all, func(t *database.Template) bool { return !strings.HasPrefix(t.Name+"+", name+"+") }), err
}

// listed leaves out the many templates with a harness that nobody has asked for.
func listed(status Status) bool {
	return status.State != Missing || !strings.Contains(status.Manifest.Name, "+")
}
