package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
)

// cacheDuration is how long a step stays cached after its last use.
const cacheDuration = 7 * 24 * time.Hour

// stage is the state of a Dockerfile's stage after the instructions that have run so far.
type stage struct {
	image.Manifest

	build *build
	// file is the Dockerfile whose instructions are running, and index is that of the stage in the job's Dockerfile.
	file  *dockerfile.Dockerfile
	index int
	args  dockerfile.Variables
	// layer has the changes that the steps have made to the image. It is nil before the first change.
	layer *sandbox.Snapshot
	// cacheKey stands for all the steps so far. After a change it is the layer's ID and not a hash of the inputs, so
	// running a step again invalidates every later step.
	cacheKey string
	// hasOwnCmd says that this stage has a CMD instruction, which an ENTRYPOINT then does not reset.
	hasOwnCmd bool

	// box is nil until a step misses the cache.
	box            *Sandbox
	stopCollecting func()
}

func (b *build) newStage(base *image.Manifest) *stage {
	s := &stage{Manifest: *base, build: b, args: dockerfile.Variables{}, cacheKey: b.job.Team + base.Image}
	s.Registries = nil
	s.Env = map[string]string{}
	maps.Copy(s.Env, base.Env)
	return s
}

// withView calls fn with the stage's current files.
func (s *stage) withView(ctx context.Context, fn viewFunc) error {
	return s.build.withView(ctx, s.Image, s.layer, fn)
}

// runStep advances the stage by one step that changes files. It takes the step from the cache, or else calls apply and
// captures the result.
//
// inputs must have everything that the step depends on, apart from the earlier steps. Its JSON is hashed into the cache
// key, so a change to that JSON invalidates every cached step.
func (s *stage) runStep(ctx context.Context, inputs []any, apply func(*Sandbox) error) error {
	encoded, err := json.Marshal(inputs)
	if err != nil {
		return fmt.Errorf("encode the step's inputs: %w", err)
	}
	stepKey := fmt.Sprintf("step %x", sha256.Sum256(append([]byte(s.cacheKey), encoded...)))

	layer, err := s.findCached(ctx, stepKey)
	if errors.Is(err, database.ErrNotFound) {
		return s.runUncached(ctx, stepKey, apply)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(s.build.job.Log, "Cached")
	s.stopSandbox(ctx) // Its files lack this step.
	s.setLayer(layer)
	return nil
}

// findCached returns and pins a cached step. It fails with database.ErrNotFound if the step has to run.
func (s *stage) findCached(ctx context.Context, stepKey string) (*sandbox.Snapshot, error) {
	if s.build.job.NoCache || s.build.job.Shared {
		return nil, database.ErrNotFound
	}
	layer, err := s.build.DB.PinnedSnapshot(ctx, stepKey)
	if err != nil {
		return nil, err
	}
	return layer, s.build.DB.Commit(ctx, s.pins(stepKey, layer.ID))
}

func (s *stage) runUncached(ctx context.Context, stepKey string, apply func(*Sandbox) error) error {
	if err := s.startSandbox(ctx); err != nil {
		return err
	}
	if err := apply(s.box); err != nil {
		return err
	}

	team := s.build.job.Team
	layer := &sandbox.Snapshot{
		ID:      ids.New(ids.Snapshot),
		Team:    team,
		Lineage: ids.Derive(ids.Build, team+s.Image),
		Reason:  sandbox.ForStep,
	}
	if s.layer != nil {
		layer.Parent = s.layer.ID
	}
	err := s.capture(ctx, layer, layer.Parent, stepKey)
	if errors.Is(err, snapshot.ErrUnusableBase) {
		err = s.capture(ctx, layer, "", stepKey)
	}
	if err != nil {
		return err
	}
	s.setLayer(layer)
	return nil
}

func (s *stage) setLayer(layer *sandbox.Snapshot) {
	s.layer = layer
	s.cacheKey = layer.ID
}

// pins returns the write that keeps a step's snapshot for the rest of the build, and files it in the cache. The cache
// is nothing but pins whose owners are step keys.
func (s *stage) pins(stepKey, snapshotID string) database.ChangeSet {
	job := s.build.job
	changes := database.ChangeSet{
		Pins: []database.Pin{{Owner: job.ID, Snapshot: snapshotID, Until: time.Now().Add(Timeout)}},
	}
	if !job.Shared {
		cacheEntry := database.Pin{Owner: stepKey, Snapshot: snapshotID, Until: time.Now().Add(cacheDuration)}
		changes.Unpin = []string{stepKey}
		changes.Pins = append(changes.Pins, cacheEntry)
	}
	return changes
}

// capture stores the sandbox's files as layer. The guest sends only what has changed since the snapshot baseID, or
// everything if baseID is empty.
func (s *stage) capture(ctx context.Context, layer *sandbox.Snapshot, baseID, stepKey string) error {
	capture, err := s.build.Snapshots.NewCapture(ctx, layer.ID)
	if err != nil {
		return err
	}
	defer capture.Close()

	req := &runnerpb.CaptureRequest{Owner: s.box.owner, Id: layer.ID, Base: baseID}
	if _, err := s.build.Fleet.Capture(ctx, s.box.runnerID, s.box.resources, req, nil); err != nil {
		return err
	}
	return s.build.Snapshots.StoreTree(ctx, layer, s.pins(stepKey, layer.ID), nil)
}

// startSandbox makes sure that the stage has a sandbox with its current files. The sandbox starts without a network.
func (s *stage) startSandbox(ctx context.Context) error {
	if s.box != nil {
		return nil
	}
	job := s.build.job
	spec := launcher.Spec{Isolation: job.Isolation, Resources: StepResources, Image: s.Image}
	spec.Resources.Memory = cmp.Or(job.Memory, StepResources.Memory)
	spec.Resources.Disk = max(StepResources.Disk, s.build.MaxSize)
	box, err := Boot(ctx, s.build.Fleet, spec, BootOptions{Name: job.ID, RootCertificate: s.build.Fleet.Trust})
	if err != nil {
		return err
	}
	s.box = box

	collecting, stopCollecting := context.WithCancel(context.WithoutCancel(ctx))
	s.stopCollecting = stopCollecting
	if !job.Shared {
		record := sandbox.Sandbox{ID: job.ID, Team: job.Team, Epoch: 1, Runner: box.runnerID}
		collectEvents := s.build.Log.Collector(box.client, record)
		go collectEvents(collecting)
	}

	if s.layer == nil {
		return nil
	}
	restore := func(ctx context.Context, stored []*snapshot.Stored) error {
		return relay.Pipe(
			func(w io.Writer) error { return stored[0].Replay(ctx, w) },
			func(r io.Reader) error { return box.guest.WriteLayer(ctx, r) },
		)
	}
	return s.build.Snapshots.Read(ctx, []*sandbox.Snapshot{s.layer}, restore)
}

// stopSandbox collects the last audit events of the stage's sandbox, if it has one, and removes that sandbox.
func (s *stage) stopSandbox(ctx context.Context) {
	if s.box == nil {
		return
	}
	s.build.Log.CatchUp(context.WithoutCancel(ctx), s.build.job.Team, s.build.job.ID)
	s.stopCollecting()
	s.box.Close()
	s.box = nil
}
