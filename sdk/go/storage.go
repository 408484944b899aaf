package paddock

import (
	"context"
	"strconv"
)

// StorageInfo describes the schedule of automatic snapshots, and how much is stored.
type StorageInfo struct {
	Schedule        []Tier   `json:"schedule" nullable:"false" doc:"Which automatic snapshots are kept. The first tier also sets how often they are taken. Empty if periodic snapshots are off."`
	Retention       Duration `json:"retention" doc:"The age at which the team's oldest automatic snapshots are deleted"`
	CheckpointEvery Duration `json:"checkpoint_every" doc:"The minimum time between periodic checkpoints. 0 means that none are taken."`
	CheckpointMax   Size     `json:"checkpoint_max" doc:"The most memory and disk space that a microVM can use and still get periodic checkpoints"`
	Team            Stored   `json:"team"`
	All             *Stored  `json:"all,omitempty" doc:"The totals for all teams. Only an operator sees them."`
}

// Tier is one level of the snapshot schedule. It keeps one snapshot for each interval Every, up to the age For.
type Tier struct {
	Every Duration `json:"every"`
	For   Duration `json:"for"`
}

// Stored is an amount of stored data.
type Stored struct {
	Snapshots int64 `json:"snapshots"`
	Packs     int64 `json:"packs"`
	Bytes     Size  `json:"bytes"`
}

// StorageReport is the result of a storage check.
type StorageReport struct {
	Snapshots int              `json:"snapshots"`
	Packs     int              `json:"packs"`
	Bytes     Size             `json:"bytes"`
	Problems  []StorageProblem `json:"problems" nullable:"false" doc:"The problems found. Empty if every snapshot can be read in full."`
	Strays    []string         `json:"strays" nullable:"false" doc:"Objects in storage that the database does not know about. They are harmless, and are never deleted."`
}

// StorageProblem is a problem that a storage check found.
type StorageProblem struct {
	Team     string `json:"team"`
	Snapshot string `json:"snapshot,omitempty"`
	Message  string `json:"message"`
}

// Collected is the result of a garbage collection of the storage.
type Collected struct {
	Deleted   int  `json:"deleted" doc:"How many packs were deleted"`
	Rewritten int  `json:"rewritten" doc:"How many packs were rewritten because only part of them was still needed"`
	Freed     Size `json:"freed"`
}

// Storage returns the schedule of automatic snapshots, and how much is stored.
func (c *Client) Storage(ctx context.Context) (*StorageInfo, error) {
	return fetch[StorageInfo](ctx, c, get("/v1/storage"))
}

// CheckStorage verifies every team's snapshots by reading them. With quick, it only checks that their data exists.
func (c *Client) CheckStorage(ctx context.Context, quick bool) (*StorageReport, error) {
	query := params("quick", strconv.FormatBool(quick))
	return fetch[StorageReport](ctx, c, post("/v1/storage/check", nil).withQuery(query).withoutKey())
}

// CollectStorage frees unused storage immediately. The server does the same by itself every few minutes.
func (c *Client) CollectStorage(ctx context.Context) (*Collected, error) {
	return fetch[Collected](ctx, c, post("/v1/storage/collect", nil).withoutKey())
}
