package e2b

import (
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

type snapshotRequest struct {
	Name   string `json:"name"`
	Memory *bool  `json:"memory"`
}

type snapshotInfo struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`
}

// addSnapshotRoutes adds no route for deletion, because clients delete a snapshot as a template.
func (s *server) addSnapshotRoutes() {
	addRoute(s, "POST /sandboxes/{sandbox}/snapshots", http.StatusCreated, s.takeSnapshot)
	addRoute(s, "GET /snapshots?sandboxID&name&limit&nextToken", http.StatusOK, s.listSnapshots)
}

func (s *server) takeSnapshot(c *call, in *snapshotRequest) (any, error) {
	name, tag := parseName(in.Name)
	if tag != defaultTag {
		return nil, errUnsupported("a tag on a snapshot", "make the tag part of the snapshot's name")
	}
	if name != "" {
		if _, err := s.resolveTemplate(c.Context(), c.caller, name); err == nil {
			return nil, errdefs.New(errdefs.Conflict, "a template is already named %.80q, and would hide the snapshot", name).
				WithHint("choose another name")
		}
	}

	req := lifecycle.SnapshotRequest{Name: name, FilesOnly: isFalse(in.Memory), Replace: true}
	snap, err := s.Lifecycle.Snapshot(c.Context(), c.target(), req)
	if err != nil {
		return nil, err
	}
	return newSnapshotInfo(snap), nil
}

func (s *server) listSnapshots(c *call, _ *empty) (any, error) {
	filter := database.SnapshotFilter{Sandbox: c.query("sandboxID"), Reason: sandbox.Requested}
	name := bareName(c.query("name"))
	list := listing[*sandbox.Snapshot]{
		fetch: func(page database.Page) ([]*sandbox.Snapshot, error) {
			return s.Snapshots.List(c.Context(), c.caller, filter, page)
		},
		sortKey: func(snap *sandbox.Snapshot) (time.Time, string) { return snap.CreatedAt, snap.ID },
		filter:  func(snap *sandbox.Snapshot) bool { return name == "" || name == snap.Name || name == snap.ID },
	}

	// The sandbox is only a filter, so an unknown sandbox gives an empty list.
	page, err := list.page(c)
	if err != nil && !errdefs.Is(err, errdefs.SandboxNotFound) {
		return nil, err
	}
	return mapSlice(page, newSnapshotInfo), nil
}

// newSnapshotInfo identifies a named snapshot by its name, so that the ID also refers to a snapshot that replaces it.
func newSnapshotInfo(snap *sandbox.Snapshot) snapshotInfo {
	if snap.Name == "" {
		return snapshotInfo{ID: snap.ID + ":" + defaultTag, Names: []string{}}
	}
	id := snap.Name + ":" + defaultTag
	return snapshotInfo{ID: id, Names: []string{id}}
}
