// Package volumes keeps trees that outlive sandboxes. Each has versions in the storage, and while it is in use a
// working copy on the host, through which every write goes.
package volumes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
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
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Store is what the service needs of the database.
type Store interface {
	Commit(ctx context.Context, w database.ChangeSet) error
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

// Service holds the use cases of volumes.
type Service struct {
	Store     Store
	Snapshots *snapshots.Service
	Ring      *keyring.Ring
	Log       *auditlog.Service
	Replicas  *cluster.Group
	// Dir has the working copies. Runners reach it too, unless there is a Remote.
	Dir    string
	Remote launcher.Remote

	mu     sync.Mutex
	states map[string]*state
}

// Request describes a new volume.
type Request struct {
	Name string
	// Size and From are optional. From is a volume to begin as a copy of.
	Size int64
	From string
}

// Status is a volume as its team sees it.
type Status struct {
	*sandbox.Volume

	// Stored is its newest version in the storage, and Unsaved why there is no newer, if that fails.
	Stored    *sandbox.Snapshot
	Unsaved   string
	Sandboxes []*sandbox.Sandbox
}

func event(ctx context.Context, v *sandbox.Volume, kind audit.Type, details audit.Details) *audit.Event {
	details["name"] = v.Name
	return audit.New(ctx, v.Team, kind, v.ID, details)
}

func errNotFound(ref string) error {
	return errdefs.New(errdefs.VolumeNotFound, "there is no volume %.80q", ref).WithHint("list them with `paddock volume ls`, or make one with `paddock volume create`")
}

func (s *Service) find(ctx context.Context, team, ref string) (*sandbox.Volume, error) {
	v, err := s.Store.Volume(ctx, team, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errNotFound(ref)
	}
	return v, err
}

func (s *Service) get(ctx context.Context, caller *apikey.Key, scope apikey.Scope, ref string) (*sandbox.Volume, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	return s.find(ctx, caller.Team, ref)
}

func checkSize(size int64) error {
	if size < sandbox.MinVolumeSize || size > sandbox.MaxVolumeSize {
		return errdefs.New(errdefs.Invalid, "the volume's size is %s", sandbox.FormatBytes(size)).
			WithHint("choose from %s to %s", sandbox.FormatBytes(sandbox.MinVolumeSize), sandbox.FormatBytes(sandbox.MaxVolumeSize))
	}
	return nil
}

// Create returns when the volume is durable.
func (s *Service) Create(ctx context.Context, caller *apikey.Key, req Request) (*Status, error) {
	v := &sandbox.Volume{ID: idempotency.ID(ctx, ids.Volume), Team: caller.Team, Name: req.Name, Size: cmp.Or(req.Size, sandbox.DefaultVolumeSize), CreatedAt: database.Now()}
	if err := cmp.Or(caller.Require(apikey.Manage), sandbox.ValidateName("volume", req.Name), checkSize(v.Size)); err != nil {
		return nil, err
	}
	if made, err := s.Store.Volume(ctx, v.Team, v.ID); err == nil {
		return s.status(ctx, made) // an earlier try made it
	}
	err := s.found(ctx, caller, v, req)
	if errors.Is(err, database.ErrExists) {
		return nil, errdefs.New(errdefs.Conflict, "a volume is named %q already", req.Name).WithHint("choose another name, or use that one")
	} else if err != nil {
		return nil, err
	}
	return s.status(ctx, v)
}

func (s *Service) found(ctx context.Context, caller *apikey.Key, v *sandbox.Volume, req Request) error {
	write := func() database.ChangeSet {
		return database.ChangeSet{Volumes: []*sandbox.Volume{v}, Events: []*audit.Event{event(ctx, v, audit.VolumeCreate, audit.Details{"size": v.Size, "from": v.Parent})}}
	}
	if req.From == "" {
		v.Lineage = v.ID
		v.Head = ids.New(ids.Snapshot)
		first := &sandbox.Snapshot{ID: v.Head, Team: v.Team, Lineage: v.Lineage, Reason: sandbox.ForVolume}
		return s.Snapshots.StoreTree(ctx, first, write(), func(out *layerstream.Writer, _ []*snapshotpb.Entry) error { return volume.WriteEmptyTree(out) })
	}
	from, err := s.get(ctx, caller, apikey.Read, req.From)
	if err != nil {
		return err
	}
	return s.withVersion(ctx, from.ID, func(version *sandbox.Snapshot) error {
		v.Lineage = from.Lineage
		v.Parent = from.ID
		v.Head = version.ID
		v.Size = cmp.Or(req.Size, from.Size)
		return s.Store.Commit(ctx, write())
	})
}

func (s *Service) status(ctx context.Context, v *sandbox.Volume) (status *Status, err error) {
	status = &Status{Volume: v}
	// A newer version may have put an end to the one that the record named.
	for range 3 {
		if status.Stored, err = s.Store.Snapshot(ctx, v.Team, status.Head); !errors.Is(err, database.ErrNotFound) {
			break
		} else if status.Volume, err = s.find(ctx, v.Team, v.ID); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	if st := s.states[v.ID]; st != nil {
		status.Unsaved = st.unsaved
	}
	s.mu.Unlock()
	status.Sandboxes, err = s.Store.SandboxesMounting(ctx, v.ID)
	return status, err
}

// Get describes a volume.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (*Status, error) {
	v, err := s.get(ctx, caller, apikey.Read, ref)
	if err != nil {
		return nil, err
	}
	return s.status(ctx, v)
}

// List returns the team's volumes, oldest first.
func (s *Service) List(ctx context.Context, caller *apikey.Key, page database.Page) (all []*Status, err error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	records, err := s.Store.Volumes(ctx, caller.Team, page)
	for _, v := range records {
		if status, err := s.status(ctx, v); err == nil {
			all = append(all, status)
		} else if !errdefs.Is(err, errdefs.VolumeNotFound) {
			return nil, err
		}
	}
	return all, err
}

// Resize sets a volume's limit, which a sandbox that has it learns when it next starts.
func (s *Service) Resize(ctx context.Context, caller *apikey.Key, ref string, size int64) (*Status, error) {
	v, err := s.get(ctx, caller, apikey.Manage, ref)
	if err := cmp.Or(err, checkSize(size)); err != nil {
		return nil, err
	}
	if !idempotency.AlreadyDone(ctx) {
		v.Size = size
		if err := s.Store.ResizeVolume(ctx, v, idempotency.CommitWith(ctx, event(ctx, v, audit.VolumeUpdate, audit.Details{"size": size}))); err != nil {
			return nil, err
		}
	}
	return s.status(ctx, v)
}

// Delete erases a volume that no sandbox has.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil || idempotency.AlreadyDone(ctx) {
		return err
	}
	v, err := s.find(ctx, caller.Team, ref)
	if err != nil {
		return err
	}
	switch err := s.Store.DeleteVolume(ctx, v, idempotency.CommitWith(ctx, event(ctx, v, audit.VolumeDelete, audit.Details{}))); {
	case errors.Is(err, database.ErrLegalHold):
		return snapshots.LegalHoldError("the volume")
	case errors.Is(err, database.ErrInUse):
		if users, _ := s.Store.SandboxesMounting(ctx, v.ID); len(users) > 0 {
			return errInUse(v, users).WithHint("remove those sandboxes first")
		}
		return errNotFound(ref)
	case err != nil:
		return err
	}
	s.discard(v.ID)
	s.Snapshots.Prune(ctx, v.Lineage)
	return nil
}

func mountOf(box *sandbox.Sandbox, id string) sandbox.Mount {
	return box.Mounts[slices.IndexFunc(box.Mounts, func(m sandbox.Mount) bool { return m.Volume == id })]
}

func errInUse(v *sandbox.Volume, users []*sandbox.Sandbox) *errdefs.Error {
	var names []string
	for _, box := range users[:min(len(users), 3)] {
		names = append(names, cmp.Or(box.Name, box.ID))
	}
	if len(users) > len(names) {
		names = append(names, "others")
	}
	how := "writable"
	if mountOf(users[0], v.ID).ReadOnly {
		how = "read-only"
	}
	return errdefs.New(errdefs.VolumeInUse, "the volume %s is mounted %s in %s", cmp.Or(v.Name, v.ID), how, strings.Join(names, ", "))
}
