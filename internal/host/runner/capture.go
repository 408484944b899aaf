package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The contents of a capture's directory.
const (
	// LayerFile holds the guest's files, as the stream that the guest agent sent. The runner never parses it.
	LayerFile = "layer"
	// lastPassFile exists if the capture took two passes. Its stream refers to that of the first pass, in LayerFile.
	lastPassFile = "last-pass"
	// CheckpointDir holds the driver's checkpoint, if the capture includes memory.
	CheckpointDir = "checkpoint"
)

const (
	// freezeTimeout is how long a guest may take to freeze, and to answer one request to thaw.
	freezeTimeout     = 30 * time.Second
	thawRetryInterval = 100 * time.Millisecond
	checkpointTimeout = time.Hour
)

func (r *Runner) captureDir(id string) string {
	return filepath.Join(r.config.CaptureDir, filepath.Base(id))
}

// Capture writes the guest's files, and optionally its memory, to a directory from which the server stores them.
//
// The runner both freezes and thaws the guest, so that a crash of the server during a capture cannot leave the guest
// frozen. The guest stays frozen only if the capture succeeds and the request asks for that.
func (r *Runner) Capture(ctx context.Context, req *runnerpb.CaptureRequest) (*runnerpb.CaptureResponse, error) {
	m, err := r.machineFor(req.GetOwner())
	if err != nil {
		return nil, err
	}
	startedAt := time.Now()
	if err := r.lockCapture(ctx); err != nil {
		return nil, err
	}

	m.restoredSnapshot.Store(nil)
	c := &capture{runner: r, machine: m, req: req, res: &runnerpb.CaptureResponse{}, dir: r.captureDir(req.GetId())}
	err = c.run(ctx)
	froze := !c.frozenAt.IsZero()
	stayFrozen := err == nil && req.GetHold()
	if froze && !stayFrozen && c.thawedAt.IsZero() {
		go r.thawAndUnlock(m) //nolint:gosec // The thaw must outlive the call.
	} else {
		r.unlockCapture()
	}
	if err != nil {
		_ = r.unpinVolumes() // A pin that is left behind expires.
		return nil, explainOutOfSpace(err)
	}

	c.res.Frozen = durationpb.New(0)
	if froze {
		c.res.Running = durationpb.New(c.frozenAt.Sub(startedAt))
		c.res.Frozen = durationpb.New(cmp.Or(c.thawedAt, time.Now()).Sub(c.frozenAt))
	}
	return c.res, nil
}

// lockCapture waits until the previous capture has finished, including its thaw.
func (r *Runner) lockCapture(ctx context.Context) error {
	select {
	case r.captureLock <- struct{}{}:
		return nil
	case <-time.After(freezeTimeout):
		return freezeTimeoutError()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Runner) unlockCapture() { <-r.captureLock }

// capture holds the state of one call of Capture.
type capture struct {
	runner  *Runner
	machine *machine
	req     *runnerpb.CaptureRequest
	res     *runnerpb.CaptureResponse
	dir     string
	// frozenAt is when the guest was told to freeze, or zero if it has not been.
	frozenAt time.Time
	// thawedAt is zero unless the guest has thawed before the end of the capture.
	thawedAt time.Time
}

func (c *capture) run(ctx context.Context) error {
	// An earlier attempt may have left files behind when the server crashed.
	for _, name := range []string{LayerFile, lastPassFile, CheckpointDir} {
		if err := os.RemoveAll(filepath.Join(c.dir, name)); err != nil {
			return err
		}
	}

	frozenPass := guestapi.OnlyPass
	if c.req.GetBrief() && c.machine.agent.Capability() >= guestapi.TwoPassCapability {
		if !c.machine.hasOwnKernel {
			return c.runInstant(ctx)
		}
		complete, err := c.runFirstPass(ctx)
		if err != nil || complete {
			return err
		}
		frozenPass = guestapi.LastPass
	}

	if err := c.freeze(ctx); err != nil {
		return err
	}
	if err := c.runner.branchVolumes(c.req); err != nil {
		return err
	}
	if _, err := c.saveLayer(ctx, frozenPass); err != nil {
		return err
	}
	if c.req.GetMemory() {
		if err := c.saveCheckpoint(ctx); err != nil {
			return err
		}
	}
	return c.pinVolumes()
}

// runInstant saves the files under gVisor, where the guest agent cuts them at one instant before it sends any. So the
// guest is frozen only if its volumes must be pinned at the same instant, and never while the files are copied.
func (c *capture) runInstant(ctx context.Context) error {
	if !c.req.GetPinVolumes() {
		_, err := c.saveLayer(ctx, guestapi.OnlyPass)
		return err
	}

	if err := c.freeze(ctx); err != nil {
		return err
	}
	stream, err := c.requestLayer(ctx, guestapi.OnlyPass)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := c.pinVolumes(); err != nil {
		return err
	}
	c.tryToThaw(ctx)
	return c.copyLayer(ctx, stream, LayerFile)
}

// tryToThaw thaws the guest early. If that fails, the end of the capture keeps trying.
func (c *capture) tryToThaw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	if _, err := c.machine.agent.Agent.Thaw(ctx, &emptypb.Empty{}); err == nil {
		c.thawedAt = time.Now()
	}
}

