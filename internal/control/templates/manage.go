package templates

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// Tag points a tag at a version of a team's template. If another version had that tag, it loses the tag.
func (s *Service) Tag(ctx context.Context, caller *apikey.Key, text, tag string) (Status, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return Status{}, err
	}
	ref := image.ParseReference(text)
	versions, err := s.versionsOf(ctx, caller.Team, ref.Name)
	if err != nil {
		return Status{}, err
	}
	version := selectVersion(versions, ref)
	if version == nil {
		return Status{}, s.errNotTheTeams(ctx, caller.Team, text)
	}
	if version.DecryptErr != nil {
		return Status{}, version.DecryptErr
	}
	if err := image.ValidateTag(tag); err != nil {
		return Status{}, err
	}

	status, err := statusOf(version)
	if err != nil {
		return Status{}, err
	}
	if err := s.saveVersion(ctx, caller.Team, &status.Manifest, []string{tag}); err != nil {
		return Status{}, err
	}
	return s.find(ctx, caller.Team, version.Name+":"+tag)
}

// Delete removes what a reference names. Sandboxes and snapshots that were made from a deleted version keep working.
//
//   - NAME removes every version of the template, including those with a harness added.
//   - NAME@DIGEST removes one version.
//   - NAME:TAG removes the tag, and also the version if it has no other tag.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, text string) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	if idempotency.AlreadyDone(ctx) {
		return nil
	}
	event := idempotency.CommitWith(ctx, audit.New(ctx, caller.Team, audit.TemplateDelete, text, nil))
	ref := image.ParseReference(text)
	versions, err := s.versionsOf(ctx, caller.Team, ref.Name)
	if err != nil {
		return err
	}

	if ref.Tag == "" && ref.Digest == "" && len(versions) > 0 {
		versions, err = s.versionsWithHarnesses(ctx, caller.Team, ref.Name)
		if err != nil {
			return err
		}
		return s.deleteVersions(ctx, versions, event)
	}

	version := selectVersion(versions, ref)
	if version == nil {
		return s.errNotTheTeams(ctx, caller.Team, text)
	}
	if ref.Digest == "" && len(version.Tags) > 1 {
		return s.DB.DeleteTag(ctx, version, ref.Tag, event)
	}
	return s.deleteVersions(ctx, []*database.Template{version}, event)
}

func (s *Service) deleteVersions(ctx context.Context, versions []*database.Template, event *audit.Event) error {
	err := s.DB.DeleteTemplates(ctx, versions, event)
	if errors.Is(err, database.ErrLegalHold) {
		return snapshots.LegalHoldError("the template")
	}
	if err != nil {
		return err
	}

	for _, version := range versions {
		if status, err := statusOf(version); err == nil {
			s.releaseImage(ctx, version.Team, status.Manifest.Image)
		}
	}
	s.pruneImages()
	return nil
}

// errNotTheTeams explains why a reference matches none of the team's templates: it is unknown, or it is built in.
func (s *Service) errNotTheTeams(ctx context.Context, team, ref string) error {
	if _, err := s.findByName(ctx, team, ref); err != nil {
		return err
	}
	return errdefs.New(errdefs.Conflict, "the template %.80q is built in, so it cannot be changed", ref).
		WithHint("make a copy with `paddock template build NAME --image %.80s`", ref)
}

// Export writes a template to w as the archive of a container image. It first builds a template that is not Ready.
func (s *Service) Export(ctx context.Context, caller *apikey.Key, ref string, w io.Writer) error {
	manifest, err := s.manifestToExport(ctx, caller, ref)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.uploadDir(), 0o700); err != nil {
		return err
	}
	event := audit.New(ctx, caller.Team, audit.TemplateExport, ref, audit.Details{"digest": manifest.Digest()})
	if err := s.Builder.Log.Record(ctx, event); err != nil {
		return err
	}

	scratch, err := os.CreateTemp(s.uploadDir(), "export-")
	if err != nil {
		return err
	}
	defer scratch.Close()
	_ = os.Remove(scratch.Name()) // If this fails, pruneUploads removes the file.

	return s.Builder.Snapshots.Host.ReadImage(manifest.Image, func(rootFS fs.FS) error {
		var noChanges *snapshot.Stored
		files, err := noChanges.View(ctx, rootFS)
		if err != nil {
			return err
		}
		return oci.Export(w, manifest, scratch, func(w io.Writer) error { return files.Archive(ctx, w, files.Root(), true) })
	})
}

// manifestToExport needs only the read scope for a template that is Ready.
func (s *Service) manifestToExport(ctx context.Context, caller *apikey.Key, ref string) (*image.Manifest, error) {
	status, err := s.Get(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	if status.State != Ready {
		status, err = s.Prepare(ctx, caller, ref)
		if err != nil {
			return nil, err
		}
	}
	if status.decryptErr != nil {
		return nil, status.decryptErr
	}
	return &status.Manifest, s.Ring.CheckKey(caller.Team)
}
