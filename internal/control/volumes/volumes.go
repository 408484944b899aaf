// Package volumes manages persistent directories that sandboxes mount. It runs in the server.
//
// A volume is stored as a series of versions, each of which is a hidden snapshot. While a volume is in use it also has
// a working copy on the host (see package storage/volume), which receives every write. The service stores the working
// copy as a new version every few seconds, and whenever a caller needs an exact version. Each change to a working copy
// raises its serial, and a version records the serial that it was made at.
//
// There are two locks for each volume, taken in this order: the volume lock, which excludes other replicas (see
// placement), and the lock on this server's working copy.
package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/keylock"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Database is the part of the database that the service uses.
type Database interface {
	Commit(ctx context.Context, changes database.ChangeSet) error
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	Volume(ctx context.Context, team, ref string) (*sandbox.Volume, error)
	VolumeInAnyTeam(ctx context.Context, id string) (*sandbox.Volume, error)
	Volumes(ctx context.Context, team string, page database.Page) ([]*sandbox.Volume, error)
	SandboxesMounting(ctx context.Context, volume string) ([]*sandbox.Sandbox, error)
	VolumeWriter(ctx context.Context, volume string) (string, error)
	SetVolumeWriter(ctx context.Context, volume, runner string) error
	VolumesWrittenBy(ctx context.Context, runner string) ([]*string, error)
	ResizeVolume(ctx context.Context, v *sandbox.Volume, events ...*audit.Event) error
	DeleteVolume(ctx context.Context, v *sandbox.Volume, events ...*audit.Event) error
}

// Config has the service's dependencies.
type Config struct {
	DB        Database
	Snapshots *snapshots.Service
	Ring      *keyring.Ring
	Log       *auditlog.Service
	Replicas  *cluster.Group
	// Dir holds the working copies, each in a subdirectory that is named for its volume's ID.
	Dir string
	// Remote reaches runners on other hosts. It is nil if the runners are on this host, where they share Dir.
	Remote launcher.Remote
}

// Service implements the use cases of volumes.
type Service struct {
	Config

	placement placement
	// copyLocks has a lock for each working copy, which is held to create, store or remove that copy.
	copyLocks keylock.Map

	mu     sync.Mutex
	states map[string]copyState
}

// New returns a service. The caller must also call Run, or writes are stored only on demand.
func New(config Config) *Service {
	s := &Service{Config: config, states: map[string]copyState{}}
	s.placement = thisHost{s}
	if config.Remote != nil {
		s.placement = otherHosts{s}
	}
	return s
}

// Request describes a new volume.
type Request struct {
	Name string
	// Size is the limit in bytes. Zero means the size of From, or else the default.
	Size int64
	// From optionally names a volume to copy.
	From string
}

// Status describes a volume to its team.
type Status struct {
	*sandbox.Volume

	// Stored is the newest stored version.
	Stored *sandbox.Snapshot
	// Unsaved says why the last attempt to store a version failed. It is empty after a success.
	Unsaved string
	// Sandboxes are the sandboxes that mount the volume, including paused sandboxes.
	Sandboxes []*sandbox.Sandbox
}

// Create creates a volume, and returns once it is durable.
func (s *Service) Create(ctx context.Context, caller *apikey.Key, req Request) (*Status, error) {
	v := &sandbox.Volume{
		ID:        idempotency.ID(ctx, ids.Volume),
		Team:      caller.Team,
		Name:      req.Name,
		Size:      cmp.Or(req.Size, sandbox.DefaultVolumeSize),
		CreatedAt: database.Now(),
	}
	if err := caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	if err := sandbox.ValidateName("volume", req.Name); err != nil {
		return nil, err
	}
	if err := validateSize(v.Size); err != nil {
		return nil, err
	}
	if existing, err := s.DB.Volume(ctx, v.Team, v.ID); err == nil {
		return s.status(ctx, existing) // An earlier try of this request created it.
	}

	var err error
	if req.From == "" {
		err = s.createEmpty(ctx, v)
	} else {
		err = s.createCopy(ctx, caller, v, req)
	}
	if errors.Is(err, database.ErrExists) {
		return nil, errdefs.New(errdefs.Conflict, "a volume named %q already exists", req.Name).
			WithHint("choose another name, or use the existing volume")
	}
	if err != nil {
		return nil, err
	}
	return s.status(ctx, v)
}

func (s *Service) createEmpty(ctx context.Context, v *sandbox.Volume) error {
	v.Lineage = v.ID
	v.Head = ids.New(ids.Snapshot)
	first := &sandbox.Snapshot{ID: v.Head, Team: v.Team, Lineage: v.Lineage, Reason: sandbox.ForVolume}
	emptyTree := func(out *layerstream.Writer, _ []*snapshotpb.Entry) error { return volume.WriteEmptyTree(out) }
	return s.Snapshots.StoreTree(ctx, first, creation(ctx, v), emptyTree)
}

