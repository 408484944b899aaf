package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const volumePath = "/v1/volumes/{volume}"

// VolumeRef names a volume in the path.
type VolumeRef struct {
	Volume string `path:"volume" doc:"The volume's ID or name"`
}

func (s *server) addVolumeRoutes() {
	handle(s, s.createVolume,
		newRoute("POST /v1/volumes", "create-volume", "Create a volume").
			withStatus(http.StatusCreated))
	handle(s, s.listVolumes,
		newRoute("GET /v1/volumes", "list-volumes", "List the team's volumes, oldest first"))
	handle(s, s.getVolume,
		newRoute("GET "+volumePath, "get-volume", "Get a volume"))
	handle(s, s.resizeVolume,
		newRoute("PATCH "+volumePath, "resize-volume", "Change a volume's size limit"))
	handle(s, s.deleteVolume,
		newRoute("DELETE "+volumePath, "delete-volume", "Delete a volume that no sandbox has mounted"))
}

type createVolumeInput struct{ Body paddock.VolumeRequest }

func (s *server) createVolume(ctx context.Context, in *createVolumeInput) (*response[paddock.Volume], error) {
	req := volumes.Request{Name: in.Body.Name, Size: int64(in.Body.Size), From: in.Body.From}
	volume, err := s.Volumes.Create(ctx, caller(ctx), req)
	return respond(volumeInfo, volume, err)
}

func (s *server) listVolumes(ctx context.Context, in *Paging) (*pageResponse[paddock.Volume], error) {
	fetch := func(page database.Page) ([]*volumes.Status, error) { return s.Volumes.List(ctx, caller(ctx), page) }
	sortKey := func(volume *volumes.Status) (time.Time, string) { return volume.CreatedAt, volume.ID }
	return respondPage(*in, fetch, sortKey, volumeInfo)
}

func (s *server) getVolume(ctx context.Context, in *VolumeRef) (*response[paddock.Volume], error) {
	volume, err := s.Volumes.Get(ctx, caller(ctx), in.Volume)
	return respond(volumeInfo, volume, err)
}

type resizeVolumeInput struct {
	VolumeRef

	Body paddock.ResizeRequest
}

func (s *server) resizeVolume(ctx context.Context, in *resizeVolumeInput) (*response[paddock.Volume], error) {
	volume, err := s.Volumes.Resize(ctx, caller(ctx), in.Volume, int64(in.Body.Size))
	return respond(volumeInfo, volume, err)
}

func (s *server) deleteVolume(ctx context.Context, in *VolumeRef) (*none, error) {
	return nil, s.Volumes.Delete(ctx, caller(ctx), in.Volume)
}

func volumeInfo(volume *volumes.Status) paddock.Volume {
	return paddock.Volume{
		ID:        volume.ID,
		Name:      volume.Name,
		Size:      paddock.Size(volume.Size),
		Used:      paddock.Size(volume.Stored.Size),
		Files:     volume.Stored.Files - 1, // the root directory does not count
		StoredAt:  volume.Stored.CreatedAt,
		Unsaved:   volume.Unsaved,
		Parent:    volume.Parent,
		BranchOf:  volume.Sandbox,
		Sandboxes: convertAll(volume.Sandboxes, func(box *sandbox.Sandbox) string { return box.ID }),
		CreatedAt: volume.CreatedAt,
	}
}

func mountInfo(mount sandbox.Mount) paddock.Mount {
	return paddock.Mount{Volume: cmp.Or(mount.Name, mount.Volume), Path: mount.Path, ReadOnly: mount.ReadOnly}
}
