package e2b

import (
	"cmp"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

type (
	snapshotRequest struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	snapshot struct {
		ID    string   `json:"snapshotID"`
		Names []string `json:"names"`
	}
)

func (s *server) snapshotRoutes() {
	route(s, "POST /sandboxes/{sandbox}/snapshots", http.StatusCreated, s.takeSnapshot)
	route(s, "GET /snapshots?sandboxID&name&limit&nextToken", http.StatusOK, func(c *call, _ *none) (any, error) {
		filter := database.SnapshotFilter{Sandbox: c.query("sandboxID"), Reason: sandbox.Requested}
		name := nameOf(c.query("name"))
		snaps, err := listing[*sandbox.Snapshot]{
			fetch: func(page database.Page) ([]*sandbox.Snapshot, error) {
				return s.Snapshots.List(c.Context(), c.key, filter, page)
			},
			place: func(snap *sandbox.Snapshot) (time.Time, string) { return snap.CreatedAt, snap.ID },
			keep:  func(snap *sandbox.Snapshot) bool { return name == "" || name == snap.Name || name == snap.ID },
		}.page(c)
		if errdefs.Is(err, errdefs.SandboxNotFound) {
			err = nil
		}
		return each(snaps, snapshotOf), err
	})
}

func (s *server) takeSnapshot(c *call, in *snapshotRequest) (any, error) {
	name, tag := split(in.Name)
	if tag != defaultTag {
		return nil, unsupported("a tag on a snapshot", "make it a part of the name")
	} else if _, err := s.reference(c.Context(), c.key, name); name != "" && err == nil {
		return nil, errdefs.New(errdefs.Conflict, "a template is named %.80q, and would hide the snapshot", name).WithHint("choose another name")
	}
	snap, err := s.Lifecycle.Snapshot(c.Context(), c.target(), lifecycle.SnapshotRequest{Name: name, FilesOnly: isFalse(in.Memory), Replace: true})
	if err != nil {
		return nil, err
	}
	return snapshotOf(snap), nil
}

// snapshotOf goes by the name, so that the ID also means a later snapshot that takes it.
func snapshotOf(snap *sandbox.Snapshot) snapshot {
	out := snapshot{ID: cmp.Or(snap.Name, snap.ID) + ":" + defaultTag, Names: []string{}}
	if snap.Name != "" {
		out.Names = []string{out.ID}
	}
	return out
}
