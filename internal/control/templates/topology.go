package templates

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

// topology has what differs between a single server and a cluster of replicas.
type topology interface {
	saveUpload(ctx context.Context, team, id string, body io.Reader) error
	// findUpload fails with fs.ErrNotExist or database.ErrNotFound if there is no such upload.
	findUpload(ctx context.Context, team, id string) (upload, error)
	// otherHostsHaveImages reports whether a team's image may be in use elsewhere without a copy in this server's home.
	otherHostsHaveImages() bool
}

// singleHost keeps uploads as files in the server's home.
type singleHost struct{ s *Service }

func (h singleHost) uploadPath(team, id string) string {
	return filepath.Join(h.s.uploadDir(), team+id)
}

func (h singleHost) saveUpload(ctx context.Context, team, id string, body io.Reader) error {
	return h.s.receiveUpload(ctx, h.uploadPath(team, id), body)
}

func (h singleHost) findUpload(_ context.Context, team, id string) (upload, error) {
	path := h.uploadPath(team, id)
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	return fileUpload{path}, nil
}

func (singleHost) otherHostsHaveImages() bool { return false }

// fileUpload expires by its modification time.
type fileUpload struct{ path string }

func (u fileUpload) read(_ context.Context, consume func(io.Reader) error) error {
	f, err := os.Open(u.path)
	if err != nil {
		return err
	}
	defer f.Close()
	return consume(f)
}

func (u fileUpload) renew(context.Context) error { return os.Chtimes(u.path, time.Time{}, time.Now()) }

func (u fileUpload) discard(context.Context) { _ = os.Remove(u.path) }

// clustered keeps uploads in the store, because another replica may run the build.
type clustered struct{ s *Service }

func (c clustered) saveUpload(ctx context.Context, team, id string, body io.Reader) error {
	snap := &sandbox.Snapshot{ID: ids.New(ids.Snapshot), Team: team, Lineage: ids.New(ids.Build), Reason: sandbox.ForStep}
	path := filepath.Join(c.s.uploadDir(), snap.ID)
	defer os.Remove(path)
	if err := c.s.receiveUpload(ctx, path, body); err != nil {
		return err
	}
	stored := storedUpload{s: c.s, pinOwner: uploadPinOwner(team, id), snap: snap}
	return c.s.storeFile(ctx, snap, path, stored.pin())
}

func (c clustered) findUpload(ctx context.Context, team, id string) (upload, error) {
	owner := uploadPinOwner(team, id)
	snap, err := c.s.DB.PinnedSnapshot(ctx, owner)
	if err != nil {
		return nil, err
	}
	return storedUpload{s: c.s, pinOwner: owner, snap: snap}, nil
}

func (clustered) otherHostsHaveImages() bool { return true }

func uploadPinOwner(team, id string) string { return "upload " + team + id }

// storedUpload is found by its pin, and expires with that pin.
type storedUpload struct {
	s        *Service
	pinOwner string
	snap     *sandbox.Snapshot
}

// pin returns the write that pins the upload for a whole lifetime, in place of any earlier pin with its ID.
func (u storedUpload) pin() database.ChangeSet {
	return database.ChangeSet{
		Unpin: []string{u.pinOwner},
		Pins:  []database.Pin{{Owner: u.pinOwner, Snapshot: u.snap.ID, Until: time.Now().Add(uploadLifetime)}},
	}
}

func (u storedUpload) read(ctx context.Context, consume func(io.Reader) error) error {
	return relay.Pipe(func(w io.Writer) error { return u.s.readStoredFile(ctx, w, u.snap) }, consume)
}

func (u storedUpload) renew(ctx context.Context) error { return u.s.DB.Commit(ctx, u.pin()) }

func (u storedUpload) discard(ctx context.Context) {
	_ = u.s.DB.Commit(ctx, database.ChangeSet{Unpin: []string{u.pinOwner}})
	u.s.Builder.Snapshots.Prune(ctx, u.snap.Lineage)
}
