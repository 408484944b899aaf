package runner

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// What a capture's folder holds.
const (
	// LayerFile is the guest's stream of its files, which the runner never parses.
	LayerFile = "layer"
	// CheckpointDir has the driver's files.
	CheckpointDir = "checkpoint"
)

// freezeTimeout bounds a guest's freezing and thawing.
const freezeTimeout = 30 * time.Second

func (r *Runner) captureDir(id string) string {
	return filepath.Join(r.config.CaptureDir, filepath.Base(id))
}

// Capture is the runner's from freeze to thaw, so that no death of control leaves a guest frozen.
func (r *Runner) Capture(ctx context.Context, req *runnerpb.CaptureRequest) (*runnerpb.CaptureResponse, error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	c := &capture{runner: r, machine: m, req: req, res: &runnerpb.CaptureResponse{}}
	c.dir = r.captureDir(req.GetId())
	c.began = time.Now()
	select {
	case r.capturing <- struct{}{}:
	case <-time.After(freezeTimeout):
		return nil, errStuck()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err = c.run(ctx)
	frozen := !c.frozenAt.IsZero()
	if frozen && (err != nil || !req.GetHold()) {
		go r.thaw(m) //nolint:gosec // the thaw must outlive the call
	} else {
		<-r.capturing
	}
	if err != nil {
		_ = r.unpinVolumes() // a pin that is left expires
		return nil, blameDisk(err)
	}
	c.res.Frozen = durationpb.New(0)
	if frozen {
		c.res.Running = durationpb.New(c.frozenAt.Sub(c.began))
		c.res.Frozen = durationpb.New(time.Since(c.frozenAt))
	}
	return c.res, nil
}

// capture is one call of Capture.
type capture struct {
	runner  *Runner
	machine *machine
	req     *runnerpb.CaptureRequest
	res     *runnerpb.CaptureResponse
	dir     string
	// frozenAt is when the guest was told to freeze, if it has been.
	began, frozenAt time.Time
}

func (c *capture) run(ctx context.Context) error {
	for _, name := range []string{LayerFile, lastPassFile, CheckpointDir} { // of a try whose server died
		if err := os.RemoveAll(filepath.Join(c.dir, name)); err != nil {
			return err
		}
	}
	pass := guestapi.OnlyPass
	if c.req.GetBrief() && c.machine.agent.Capability() >= guestapi.TwoPassCapability {
		if complete, err := c.firstPass(ctx); complete || err != nil {
			return err
		}
		pass = guestapi.LastPass
	}
	if err := c.freeze(ctx); err != nil {
		return err
	}
	if err := c.runner.branchVolumes(c.req); err != nil {
		return err
	}
	if _, err := c.machine.spoolLayer(ctx, c.req, c.dir, pass); err != nil {
		return err
	}
	if c.req.GetMemory() {
		if err := c.checkpoint(ctx); err != nil {
			return err
		}
	}
	return c.pinVolumes()
}

// firstPass reads the files while the guest runs. If neither they nor the volumes have changed, the capture is
// complete: it is of the instant at which the pass began.
func (c *capture) firstPass(ctx context.Context) (complete bool, err error) {
	before := c.runner.volumeSerials()
	unchanged, err := c.machine.spoolLayer(ctx, c.req, c.dir, guestapi.FirstPass)
	if err != nil || !unchanged {
		return false, err
	}
	if err := c.pinVolumes(); err != nil {
		return false, err
	}
	return maps.Equal(before, c.runner.volumeSerials()), nil
}

// freeze waits for the guest's answer even if control has gone. Otherwise the thaw could overtake the freeze.
func (c *capture) freeze(ctx context.Context) error {
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), freezeTimeout)
	defer cancel()
	c.runner.freezes.Add(1)
	c.frozenAt = time.Now()
	_, err := c.machine.agent.Agent.Freeze(limited, &emptypb.Empty{})
	if limited.Err() != nil {
		return errStuck()
	}
	return err
}

func (c *capture) checkpoint(ctx context.Context) error {
	dir := filepath.Join(c.dir, CheckpointDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	// The guest's kernel would go on writing, so a call that has ended waits for it too.
	whole, giveUp := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
	defer giveUp()
	if err := errors.Join(c.machine.guest.Checkpoint(whole, dir), ctx.Err()); err != nil {
		return err
	}
	c.res.Runtime = c.runner.config.Driver.Runtime()
	c.res.Names = c.runner.egress.Names().All()
	return nil
}

func (c *capture) pinVolumes() (err error) {
	if c.req.GetPinVolumes() {
		c.res.VolumeSerials, err = c.runner.pinVolumes()
	}
	return err
}

func blameDisk(err error) error {
	if errdefs.IsOutOfSpace(err) {
		return errdefs.New(errdefs.StorageFull, "the host's disk has no room for the sandbox's state").WithHint("free some space in the server's home")
	}
	return err
}

func errStuck() error {
	return errdefs.New(errdefs.Timeout, "the sandbox did not stand still within %v", freezeTimeout).WithHint("see whether it is overloaded with `paddock show`")
}

// thaw keeps at it until the guest answers or dies, and then lets the next capture in.
func (r *Runner) thaw(m *machine) {
	defer func() { <-r.capturing }()
	_ = m.poll(context.Background(), 100*time.Millisecond, func() (bool, error) {
		ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
		defer cancel()
		if m.ownKernel {
			_, _ = m.agent.Handshake(ctx) // a checkpoint stops its clock
		}
		_, err := m.agent.Agent.Thaw(ctx, &emptypb.Empty{})
		return err == nil, nil
	})
}

// Thaw does not wait for the guest, which could then hold its sandbox in Pausing.
func (r *Runner) Thaw(_ context.Context, req *runnerpb.ThawRequest) (*emptypb.Empty, error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	asked := r.freezes.Load()
	go func() {
		r.capturing <- struct{}{}
		if r.freezes.Load() == asked {
			r.thaw(m)
		} else {
			<-r.capturing // a later freeze has its own end
		}
	}()
	return &emptypb.Empty{}, nil
}

// restore brings up a sandbox's checkpoint, frozen as it was captured.
func (r *Runner) restore(ctx context.Context, req *runnerpb.StartRequest) (*machine, error) {
	from := req.GetRestore()
	if from.GetRuntime() != r.config.Driver.Runtime() {
		return nil, errdefs.New(errdefs.Incompatible, "it was written by another runtime")
	}
	r.egress.Names().Restore(from.GetNames())
	m, err := r.launch(ctx, req, filepath.Join(r.captureDir(from.GetCapture()), CheckpointDir))
	switch {
	case errors.Is(err, driver.ErrIncompatible):
		return nil, errdefs.New(errdefs.Incompatible, "it was written on a CPU with features that this host lacks")
	case errors.Is(err, driver.ErrMissingFile):
		return nil, errdefs.New(errdefs.Incompatible, "its processes had something open that is no longer in its volume")
	case err == nil:
		m.resumed = true
	}
	return m, blameDisk(err)
}
