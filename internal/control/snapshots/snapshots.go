// Package snapshots stores, reads, prunes and checks snapshots, in the server. What happens to a sandbox around a
// snapshot is the concern of package lifecycle.
package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/gencache"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// Database is what the service needs of the database.
type Database interface {
	Commit(ctx context.Context, w database.ChangeSet) error
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	SandboxByName(ctx context.Context, team, name string) (*sandbox.Sandbox, error)
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	SnapshotAt(ctx context.Context, box string, at time.Time) (*sandbox.Snapshot, error)
	RewindAt(ctx context.Context, box string, at time.Time) (*sandbox.RewindRecord, error)
	Pasts(ctx context.Context, lineage string) ([]*sandbox.Past, error)
	DeleteRewinds(ctx context.Context, rewinds []*sandbox.RewindRecord) error
	Snapshots(
		ctx context.Context, team string, filter database.SnapshotFilter, page database.Page,
	) ([]*sandbox.Snapshot, error)
	PendingSnapshots(ctx context.Context) ([]*sandbox.Snapshot, error)
	Lineages(ctx context.Context) ([]*string, error)
	LineageSnapshots(ctx context.Context, lineage string) ([]*sandbox.Snapshot, error)
	RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error
	PurgeSnapshots(ctx context.Context, snaps []*sandbox.Snapshot) ([]*sandbox.Snapshot, error)
	AbandonSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) ([]*string, error)
	Generation(ctx context.Context, lineage, name string) ([]byte, error)
	LineageHasGenerations(ctx context.Context, lineage string) (bool, error)
	DeleteUnusedLineageKeys(ctx context.Context) error
	StorageTotals(ctx context.Context, team string) (database.StorageTotals, error)
}

// Host has what snapshots need beside the chunk store.
type Host interface {
	// CaptureDir is a directory that runners can reach too.
	CaptureDir() string
	// ReadImage calls fn with a template's files.
	ReadImage(digest string, fn func(fs.FS) error) error
	// Pin keeps an image and a runtime on the host, until Unpin is called without them.
	Pin(image, runtime string) error
	Unpin(keepImages, keepRuntimes map[string]bool) error
}

// Settings are the operator's choices.
type Settings struct {
	Schedule snapshot.Schedule
	// Steps gives each step that changes files a snapshot of its own, in the sandboxes that start from now on.
	Steps bool
	// CheckpointEvery is the shortest time between two periodic snapshots that include memory. Zero means never.
	CheckpointEvery time.Duration
	// CheckpointMax is the most memory and disk that a sandbox may use and still get such checkpoints, if each of its
	// checkpoints is a full copy.
	CheckpointMax int64
	// CheckpointCache is the most disk space for cached generations that no guest uses. Zero turns the cache off.
	CheckpointCache int64
	// Grace is how long a pack that is no longer needed stays in the chunk store.
	Grace time.Duration
}

// Config has the parts that a Service works with.
type Config struct {
	Settings

	DB       Database
	Replicas *cluster.Group
	Chunks   *chunk.Store
	Ring     *keyring.Ring
	Host     Host
	Log      *auditlog.Service
	// CacheDir is for the cache of generations. It must be on the file system of the captures.
	CacheDir string
}

// Service has the use cases of snapshots.
type Service struct {
	Config

	lifetime context.Context //nolint:containedctx // storing a pending snapshot outlives the call that began it
	lanes    lanes

	// capturer names what this server's captures do not outlast: the host's boot, or in a cluster this replica.
	capturer     string
	finalizing   singleflight.Group
	finalizeCall cluster.Call[[2]string, struct{}]

	cache *gencache.Cache
	// fetching has a lock for each generation that is being fetched into the cache.
	fetching keylock.Map
	// announcePurge has every replica drop the cached generations that a lineage no longer stores.
	announcePurge func(lineage string)

	// openCaptures has the IDs of the captures that are in use. Adding one waits for a sweep, which holds sweeping.
	openCaptures sync.Map
	sweeping     sync.Mutex
	// firstSnapshot is held shared while a lineage that has no sandbox gets its first snapshot.
	firstSnapshot sync.RWMutex
}

// New returns a service that works until lifetime ends. Run does its periodic work.
func New(lifetime context.Context, config Config) *Service {
	s := &Service{
		Config:   config,
		lifetime: lifetime,
		lanes:    newLanes(),
		capturer: cmp.Or(config.Replicas.ID, bootID()),
		cache:    gencache.New(config.CacheDir, bootID()),
	}
	s.announcePurge = s.Replicas.Topic("snapshots-purged", s.dropPurgedGenerations)
	// This name is a route between replicas of different releases, so it never changes.
	s.finalizeCall = cluster.HandleAction(s.Replicas, "settle", func(ctx context.Context, teamAndID [2]string) error {
		return s.finalizeOnce(ctx, teamAndID[0], teamAndID[1])
	})
	return s
}