// runFirstPass saves the files while the guest is running. If neither the files nor the volumes have changed, the
// capture is complete without a freeze, and shows the instant at which the pass began.
func (c *capture) runFirstPass(ctx context.Context) (complete bool, err error) {
	serialsBefore := c.runner.volumeSerials()
	unchanged, err := c.saveLayer(ctx, guestapi.FirstPass)
	if err != nil || !unchanged {
		return false, err
	}
	if err := c.pinVolumes(); err != nil {
		return false, err
	}
	return maps.Equal(serialsBefore, c.runner.volumeSerials()), nil
}

// freeze waits for the guest's answer even if ctx is canceled. Otherwise the thaw could overtake the freeze.
func (c *capture) freeze(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), freezeTimeout)
	defer cancel()

	c.runner.freezeCount.Add(1)
	c.frozenAt = time.Now()
	_, err := c.machine.agent.Agent.Freeze(ctx, &emptypb.Empty{})
	if ctx.Err() != nil {
		return freezeTimeoutError()
	}
	return err
}

func (c *capture) saveCheckpoint(ctx context.Context) error {
	dir := filepath.Join(c.dir, CheckpointDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}

	// The guest's kernel would keep writing the checkpoint after a cancellation, so even a canceled call waits for it.
	uncanceled, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkpointTimeout)
	defer cancel()
	err := c.machine.guest.Checkpoint(uncanceled, dir)
	if err != nil || ctx.Err() != nil {
		return fmt.Errorf("checkpoint the guest: %w", errors.Join(err, ctx.Err()))
	}

	c.res.Runtime = c.runner.config.Driver.Runtime()
	c.res.Names = c.runner.egress.Names().All()
	c.res.Generations, err = ListGenerations(dir)
	return err
}

func (c *capture) pinVolumes() error {
	if !c.req.GetPinVolumes() {
		return nil
	}
	serials, err := c.runner.pinVolumes()
	if err != nil {
		return err
	}
	c.res.VolumeSerials = serials
	return nil
}

// Thaw resumes a guest that a capture has left frozen. It returns without waiting, because a guest that does not
// answer could otherwise keep its sandbox in the state "pausing".
func (r *Runner) Thaw(_ context.Context, req *runnerpb.ThawRequest) (*emptypb.Empty, error) {
	m, err := r.machineFor(req.GetOwner())
	if err != nil {
		return nil, err
	}

	freezesSoFar := r.freezeCount.Load()
	go func() {
		r.captureLock <- struct{}{}
		if r.freezeCount.Load() != freezesSoFar {
			// A later capture has frozen the guest again, and decides for itself when to thaw.
			r.unlockCapture()
			return
		}
		r.thawAndUnlock(m)
	}()
	return &emptypb.Empty{}, nil
}

// thawAndUnlock retries until the guest has thawed or stopped, and then releases the capture lock.
func (r *Runner) thawAndUnlock(m *machine) {
	defer r.unlockCapture()

	// poll fails only if the guest has stopped, which Wait reports.
	_ = m.poll(context.Background(), thawRetryInterval, func() (bool, error) {
		ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
		defer cancel()
		if m.hasOwnKernel {
			_, _ = m.agent.Handshake(ctx) // This sets the guest's clock, which stands still during a checkpoint.
		}
		_, err := m.agent.Agent.Thaw(ctx, &emptypb.Empty{})
		return err == nil, nil
	})
}

// explainOutOfSpace replaces an error that is due to a full disk with an error for the user. It returns any other
// error, and nil, unchanged.
func explainOutOfSpace(err error) error {
	if !errdefs.IsOutOfSpace(err) {
		return err
	}
	return errdefs.New(errdefs.StorageFull, "the host's disk has no room for the sandbox's state").
		WithHint("free some space in the server's home directory")
}

func freezeTimeoutError() error {
	return errdefs.New(errdefs.Timeout, "the sandbox did not freeze within %v", freezeTimeout).
		WithHint("check whether it is overloaded with `paddock show`")
}
