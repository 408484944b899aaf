// Package snapshots keeps snapshots: it stores and reads them, thins them out,
// and checks the store. What happens to a sandbox around one is not its concern.
package snapshots

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/paddock-run/paddock/internal/storage/snapshot"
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
	Snapshots(ctx context.Context, team string, filter database.SnapshotFilter, page database.Page) ([]*sandbox.Snapshot, error)
	PendingSnapshots(ctx context.Context) ([]*sandbox.Snapshot, error)
	Lineages(ctx context.Context) ([]*string, error)
	LineageSnapshots(ctx context.Context, lineage string) ([]*sandbox.Snapshot, error)
	RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error
	PurgeSnapshots(ctx context.Context, snaps []*sandbox.Snapshot) ([]*sandbox.Snapshot, error)
	AbandonSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error
	DeleteUnusedLineageKeys(ctx context.Context) error
	StorageTotals(ctx context.Context, team string) (database.StorageTotals, error)
}

// Host has what snapshots need beside the chunk store.
type Host interface {
	// CaptureDir is a folder that runners reach too.
	CaptureDir() string
	// ReadImage calls fn with a template's files.
	ReadImage(digest string, fn func(fs.FS) error) error
	// Pin keeps an image and a runtime, until Unpin is called without them.
	Pin(image, runtime string) error
	Unpin(images, runtimes map[string]bool) error
}

// Settings are the operator's.
type Settings struct {
	Schedule snapshot.Schedule
	// A sandbox gets a rolling checkpoint at most CheckpointEvery so long, while its memory and disk are within CheckpointMax.
	CheckpointEvery time.Duration
	CheckpointMax   int64
	// Grace is how long a pack that is no longer needed stays in the store.
	Grace time.Duration
}

// Config is what a service is made of.
type Config struct {
	Settings

	DB       Database
	Replicas *cluster.Group
	Chunks   *chunk.Store
	Ring     *keyring.Ring
	Host     Host
	Log      *auditlog.Service
}

// Service holds the use cases of snapshots.
type Service struct {
	Config

	// lifetime ends the storing of pending snapshots, which outlives the calls that began it.
	lifetime context.Context //nolint:containedctx // see above
	saving   lanes
	settling singleflight.Group
	// captures has the IDs of the folders that are in use.
	captures sync.Map
	sweeping sync.Mutex
	// founding is held shared while a lineage that has no sandbox gets its first snapshot.
	founding sync.RWMutex
	// boot stands for what a capture here does not outlast: the host's boot, or in a cluster this replica.
	boot        string
	settleThere cluster.Call[[2]string, struct{}]
}

// New returns a service that works until lifetime ends. Run does its chores.
func New(lifetime context.Context, config Config) *Service {
	s := &Service{Config: config, lifetime: lifetime, saving: newLanes(), boot: cmp.Or(config.Replicas.ID, bootID())}
	s.settleThere = cluster.HandleAction(s.Replicas, "settle", func(ctx context.Context, ref [2]string) error { return s.settleOnce(ctx, ref[0], ref[1]) })
	return s
}

// Find returns a team's snapshot by ID or name.
func (s *Service) Find(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	snap, err := s.DB.Snapshot(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) || err == nil && snap.Removed() {
		return nil, NotFoundError(ref)
	}
	return snap, err
}

// NotFoundError says that there is no such snapshot.
func NotFoundError(ref string) error {
	return errdefs.New(errdefs.SnapshotNotFound, "there is no snapshot %.80q", ref).WithHint("list them with `paddock snapshot ls`; automatic ones are thinned out as they age")
}

// LegalHoldError says that a legal hold keeps something.
func LegalHoldError(what string) error {
	return errdefs.New(errdefs.LegalHold, "%s cannot be deleted: the team is under a legal hold", what).WithHint("an operator can lift it with `paddock team set --legal-hold=false`")
}

// Get describes a snapshot.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*sandbox.Snapshot, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Find(ctx, caller.Team, ref)
}