// NotFoundError says that there is no such snapshot.
func NotFoundError(ref string) error {
	return errdefs.New(errdefs.SnapshotNotFound, "there is no snapshot %.80q", ref).
		WithHint("list snapshots with `paddock snapshot ls`; automatic snapshots are pruned as they age")
}

// LegalHoldError says that a legal hold keeps something from being deleted.
func LegalHoldError(what string) error {
	return errdefs.New(errdefs.LegalHold, "%s cannot be deleted: the team is under a legal hold", what).
		WithHint("an operator can lift the hold with `paddock team set --legal-hold=false`")
}

// Event returns an audit event about a snapshot.
func Event(ctx context.Context, snap *sandbox.Snapshot, kind audit.Type, details audit.Details) *audit.Event {
	return audit.New(ctx, snap.Team, kind, snap.ID, details).WithSandbox(snap.Sandbox)
}

// Find returns a team's snapshot by ID or name, unless the snapshot has been removed.
func (s *Service) Find(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	snap, err := s.FindWithRemoved(ctx, team, ref)
	if err != nil {
		return nil, err
	}
	if snap.Removed() {
		return nil, NotFoundError(ref)
	}
	return snap, nil
}

// FindWithRemoved is like Find, but also finds a snapshot that is kept only because something depends on it.
func (s *Service) FindWithRemoved(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	snap, err := s.DB.Snapshot(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, NotFoundError(ref)
	}
	if err != nil {
		return nil, fmt.Errorf("read the snapshot's record: %w", err)
	}
	return snap, nil
}

// Get returns a snapshot's record to a caller who may read it.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*sandbox.Snapshot, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Find(ctx, caller.Team, ref)
}

// List returns the team's snapshots, oldest first. The filter names a sandbox by its name, or by its ID, which works
// for a deleted sandbox too.
func (s *Service) List(
	ctx context.Context, caller *apikey.Key, filter database.SnapshotFilter, page database.Page,
) ([]*sandbox.Snapshot, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	if filter.Sandbox != "" && !ids.Valid(filter.Sandbox) {
		box, err := s.DB.SandboxByName(ctx, caller.Team, filter.Sandbox)
		if errors.Is(err, database.ErrNotFound) {
			return nil, errdefs.New(errdefs.SandboxNotFound, "there is no sandbox %.80q", filter.Sandbox).
				WithHint("for a sandbox that has been deleted, give its ID")
		}
		if err != nil {
			return nil, fmt.Errorf("find the sandbox: %w", err)
		}
		filter.Sandbox = box.ID
	}
	return s.DB.Snapshots(ctx, caller.Team, filter, page)
}

// Delete removes a snapshot. Its data is not freed while a sandbox still depends on it.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	if idempotency.AlreadyDone(ctx) {
		return nil
	}
	snap, err := s.Find(ctx, caller.Team, ref)
	if err != nil {
		return err
	}

	event := Event(ctx, snap, audit.SnapshotDelete, audit.Details{"reason": "requested"})
	err = s.DB.RemoveSnapshot(ctx, snap, idempotency.CommitWith(ctx, event))
	if errors.Is(err, database.ErrLegalHold) {
		return LegalHoldError("the snapshot")
	}
	if err != nil && !errors.Is(err, database.ErrNotFound) {
		return fmt.Errorf("remove the snapshot: %w", err)
	}
	s.Prune(ctx, snap.Lineage)
	return nil
}

// Status describes the storage, as far as the caller may see it.
type Status struct {
	Settings

	// Retention is the team's own, or else the end of the schedule.
	Retention time.Duration
	Team      database.StorageTotals
	// All covers every team, and is nil unless the caller is an operator.
	All *database.StorageTotals
}

// Status describes the storage.
func (s *Service) Status(ctx context.Context, caller *apikey.Key) (Status, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return Status{}, err
	}
	retention, err := s.retention(ctx, caller.Team)
	if err != nil {
		return Status{}, err
	}
	status := Status{Settings: s.Settings, Retention: retention}
	if status.Team, err = s.DB.StorageTotals(ctx, caller.Team); err != nil {
		return Status{}, fmt.Errorf("add up the team's storage: %w", err)
	}
	if caller.Require(apikey.Operator) == nil {
		all, err := s.DB.StorageTotals(ctx, "")
		if err != nil {
			return Status{}, fmt.Errorf("add up all storage: %w", err)
		}
		status.All = &all
	}
	return status, nil
}
