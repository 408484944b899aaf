package templates

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// uploadLifetime is how long an upload is kept. It allows for a build that starts late and takes its whole timeout.
const uploadLifetime = builder.Timeout + time.Hour

// An upload is a build context or an image archive that a client has sent ahead of its build.
type upload interface {
	// read calls consume with the upload's content.
	read(ctx context.Context, consume func(io.Reader) error) error
	// renew restarts the upload's lifetime.
	renew(ctx context.Context) error
	// discard removes the upload. If it fails, the upload expires later.
	discard(ctx context.Context)
}

func (s *Service) uploadDir() string { return filepath.Join(s.Builder.Images.Dir, "uploads") }

// Upload keeps an archive for one build, which then removes it. It returns the upload's ID. length is -1 if unknown.
func (s *Service) Upload(ctx context.Context, caller *apikey.Key, body io.Reader, length int64) (string, error) {
	id := idempotency.ID(ctx, ids.Upload)
	return id, s.UploadAs(ctx, caller, id, body, length)
}

// UploadAs is like Upload with an ID that the caller has chosen. It replaces any upload with that ID.
func (s *Service) UploadAs(ctx context.Context, caller *apikey.Key, id string, body io.Reader, length int64) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	if length > s.Builder.MaxSize {
		return s.errUploadTooLarge()
	}
	// A host that has no room for the build says so before the client has sent the whole archive.
	if err := s.Builder.Fleet.Admit(ctx, builder.StepResources); err != nil {
		return err
	}
	return s.topology.saveUpload(ctx, caller.Team, id, body)
}

// RenewUpload reports whether the team has an upload, and if so restarts that upload's lifetime.
func (s *Service) RenewUpload(ctx context.Context, caller *apikey.Key, id string) (bool, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return false, err
	}
	// After any failure, the client can simply upload the archive again.
	found, err := s.findUpload(ctx, caller.Team, id)
	renewed := err == nil && found.renew(ctx) == nil
	return renewed, nil
}

// receiveUpload writes a request's body to a file in the upload directory.
func (s *Service) receiveUpload(ctx context.Context, path string, body io.Reader) error {
	return image.WriteAtomically(s.uploadDir(), func(f *os.File) (string, error) {
		limit := s.Builder.MaxSize
		size, err := io.Copy(s.Builder.Snapshots.Chunks.Reserve.Writer(ctx, f), io.LimitReader(body, limit+1))
		if size > limit {
			return "", s.errUploadTooLarge()
		}
		if errdefs.IsOutOfSpace(err) || errdefs.Is(err, errdefs.StorageFull) {
			return "", chunk.WrapStorageError(ctx, err)
		}
		if err != nil {
			return "", errdefs.New(errdefs.Invalid, "the upload is incomplete: %v", err).WithHint("send it again")
		}
		return path, nil
	})
}

func (s *Service) errUploadTooLarge() error {
	return errdefs.New(errdefs.TooLarge, "the upload is over the limit of %s", sandbox.FormatBytes(s.Builder.MaxSize)).
		WithHint("exclude large files with .dockerignore")
}

func (s *Service) findUpload(ctx context.Context, team, id string) (upload, error) {
	notFound := errdefs.New(errdefs.NotFound, "there is no upload %.80q", id).
		WithHint("upload the archive again; each upload serves only one build")
	// The ID becomes part of a path.
	if !ids.Valid(id) {
		return nil, notFound
	}
	found, err := s.topology.findUpload(ctx, team, id)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, database.ErrNotFound) {
		return nil, notFound
	}
	return found, err
}

func (s *Service) readUpload(ctx context.Context, team, id string, consume func(io.Reader) error) error {
	found, err := s.findUpload(ctx, team, id)
	if err != nil {
		return err
	}
	return found.read(ctx, consume)
}

// pruneUploads removes the expired files in the upload directory.
func (s *Service) pruneUploads() {
	files, _ := os.ReadDir(s.uploadDir())
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > uploadLifetime {
			_ = os.Remove(filepath.Join(s.uploadDir(), file.Name()))
		}
	}
}
