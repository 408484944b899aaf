package paddock

import (
	"context"
	"time"
)

// VolumeRequest describes a new volume.
type VolumeRequest struct {
	Name string `json:"name"`
	Size Size   `json:"size,omitempty" doc:"The limit on the total size of the volume's files. The default is 10 GiB."`
	From string `json:"from,omitempty" doc:"A volume to copy. The new volume also gets its size limit."`
}

// ResizeRequest changes a volume's size limit.
type ResizeRequest struct {
	Size Size `json:"size" doc:"The new size limit. A sandbox that has mounted the volume sees it the next time it starts."`
}

// Volume is a directory that outlives the sandboxes that mount it.
type Volume struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty" doc:"The volume's name. A branch that was created for a fork has no name."`
	Size      Size      `json:"size"`
	Used      Size      `json:"used" doc:"The size of the files in storage, not counting holes in sparse files"`
	Files     int64     `json:"files"`
	StoredAt  time.Time `json:"stored_at" doc:"When the volume's latest change was stored"`
	Unsaved   string    `json:"unsaved,omitempty" doc:"Why the volume's changes cannot be stored. Absent while they can."`
	Parent    string    `json:"parent,omitempty" doc:"The volume that this volume was copied from"`
	BranchOf  string    `json:"branch_of,omitempty" doc:"The forked sandbox that this volume was created for. Deleting the sandbox deletes the volume."`
	Sandboxes []string  `json:"sandboxes" nullable:"false" doc:"The sandboxes that have mounted the volume, including paused sandboxes"`
	CreatedAt time.Time `json:"created_at"`
}

// Mount attaches a volume to a path in a sandbox.
type Mount struct {
	Volume   string `json:"volume" doc:"The volume's ID or name"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty" doc:"Mounts the volume read-only. A volume can be read-only in many sandboxes, or writable in one."`
}

func volumePath(ref string) string { return "/v1/volumes" + segment(ref) }

// CreateVolume creates a volume.
func (c *Client) CreateVolume(ctx context.Context, req VolumeRequest) (*Volume, error) {
	return fetch[Volume](ctx, c, post("/v1/volumes", req))
}

// ListVolumes returns the team's volumes, oldest first.
func (c *Client) ListVolumes(ctx context.Context) ([]Volume, error) {
	return list[Volume](ctx, c, "/v1/volumes", params())
}

// Volume returns the volume with the given ID or name.
func (c *Client) Volume(ctx context.Context, ref string) (*Volume, error) {
	return fetch[Volume](ctx, c, get(volumePath(ref)))
}

// ResizeVolume changes a volume's size limit.
func (c *Client) ResizeVolume(ctx context.Context, ref string, size Size) (*Volume, error) {
	return fetch[Volume](ctx, c, patch(volumePath(ref), ResizeRequest{Size: size}))
}

// VolumeFiles gives access to a volume's files without a sandbox. They can always be read, but can be written only
// while no running sandbox has mounted the volume. Watches are not supported.
func (c *Client) VolumeFiles(ref string) *Files { return &Files{client: c, path: volumePath(ref)} }

// DeleteVolume deletes a volume and its files. No sandbox may have it mounted.
func (c *Client) DeleteVolume(ctx context.Context, ref string) error {
	return c.call(ctx, remove(volumePath(ref)), nil)
}