// List returns the team's snapshots, oldest first. The filter's sandbox is a name, or an ID that may be a deleted one's.
func (s *Service) List(ctx context.Context, caller *apikey.Key, filter database.SnapshotFilter, page database.Page) ([]*sandbox.Snapshot, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	if filter.Sandbox != "" && !ids.Valid(filter.Sandbox) {
		box, err := s.DB.SandboxByName(ctx, caller.Team, filter.Sandbox)
		if errors.Is(err, database.ErrNotFound) {
			return nil, errdefs.New(errdefs.SandboxNotFound, "there is no sandbox %.80q", filter.Sandbox).WithHint("a deleted one goes by its ID")
		} else if err != nil {
			return nil, err
		}
		filter.Sandbox = box.ID
	}
	return s.DB.Snapshots(ctx, caller.Team, filter, page)
}

// Delete removes a snapshot. Its data stays for as long as a sandbox rests on it.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil || idempotency.AlreadyDone(ctx) {
		return err
	}
	snap, err := s.Find(ctx, caller.Team, ref)
	if err != nil {
		return err
	}
	switch err := s.DB.RemoveSnapshot(ctx, snap, idempotency.CommitWith(ctx, Event(ctx, snap, audit.SnapshotDelete, audit.Details{"reason": "requested"}))); {
	case errors.Is(err, database.ErrLegalHold):
		return LegalHoldError("the snapshot")
	case err != nil && !errors.Is(err, database.ErrNotFound):
		return err
	}
	s.Prune(ctx, snap.Lineage)
	return nil
}

// Event returns one about a snapshot.
func Event(ctx context.Context, snap *sandbox.Snapshot, kind audit.Type, details audit.Details) *audit.Event {
	return audit.New(ctx, snap.Team, kind, snap.ID, details).WithSandbox(snap.Sandbox)
}

// Creation is the event of a snapshot's commit.
func Creation(ctx context.Context, snap *sandbox.Snapshot) *audit.Event {
	return Event(ctx, snap, audit.SnapshotCreate, audit.Details{
		"name": snap.Name, "reason": snap.Reason, "parent": snap.Parent, "memory": snap.HasMemory(),
		"files": snap.Files, "size": snap.Size, "added": snap.Added, "duration": audit.Seconds(time.Since(snap.CreatedAt)),
	})
}

// key returns that of a lineage.
func (s *Service) key(ctx context.Context, team, lineage string) (*chunk.Key, error) {
	id, secret, err := s.Ring.LineageKey(ctx, team, lineage)
	if err != nil {
		return nil, err
	}
	return chunk.NewKey(id, team, secret)
}

// Read lends fn some snapshots of one lineage, for as long as the team's key allows. Any but the last may be nil, and stays so.
func (s *Service) Read(ctx context.Context, snaps []*sandbox.Snapshot, fn func(context.Context, []*snapshot.Stored) error) (err error) {
	last := snaps[len(snaps)-1]
	ctx, release := s.Ring.UntilRevoked(ctx, last.Team)
	defer release()
	for i, snap := range snaps {
		if snaps[i], err = s.Finalize(ctx, snap); err != nil {
			return err
		}
	}
	chunks, err := s.reader(ctx, last)
	opened := make([]*snapshot.Stored, len(snaps))
	for i, snap := range snaps {
		if snap != nil && err == nil {
			opened[i], err = snapshot.Open(ctx, chunks, snap.Manifest)
		}
	}
	if err != nil {
		return err
	}
	return fn(ctx, opened)
}

// ReadOne is Read for a single snapshot.
func (s *Service) ReadOne(
	ctx context.Context, snap *sandbox.Snapshot, fn func(context.Context, *snapshot.Stored) error,
) error {
	return s.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) error {
		return fn(ctx, stored[0])
	})
}

func (s *Service) reader(ctx context.Context, snap *sandbox.Snapshot) (*chunk.Reader, error) {
	key, err := s.key(ctx, snap.Team, snap.Lineage)
	if err != nil {
		return nil, err
	}
	return s.Chunks.NewReader(ctx, key)
}
