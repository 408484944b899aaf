package paddock

import (
	"context"
	"net/http"
	"time"
)

// VolumeRequest describes a new volume.
type VolumeRequest struct {
	Name string `json:"name"`
	Size Size   `json:"size,omitempty" doc:"The limit of its files together; the default is 10 GiB"`
	From string `json:"from,omitempty" doc:"A volume to begin as a copy of. It gives the size too."`
}

// ResizeRequest sets a volume's limit.
type ResizeRequest struct {
	Size Size `json:"size" doc:"A sandbox that has the volume learns it when it next starts"`
}

// Volume is a tree of files that outlives sandboxes.
type Volume struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty" doc:"A fork's branch has none"`
	Size      Size      `json:"size"`
	Used      Size      `json:"used" doc:"By the files that the storage has, without their holes"`
	Files     int64     `json:"files"`
	StoredAt  time.Time `json:"stored_at" doc:"When its last change reached the storage"`
	Unsaved   string    `json:"unsaved,omitempty" doc:"Why its changes do not reach the storage, while they do not"`
	Parent    string    `json:"parent,omitempty" doc:"The volume that it began as a copy of"`
	BranchOf  string    `json:"branch_of,omitempty" doc:"The fork that it was made for, and is deleted with"`
	Sandboxes []string  `json:"sandboxes" nullable:"false" doc:"Those that have it, paused ones included"`
	CreatedAt time.Time `json:"created_at"`
}

// Mount is a volume in a sandbox.
type Mount struct {
	Volume   string `json:"volume" doc:"A name or an ID"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty" doc:"A volume is read-only in many sandboxes, or writable in one"`
}

func volumePath(ref string) string { return "/v1/volumes" + segment(ref) }

// CreateVolume makes a volume.
func (c *Client) CreateVolume(ctx context.Context, req VolumeRequest) (*Volume, error) {
	return fetch[Volume](ctx, c, request{method: http.MethodPost, path: "/v1/volumes", json: req})
}

// ListVolumes returns the team's volumes, oldest first.
func (c *Client) ListVolumes(ctx context.Context) ([]Volume, error) {
	return list[Volume](ctx, c, "/v1/volumes", nil)
}

// Volume describes one, by ID or name.
func (c *Client) Volume(ctx context.Context, ref string) (*Volume, error) {
	return fetch[Volume](ctx, c, request{method: http.MethodGet, path: volumePath(ref)})
}

// ResizeVolume sets a volume's limit.
func (c *Client) ResizeVolume(ctx context.Context, ref string, size Size) (*Volume, error) {
	return fetch[Volume](ctx, c, request{method: http.MethodPatch, path: volumePath(ref), json: ResizeRequest{Size: size}})
}

// VolumeFiles returns a volume's files. They can always be read, and can be written while no running sandbox has the volume. There are no watches.
func (c *Client) VolumeFiles(ref string) *Files { return &Files{client: c, path: volumePath(ref)} }

// DeleteVolume erases one that no sandbox has.
func (c *Client) DeleteVolume(ctx context.Context, ref string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: volumePath(ref)}, nil)
}
