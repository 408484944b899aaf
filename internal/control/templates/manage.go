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
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// notOwn is why a reference names none of the team's templates.
func (s *Service) notOwn(ctx context.Context, team, ref string) error {
	if _, err := s.named(ctx, team, ref); err != nil {
		return err
	}
	return errdefs.New(errdefs.Conflict, "the template %.80q is built in", ref).WithHint("make one of your own with `paddock template build NAME --image %.80s`", ref)
}

// Tag moves a tag to a version.
func (s *Service) Tag(ctx context.Context, caller *apikey.Key, ref, tag string) (Status, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return Status{}, err
	}
	t, _, err := s.own(ctx, caller.Team, image.ParseReference(ref))
	if err != nil {
		return Status{}, err
	} else if t == nil {
		return Status{}, s.notOwn(ctx, caller.Team, ref)
	}
	if t.DecryptErr != nil {
		return Status{}, t.DecryptErr
	}
	status, err := statusOf(t)
	if err = errors.Join(err, image.ValidateTag(tag)); err == nil {
		err = s.record(ctx, caller.Team, &status.Manifest, []string{tag})
	}
	if err != nil {
		return Status{}, err
	}
	return s.find(ctx, caller.Team, t.Name+":"+tag)
}

// Delete removes every version of a name, with or without a harness, one by its digest, or a tag, with its version if that has no other.
// Sandboxes and snapshots that were made from them go on working.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, text string) error {
	if err := caller.Require(apikey.Manage); err != nil || idempotency.AlreadyDone(ctx) {
		return err
	}
	ref := image.ParseReference(text)
	e := idempotency.CommitWith(ctx, audit.New(ctx, caller.Team, audit.TemplateDelete, text, nil))
	t, versions, err := s.own(ctx, caller.Team, ref)
	switch whole := ref == (image.Reference{Name: ref.Name}); {
	case err != nil:
		return err
	case whole && len(versions) > 0:
		if versions, err = s.withEquipped(ctx, caller.Team, ref.Name); err != nil {
			return err
		}
	case t == nil:
		return s.notOwn(ctx, caller.Team, text)
	case ref.Digest == "" && len(t.Tags) > 1:
		return s.Store.DeleteTag(ctx, t, ref.Tag, e)
	default:
		versions = []*database.Template{t}
	}
	if err := s.Store.DeleteTemplates(ctx, versions, e); errors.Is(err, database.ErrLegalHold) {
		return snapshots.LegalHoldError("the template")
	} else if err != nil {
		return err
	}
	for _, t := range versions {
		status, _ := statusOf(t)
		if image, err := s.Store.Snapshot(ctx, t.Team, sandbox.ImageSnapshotID(t.Team, status.Manifest.Image)); err == nil {
			s.Builder.Snapshots.Prune(ctx, image.Lineage)
		}
		if copies, err := s.Store.ImageSnapshots(ctx, status.Manifest.Image); err == nil && len(copies) == 0 && s.shelf != nil && !s.shelf.Has(s.cache.ImagePath(status.Manifest.Image)) {
			s.Pools.Drop(status.Manifest.Image) // no replica need have a copy to miss
			s.ForgetImage(status.Manifest.Image)
		}
	}
	s.tidy()
	return nil
}

// Export writes a template as the archive of a container image.
func (s *Service) Export(ctx context.Context, caller *apikey.Key, ref string, w io.Writer) error {
	status, err := s.Get(ctx, caller, ref)
	if err == nil && status.State != Ready {
		status, err = s.Prepare(ctx, caller, ref)
	}
	if err == nil {
		err = errors.Join(status.locked, s.Ring.CheckKey(caller.Team), os.MkdirAll(s.uploadDir(), 0o700))
	}
	if err == nil {
		err = s.Builder.Log.Record(ctx, audit.New(ctx, caller.Team, audit.TemplateExport, ref, audit.Details{"digest": status.Manifest.Digest()}))
	}
	if err != nil {
		return err
	}
	scratch, err := os.CreateTemp(s.uploadDir(), "export-")
	if err != nil {
		return err
	}
	defer scratch.Close()
	_ = os.Remove(scratch.Name())
	return s.Builder.Snapshots.Host.ReadImage(status.Manifest.Image, func(image fs.FS) error {
		v, err := (*snapshot.Stored)(nil).View(ctx, image)
		if err != nil {
			return err
		}
		return oci.Export(w, &status.Manifest, scratch, func(w io.Writer) error { return v.Archive(ctx, w, v.Root(), true) })
	})
}
