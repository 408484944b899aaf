package templates

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Describe returns a template's manifest without building the template. It checks no caller's rights.
func (s *Service) Describe(ctx context.Context, team, ref string) (*image.Manifest, error) {
	status, err := s.find(ctx, team, ref)
	return &status.Manifest, err
}

// Get describes a template without building it.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (Status, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return Status{}, err
	}
	return s.find(ctx, caller.Team, ref)
}

// List describes the built-in templates, and then every version of the team's templates.
func (s *Service) List(ctx context.Context, caller *apikey.Key) ([]Status, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	versions, err := s.DB.Templates(ctx, caller.Team, "")
	if err != nil {
		return nil, err
	}
	statuses, err := s.builtIns.list()
	if err != nil {
		return nil, err
	}

	for _, version := range versions {
		status, err := statusOf(version)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// Prepare returns a template that is Ready. If the template has to be built first, Prepare waits for that build.
func (s *Service) Prepare(ctx context.Context, caller *apikey.Key, ref string) (Status, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return Status{}, err
	}
	status, err := s.find(ctx, caller.Team, ref)
	if err != nil {
		return Status{}, err
	}

	switch {
	case status.decryptErr != nil:
		return Status{}, status.decryptErr
	case status.State == Ready:
		return status, nil
	case status.pending != nil:
		return s.addHarness(ctx, caller, status)
	default:
		return s.prepareBuiltIn(ctx, caller.Team, status.Manifest.Name)
	}
}

// Provide is like Prepare for a new sandbox. If the sandbox uses network presets, Provide also builds the base
// template, whose manifest has the URLs that those presets stand for.
func (s *Service) Provide(ctx context.Context, caller *apikey.Key, ref string, presets bool) (*image.Manifest, error) {
	status, err := s.Prepare(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	if presets {
		if _, err := s.prepareBuiltIn(ctx, caller.Team, image.Default); err != nil {
			return nil, err
		}
	}
	return &status.Manifest, nil
}

// find resolves a reference, which may end in +HARNESS. A template's own name takes precedence over an alias.
func (s *Service) find(ctx context.Context, team, ref string) (Status, error) {
	// If a tag or a digest follows the harness, the reference names a version that already has that harness.
	if i := strings.LastIndexByte(ref, '+'); i >= 0 && !strings.ContainsAny(ref[i:], ":@") {
		base, err := s.find(ctx, team, ref[:i])
		if err != nil {
			return Status{}, err
		}
		return s.findWithHarness(ctx, team, base, ref[i+1:])
	}

	status, err := s.findByName(ctx, team, ref)
	alias := s.aliasOf(ref)
	if alias == "" || !errdefs.Is(err, errdefs.TemplateNotFound) {
		return status, err
	}
	status, err = s.findByName(ctx, team, alias)
	if errdefs.Is(err, errdefs.TemplateNotFound) {
		// The code must differ, or a build would go on to pull the very image that the alias replaces.
		return Status{}, errdefs.New(errdefs.Invalid,
			"the operator made %.80q an alias of the template %q, which the team does not have", ref, alias).
			WithHint("build that template first")
	}
	return status, err
}

// aliasOf treats NAME and NAME:latest as the same name.
func (s *Service) aliasOf(ref string) string {
	const latest = ":" + image.Latest
	return cmp.Or(s.Aliases[ref], s.Aliases[strings.TrimSuffix(ref, latest)], s.Aliases[ref+latest])
}

// findByName prefers a team's template to a built-in template of the same name.
func (s *Service) findByName(ctx context.Context, team, text string) (Status, error) {
	ref := image.ParseReference(text)
	versions, err := s.versionsOf(ctx, team, ref.Name)
	if err != nil {
		return Status{}, err
	}
	if version := selectVersion(versions, ref); version != nil {
		return statusOf(version)
	}

	if s.builtIns.has(ref.Name) && cmp.Or(ref.Tag, image.Latest) == image.Latest {
		status, err := s.builtIns.status(ref.Name)
		if ref.Digest == "" || strings.HasPrefix(status.Manifest.Digest(), ref.Digest) {
			return status, err
		}
	}
	return Status{}, s.errNotFound(text, versions)
}

// errNotFound suggests the tags of the named template, or the built-in templates if the team has no such template.
func (s *Service) errNotFound(ref string, versions []*database.Template) error {
	var choices []string
	for _, version := range versions {
		for _, tag := range version.Tags {
			choices = append(choices, version.Name+":"+tag)
		}
	}
	if len(versions) == 0 {
		choices = s.builtIns.namesWithoutHarness()
	}
	return errdefs.New(errdefs.TemplateNotFound, "there is no template %.80q", ref).
		WithHint("choose from: %s; list all templates with `paddock template ls`, or build one with "+
			"`paddock template build`", strings.Join(choices, ", "))
}

// versionsOf returns the versions of one of a team's templates.
func (s *Service) versionsOf(ctx context.Context, team, name string) ([]*database.Template, error) {
	if name == "" {
		return nil, nil // To the database, an empty name means every template.
	}
	return s.DB.Templates(ctx, team, name)
}

// selectVersion returns the version that has a reference's digest or tag, or nil.
func selectVersion(versions []*database.Template, ref image.Reference) *database.Template {
	for _, version := range versions {
		if ref.Digest != "" && strings.HasPrefix(version.Digest, ref.Digest) {
			return version
		}
		if ref.Digest == "" && slices.Contains(version.Tags, cmp.Or(ref.Tag, image.Latest)) {
			return version
		}
	}
	return nil
}

func statusOf(version *database.Template) (Status, error) {
	status := Status{State: Ready, Tags: version.Tags, CreatedAt: version.CreatedAt, decryptErr: version.DecryptErr}
	if err := json.Unmarshal(version.Manifest, &status.Manifest); err != nil {
		return Status{}, fmt.Errorf("decode the manifest of template %s: %w", version.Name, err)
	}
	if version.DecryptErr != nil {
		status.Manifest.KnownDigest = version.Digest
	}
	return status, nil
}
