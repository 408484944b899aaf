package volumes

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

const (
	// storeEvery is the least time between two versions of a volume that nobody has asked for.
	storeEvery = 2 * time.Second
	// unused is how long a working copy outlasts its last use. One that has no record yet may be a long fork's.
	unused, unrecorded = time.Hour, 3 * time.Hour
)

// state is what the server knows of a working copy. It can all be learnt again.
type state struct {
	// turn is held to make, store or remove the copy.
	turn chan struct{}
	// The rest is guarded by the service's lock. stored is the journal as it was when the storage had all of it.
	holders int
	stored  os.FileInfo
	due     time.Time
	unsaved string
}

func (s *Service) path(id string) string { return filepath.Join(s.Dir, id) }

func (s *Service) exclusively(ctx context.Context, id string, fn func(*state) error) error {
	s.mu.Lock()
	if s.states == nil {
		s.states = map[string]*state{}
	}
	st := cmp.Or(s.states[id], &state{turn: make(chan struct{}, 1)})
	s.states[id] = st
	st.holders = st.holders + 1
	s.mu.Unlock()
	defer func() {
		_, gone := os.Stat(s.path(id))
		s.mu.Lock()
		defer s.mu.Unlock()
		st.holders--
		if st.holders == 0 && gone != nil {
			delete(s.states, id)
		}
	}()
	select {
	case st.turn <- struct{}{}:
		defer func() { <-st.turn }()
		return fn(st)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Service) options(ctx context.Context, v *sandbox.Volume) (volume.Options, error) {
	_, key, err := s.Ring.LineageKey(ctx, v.Team, v.Lineage)
	return volume.Options{Dir: s.path(v.ID), Key: key, Size: v.Size, Reserve: s.Snapshots.Chunks.Reserve}, err
}

func (s *Service) head(ctx context.Context, id string) (*sandbox.Volume, *sandbox.Snapshot, error) {
	v, err := s.Store.VolumeInAnyTeam(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, nil, errNotFound(id)
	} else if err != nil {
		return nil, nil, err
	}
	head, err := s.Store.Snapshot(ctx, v.Team, v.Head)
	return v, head, err
}

// checkOut makes sure that a volume has a working copy, and one that is not behind the storage, as after a loss of power.
func (s *Service) checkOut(ctx context.Context, id string) (o volume.Options, err error) {
	err = s.exclusively(ctx, id, func(*state) error {
		o, err = s.refresh(ctx, id)
		return err
	})
	return o, err
}

// refresh is checkOut for the holder of the turn.
func (s *Service) refresh(ctx context.Context, id string) (o volume.Options, err error) {
	v, head, err := s.head(ctx, id)
	if err == nil {
		o, err = s.options(ctx, v)
	}
	if err != nil {
		return o, err
	}
	if s.Remote != nil { // a mirror's pins were the last writer's
		if err := volume.RemovePins(o.Dir); err != nil {
			return o, err
		}
	}
	if c, err := volume.Peek(o); err == nil {
		// A mirror that is ahead has what was never stored, and others may have gone on without it.
		c.Close()
		if c.Serial() == head.Serial || c.Serial() > head.Serial && s.Remote == nil {
			return o, os.Chtimes(o.Dir, time.Time{}, time.Now())
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return o, err
	}
	return o, blameDisk(ctx, s.Snapshots.Read(ctx, []*sandbox.Snapshot{head}, func(ctx context.Context, stored []*snapshot.Stored) error {
		return relay.Pipe(func(w io.Writer) error { return stored[0].Replay(ctx, w) }, func(r io.Reader) error { return volume.CheckOut(o, head.Serial, r) })
	}))
}

func blameDisk(ctx context.Context, err error) error {
	if errdefs.IsOutOfSpace(err) {
		return chunk.WrapStorageError(ctx, err)
	}
	return err
}

// withVersion lends fn a version with all that has been written so far. It is the volume's newest until fn returns.
func (s *Service) withVersion(ctx context.Context, id string, fn func(*sandbox.Snapshot) error) error {
	unlock, err := s.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return s.store(ctx, id, s.Remote != nil, fn)
}

// store is withVersion for one who has the lock. With pull, it is the writer's copy that counts, and not this one.
func (s *Service) store(ctx context.Context, id string, pull bool, fn func(*sandbox.Snapshot) error) error {
	return s.exclusively(ctx, id, func(st *state) error {
		began := time.Now()
		touched, _ := volume.StatJournal(s.path(id))
		v, head, err := s.head(ctx, id)
		if err == nil && pull {
			head, err = s.pull(ctx, v, head)
		} else if err == nil && touched != nil && (s.Remote != nil || s.behind(id, touched)) {
			head, err = s.advance(ctx, v, head, volume.PinAndOpen)
		}
		s.mu.Lock()
		// A volume that takes long to store, or cannot be, leaves the host time for its other work.
		st.due = time.Now().Add(max(storeEvery, 3*time.Since(began)))
		st.unsaved = ""
		if err == nil {
			st.stored = touched
		} else if ctx.Err() == nil {
			st.unsaved = errdefs.From(err).Message
		}
		s.mu.Unlock()
		if err != nil {
			return err
		}
		return fn(head)
	})
}

func (s *Service) behind(id string, touched os.FileInfo) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.states[id]
	return st == nil || st.stored == nil || st.stored.Size() != touched.Size() || !st.stored.ModTime().Equal(touched.ModTime())
}

// opener opens a working copy for reading, at one instant.
type opener func(volume.Options) (*volume.WorkingCopy, error)

// advance stores the working copy as the volume's newest version, if it is ahead of head.
func (s *Service) advance(
	ctx context.Context, v *sandbox.Volume, head *sandbox.Snapshot, open opener,
) (*sandbox.Snapshot, error) {
	o, err := s.options(ctx, v)
	if err != nil {
		return nil, err
	}
	c, err := open(o)
	if errors.Is(err, fs.ErrNotExist) {
		return head, nil
	} else if err != nil {
		return nil, blameDisk(ctx, err)
	}
	defer c.Close()
	if s.Remote != nil && c.Overwritten() {
		s.distrust(v.ID) // the mirror's files are newer than its tree, so only its pins are of one instant
	}
	if c.Serial() <= head.Serial {
		return head, nil
	}
	defer s.Snapshots.Prune(ctx, v.Lineage)
	version, err := s.keep(ctx, c, head, ids.New(ids.Snapshot), database.ChangeSet{AdvanceVolume: v})
	if errors.Is(err, database.ErrNoVolume) {
		return nil, errNotFound(v.ID)
	}
	return version, err
}

// keep stores a working copy as a version that goes on from another.
func (s *Service) keep(ctx context.Context, c *volume.WorkingCopy, parent *sandbox.Snapshot, id string, w database.ChangeSet) (*sandbox.Snapshot, error) {
	version := &sandbox.Snapshot{ID: id, Team: parent.Team, Lineage: parent.Lineage, Parent: parent.ID, Reason: sandbox.ForVolume, Contents: sandbox.Contents{Serial: c.Serial()}}
	return version, s.Snapshots.StoreTree(ctx, version, w, func(out *layerstream.Writer, base []*snapshotpb.Entry) error { return c.Scan(ctx, out, base) })
}

func (s *Service) save(ctx context.Context, id string) error {
	return s.withVersion(ctx, id, func(*sandbox.Snapshot) error { return nil })
}

// discard removes the working copy of what is no volume.
func (s *Service) discard(id string) {
	if err := s.exclusively(context.Background(), id, func(*state) error { return volume.Remove(s.path(id)) }); err != nil {
		slog.Warn("cannot remove a working copy", "volume", id, "error", err)
	}
}