// createCopy copies no data: the new volume starts from the other volume's newest version.
func (s *Service) createCopy(ctx context.Context, caller *apikey.Key, v *sandbox.Volume, req Request) error {
	from, err := s.authorize(ctx, caller, apikey.Read, req.From)
	if err != nil {
		return err
	}
	version, unlock, err := s.lockLatest(ctx, from.ID)
	if err != nil {
		return err
	}
	defer unlock()

	v.Lineage = from.Lineage
	v.Parent = from.ID
	v.Head = version.ID
	v.Size = cmp.Or(req.Size, from.Size)
	return s.DB.Commit(ctx, creation(ctx, v))
}

// creation returns the write that records a new volume.
func creation(ctx context.Context, v *sandbox.Volume) database.ChangeSet {
	event := newEvent(ctx, v, audit.VolumeCreate, audit.Details{"size": v.Size, "from": v.Parent})
	return database.ChangeSet{Volumes: []*sandbox.Volume{v}, Events: []*audit.Event{event}}
}

// Get describes a volume, by ID or name.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*Status, error) {
	v, err := s.authorize(ctx, caller, apikey.Read, ref)
	if err != nil {
		return nil, err
	}
	return s.status(ctx, v)
}

// List returns a page of the team's volumes, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, page database.Page) ([]*Status, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	records, err := s.DB.Volumes(ctx, caller.Team, page)
	if err != nil {
		return nil, err
	}

	var statuses []*Status
	for _, v := range records {
		status, err := s.status(ctx, v)
		if errdefs.Is(err, errdefs.VolumeNotFound) {
			continue // It was deleted after the page was read.
		}
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func (s *Service) status(ctx context.Context, v *sandbox.Volume) (*Status, error) {
	// Storing a newer version can prune the head that the record names. The record is then read again.
	const maxRereads = 2
	head, err := s.DB.Snapshot(ctx, v.Team, v.Head)
	for rereads := 0; errors.Is(err, database.ErrNotFound) && rereads < maxRereads; rereads++ {
		v, err = s.find(ctx, v.Team, v.ID)
		if err != nil {
			return nil, err
		}
		head, err = s.DB.Snapshot(ctx, v.Team, v.Head)
	}
	if err != nil {
		return nil, fmt.Errorf("read the newest version of volume %s: %w", v.ID, err)
	}

	mounting, err := s.DB.SandboxesMounting(ctx, v.ID)
	if err != nil {
		return nil, err
	}
	return &Status{Volume: v, Stored: head, Unsaved: s.stateOf(v.ID).failure, Sandboxes: mounting}, nil
}

// Resize sets a volume's limit. A sandbox that mounts the volume gets the new limit at its next start.
func (s *Service) Resize(ctx context.Context, caller *apikey.Key, ref string, size int64) (*Status, error) {
	v, err := s.authorize(ctx, caller, apikey.Manage, ref)
	if err != nil {
		return nil, err
	}
	if err := validateSize(size); err != nil {
		return nil, err
	}
	if idempotency.AlreadyDone(ctx) {
		return s.status(ctx, v)
	}

	v.Size = size
	event := newEvent(ctx, v, audit.VolumeUpdate, audit.Details{"size": size})
	if err := s.DB.ResizeVolume(ctx, v, idempotency.CommitWith(ctx, event)); err != nil {
		return nil, err
	}
	return s.status(ctx, v)
}

// Delete deletes a volume and its data. It refuses while any sandbox mounts the volume.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	if idempotency.AlreadyDone(ctx) {
		return nil
	}
	v, err := s.find(ctx, caller.Team, ref)
	if err != nil {
		return err
	}

	event := newEvent(ctx, v, audit.VolumeDelete, audit.Details{})
	err = s.DB.DeleteVolume(ctx, v, idempotency.CommitWith(ctx, event))
	if errors.Is(err, database.ErrLegalHold) {
		return snapshots.LegalHoldError("the volume")
	}
	if errors.Is(err, database.ErrInUse) {
		// The database gives the same error for a volume that another call has just deleted.
		mounting, _ := s.DB.SandboxesMounting(ctx, v.ID)
		if len(mounting) == 0 {
			return errNotFound(ref)
		}
		return errInUse(v, mounting).WithHint("delete those sandboxes first")
	}
	if err != nil {
		return err
	}

	s.removeCopy(v.ID)
	s.Snapshots.Prune(ctx, v.Lineage)
	return nil
}

// authorize returns a volume of the caller's team, if the caller has the scope.
func (s *Service) authorize(
	ctx context.Context, caller *apikey.Key, scope apikey.Scope, ref string,
) (*sandbox.Volume, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	return s.find(ctx, caller.Team, ref)
}

func (s *Service) find(ctx context.Context, team, ref string) (*sandbox.Volume, error) {
	v, err := s.DB.Volume(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errNotFound(ref)
	}
	return v, err
}

func validateSize(size int64) error {
	if size >= sandbox.MinVolumeSize && size <= sandbox.MaxVolumeSize {
		return nil
	}
	return errdefs.New(errdefs.Invalid, "a volume's size cannot be %s", sandbox.FormatBytes(size)).
		WithHint("choose a size from %s to %s",
			sandbox.FormatBytes(sandbox.MinVolumeSize), sandbox.FormatBytes(sandbox.MaxVolumeSize))
}

func newEvent(ctx context.Context, v *sandbox.Volume, kind audit.Type, details audit.Details) *audit.Event {
	details["name"] = v.Name
	return audit.New(ctx, v.Team, kind, v.ID, details)
}
