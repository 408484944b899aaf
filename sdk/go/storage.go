package paddock

import (
	"context"
	"net/http"
	"strconv"
)

// StorageInfo says how snapshots are kept, and how much they take.
type StorageInfo struct {
	Schedule        []Tier   `json:"schedule" nullable:"false" doc:"Which automatic snapshots are kept. The first tier is also how often they are taken. Empty if none roll."`
	Retention       Duration `json:"retention" doc:"The age at which the team's last automatic snapshots go"`
	CheckpointEvery Duration `json:"checkpoint_every" doc:"The least time between rolling checkpoints; 0 if there are none"`
	CheckpointMax   Size     `json:"checkpoint_max" doc:"The most memory and disk that a sandbox may use and still get them"`
	Team            Stored   `json:"team"`
	All             *Stored  `json:"all,omitempty" doc:"Of every team; only an operator sees it"`
}

// Tier keeps one snapshot of Every so long, until it is as old as For.
type Tier struct {
	Every Duration `json:"every"`
	For   Duration `json:"for"`
}

// Stored is how much is in the storage.
type Stored struct {
	Snapshots int64 `json:"snapshots"`
	Packs     int64 `json:"packs"`
	Bytes     Size  `json:"bytes"`
}

// StorageReport is what a check of the storage found.
type StorageReport struct {
	Snapshots int              `json:"snapshots"`
	Packs     int              `json:"packs"`
	Bytes     Size             `json:"bytes"`
	Problems  []StorageProblem `json:"problems" nullable:"false" doc:"Empty if every snapshot can be read whole"`
	Strays    []string         `json:"strays" nullable:"false" doc:"Objects that no record knows of. They do no harm, and are never deleted."`
}

// StorageProblem is something wrong with the storage.
type StorageProblem struct {
	Team     string `json:"team"`
	Snapshot string `json:"snapshot,omitempty"`
	Message  string `json:"message"`
}

// Collected is what a collection did.
type Collected struct {
	Deleted   int  `json:"deleted" doc:"Packs"`
	Rewritten int  `json:"rewritten" doc:"Packs of which only a part was still needed"`
	Freed     Size `json:"freed"`
}

// Storage describes the storage.
func (c *Client) Storage(ctx context.Context) (*StorageInfo, error) {
	return fetch[StorageInfo](ctx, c, request{method: http.MethodGet, path: "/v1/storage"})
}

// CheckStorage reads every team's snapshots back. With quick it only makes sure that all is there.
func (c *Client) CheckStorage(ctx context.Context, quick bool) (*StorageReport, error) {
	return fetch[StorageReport](ctx, c, request{method: http.MethodPost, path: "/v1/storage/check", query: params("quick", strconv.FormatBool(quick)), idempotent: true})
}

// CollectStorage frees now what would be freed within minutes.
func (c *Client) CollectStorage(ctx context.Context) (*Collected, error) {
	return fetch[Collected](ctx, c, request{method: http.MethodPost, path: "/v1/storage/collect", idempotent: true})
}
