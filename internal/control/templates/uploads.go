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
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

const uploadLasts = builder.Timeout + time.Hour

func (s *Service) uploadDir() string { return filepath.Join(s.Builder.Images.Dir, "uploads") }

// Upload keeps an archive for one build, which removes it. length is -1 if it is not known.
func (s *Service) Upload(ctx context.Context, caller *apikey.Key, body io.Reader, length int64) (string, error) {
	id := idempotency.ID(ctx, ids.Upload)
	return id, s.UploadAs(ctx, caller, id, body, length)
}

// RenewUpload reports whether the team has an upload, and keeps that for as long as a new one.
func (s *Service) RenewUpload(ctx context.Context, caller *apikey.Key, id string) (bool, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return false, err
	}
	u, _ := s.upload(ctx, caller.Team, id)
	if u.stored != nil {
		return s.Store.Commit(ctx, holdUpload(caller.Team, id, u.stored.ID)) == nil, nil
	}
	return os.Chtimes(u.path, time.Time{}, time.Now()) == nil, nil
}

// UploadAs is Upload under an ID that the caller has chosen, in place of any that has it.
func (s *Service) UploadAs(ctx context.Context, caller *apikey.Key, id string, body io.Reader, length int64) error {
	limit := s.Builder.MaxSize
	tooLarge := errdefs.New(errdefs.TooLarge, "the upload is over the limit of %s", sandbox.FormatBytes(limit)).WithHint("leave large files out with .dockerignore")
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	} else if length > limit {
		return tooLarge
	} else if err := s.Builder.Fleet.Admit(ctx, builder.Shape); err != nil {
		return err
	}
	snap := &sandbox.Snapshot{ID: ids.New(ids.Snapshot), Team: caller.Team, Lineage: ids.New(ids.Build), Reason: sandbox.ForStep}
	path := filepath.Join(s.uploadDir(), caller.Team+id)
	if s.Replicas.Clustered() {
		path = filepath.Join(s.uploadDir(), snap.ID)
		defer os.Remove(path)
	}
	err := image.WriteAtomically(s.uploadDir(), func(f *os.File) (string, error) {
		n, err := io.Copy(s.Builder.Snapshots.Chunks.Reserve.Writer(ctx, f), io.LimitReader(body, limit+1))
		switch {
		case n > limit:
			err = tooLarge
		case errdefs.IsOutOfSpace(err) || errdefs.Is(err, errdefs.StorageFull):
			err = chunk.WrapStorageError(ctx, err)
		case err != nil:
			err = errdefs.New(errdefs.Invalid, "the upload did not arrive whole: %v", err).WithHint("send it again")
		}
		return path, err
	})
	if err != nil || !s.Replicas.Clustered() {
		return err
	}
	return s.Builder.Snapshots.StoreTree(ctx, snap, holdUpload(caller.Team, id, snap.ID), fileTree(path))
}

// In a cluster another replica may need an upload, so it is moved to the storage, where a hold keeps it.

func uploadHolder(team, id string) string { return "upload " + team + id }

func holdUpload(team, id, snapshot string) database.ChangeSet {
	holder := uploadHolder(team, id)
	return database.ChangeSet{Unpin: []string{holder}, Pins: []database.Pin{{Owner: holder, Snapshot: snapshot, Until: time.Now().Add(uploadLasts)}}}
}

// upload is where one is: at a path, or else in a snapshot.
type upload struct {
	path   string
	stored *sandbox.Snapshot
}

func (s *Service) upload(ctx context.Context, team, id string) (u upload, err error) {
	switch {
	case !ids.Valid(id):
		err = fs.ErrNotExist
	case s.Replicas.Clustered():
		u.stored, err = s.Store.PinnedSnapshot(ctx, uploadHolder(team, id))
	default:
		u.path = filepath.Join(s.uploadDir(), team+id)
		_, err = os.Stat(u.path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, database.ErrNotFound) {
		return u, errdefs.New(errdefs.NotFound, "there is no upload %.80q", id).WithHint("upload it again: each serves one build")
	}
	return u, err
}

func (s *Service) readUpload(ctx context.Context, team, id string, read func(io.Reader) error) error {
	u, err := s.upload(ctx, team, id)
	if err != nil {
		return err
	} else if u.stored != nil {
		return relay.Pipe(func(w io.Writer) error { return s.copyFile(ctx, w, u.stored) }, read)
	}
	f, err := os.Open(u.path)
	if err != nil {
		return err
	}
	defer f.Close()
	return read(f)
}

func (s *Service) unpackUpload(ctx context.Context, tree *unpack.Tree, team, id string) error {
	return s.readUpload(ctx, team, id, func(r io.Reader) error { return tree.Add(r, false) })
}

// discardUpload leaves what it cannot remove to run out.
func (s *Service) discardUpload(ctx context.Context, team, id string) {
	if u, err := s.upload(ctx, team, id); u.stored != nil {
		_ = s.Store.Commit(ctx, database.ChangeSet{Unpin: []string{uploadHolder(team, id)}})
		s.Builder.Snapshots.Prune(ctx, u.stored.Lineage)
	} else if err == nil {
		_ = os.Remove(u.path)
	}
}

// sweepUploads removes those that no build has come for.
func (s *Service) sweepUploads() {
	files, _ := os.ReadDir(s.uploadDir())
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > uploadLasts {
			_ = os.Remove(filepath.Join(s.uploadDir(), file.Name()))
		}
	}
}
