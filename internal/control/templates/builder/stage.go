package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Timeout bounds a build, and cached is how long a step is kept after its last use.
const Timeout, cached = 2 * time.Hour, 7 * 24 * time.Hour

// stage is the state of one, after some of its instructions.
type stage struct {
	image.Manifest

	build *build
	index int
	args  dockerfile.Variables
	// layer has what the steps have made of the image. key is its ID, so that no step outlives a new run of the one before.
	layer *sandbox.Snapshot
	key   string
	// ownCmd says that CMD was given in this stage.
	ownCmd bool

	// machine is nil until a step has to run.
	machine *Machine
	unwatch func()
}

func (b *build) newStage(base *image.Manifest) *stage {
	s := &stage{Manifest: *base, build: b, args: dockerfile.Variables{}, key: b.job.Team + base.Image}
	s.Env = map[string]string{}
	s.Registries = nil
	maps.Copy(s.Env, base.Env)
	return s
}

type view struct {
	*snapshot.View

	users, groups snapshot.Accounts
}

// look lends fn the stage's files as they are now.
func (s *stage) look(ctx context.Context, fn func(context.Context, *view) error) error {
	return s.build.Snapshots.Host.ReadImage(s.Image, func(image fs.FS) error {
		see := func(ctx context.Context, stored []*snapshot.Stored) (err error) {
			v := &view{}
			if v.View, err = stored[0].View(ctx, image); err != nil {
				return err
			}
			v.Revert(guestapi.BuildCacheDir)
			v.users, v.groups = v.Accounts(ctx)
			return fn(ctx, v)
		}
		if s.layer == nil {
			return see(ctx, make([]*snapshot.Stored, 1))
		}
		return s.build.Snapshots.Read(ctx, []*sandbox.Snapshot{s.layer}, see)
	})
}

// change takes a step from the cache, or else has do make it. inputs are all that it depends on beside the steps before.
func (s *stage) change(ctx context.Context, inputs any, do func(*Machine) error) error {
	b := s.build
	job := s.build.job
	described, err := json.Marshal(inputs)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("step %x", sha256.Sum256(append([]byte(s.key), described...)))
	holds := func(id string) database.ChangeSet {
		w := database.ChangeSet{Pins: []database.Pin{{Owner: job.ID, Snapshot: id, Until: time.Now().Add(Timeout)}}}
		if !job.Shared {
			w.Unpin = []string{key}
			w.Pins = append(w.Pins, database.Pin{Owner: key, Snapshot: id, Until: time.Now().Add(cached)})
		}
		return w
	}
	if !job.Fresh && !job.Shared {
		snap, err := b.Store.PinnedSnapshot(ctx, key)
		if err == nil {
			err = b.Store.Commit(ctx, holds(snap.ID))
		}
		if err == nil {
			fmt.Fprintln(job.Log, "Cached")
			s.stop(ctx)
			s.layer = snap
			s.key = snap.ID
			return nil
		} else if !errors.Is(err, database.ErrNotFound) {
			return err
		}
	}
	if err := s.start(ctx); err != nil {
		return err
	} else if err := do(s.machine); err != nil {
		return err
	}
	snap := &sandbox.Snapshot{ID: ids.New(ids.Snapshot), Team: job.Team, Lineage: ids.Derive(ids.Build, job.Team+s.Image), Reason: sandbox.ForStep}
	if s.layer != nil {
		snap.Parent = s.layer.ID
	}
	if err = s.capture(ctx, snap, snap.Parent, holds(snap.ID)); errors.Is(err, snapshot.ErrUnusableBase) {
		err = s.capture(ctx, snap, "", holds(snap.ID))
	}
	s.layer = snap
	s.key = snap.ID
	return err
}

func (s *stage) capture(ctx context.Context, snap *sandbox.Snapshot, base string, w database.ChangeSet) error {
	capture, err := s.build.Snapshots.NewCapture(ctx, snap.ID)
	if err != nil {
		return err
	}
	defer capture.Close()
	if _, err := s.build.Fleet.Capture(ctx, s.machine.id, s.machine.shape, &runnerpb.CaptureRequest{Owner: s.machine.owner, Id: snap.ID, Base: base}); err != nil {
		return err
	}
	return s.build.Snapshots.StoreTree(ctx, snap, w, nil)
}

// start gives the stage a sandbox that has its files, and no network yet.
func (s *stage) start(ctx context.Context) (err error) {
	if s.machine != nil {
		return nil
	}
	b := s.build
	job := s.build.job
	spec := launcher.Spec{Isolation: job.Isolation, Resources: Shape, Image: s.Image}
	spec.Resources.Memory = cmp.Or(job.Memory, Shape.Memory)
	spec.Resources.Disk = max(Shape.Disk, b.MaxSize)
	if s.machine, err = Boot(ctx, b.Fleet, spec, job.ID, b.Fleet.Trust, nil); err != nil {
		return err
	}
	watching, unwatch := context.WithCancel(context.WithoutCancel(ctx))
	s.unwatch = unwatch
	if !job.Shared {
		go b.Log.Collector(s.machine.client, sandbox.Sandbox{ID: job.ID, Team: job.Team, Epoch: 1, Runner: s.machine.id})(watching)
	}
	if s.layer == nil {
		return nil
	}
	return b.Snapshots.Read(ctx, []*sandbox.Snapshot{s.layer}, func(ctx context.Context, stored []*snapshot.Stored) error {
		return relay.Pipe(func(w io.Writer) error { return stored[0].Replay(ctx, w) }, func(r io.Reader) error { return s.machine.guest.WriteLayer(ctx, r) })
	})
}

func (s *stage) stop(ctx context.Context) {
	if s.machine != nil {
		s.build.Log.CatchUp(context.WithoutCancel(ctx), s.build.job.Team, s.build.job.ID)
		s.unwatch()
		s.machine.Close()
		s.machine = nil
	}
}
