package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/driver"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/runnerpb"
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
func (r *Runner) Capture(ctx context.Context, req *runnerpb.CaptureRequest) (res *runnerpb.CaptureResponse, err error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	select {
	case r.capturing <- struct{}{}:
	case <-limited.Done():
		return nil, errStuck()
	}
	defer func() {
		if err == nil && req.GetHold() || req.GetLive() {
			<-r.capturing
		} else {
			go r.thaw(m)
		}
	}()
	if !req.GetLive() {
		r.freezes.Add(1)
		if _, err := m.agent.Agent.Freeze(limited, &emptypb.Empty{}); limited.Err() != nil {
			return nil, errStuck()
		} else if err != nil {
			return nil, err
		}
	}
	if err := r.branchVolumes(req); err != nil {
		return nil, blameDisk(err)
	}
	dir := r.captureDir(req.GetId())
	_, _ = os.Remove(filepath.Join(dir, LayerFile)), os.RemoveAll(filepath.Join(dir, CheckpointDir)) // of a try whose server died
	if err := m.spoolLayer(ctx, req, filepath.Join(dir, LayerFile)); err != nil || !req.GetMemory() {
		return &runnerpb.CaptureResponse{}, blameDisk(err)
	}
	dir = filepath.Join(dir, CheckpointDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, blameDisk(err)
	}
	// The guest's kernel would go on writing, so a call that has ended waits for it too.
	whole, giveUp := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
	defer giveUp()
	if err := errors.Join(m.guest.Checkpoint(whole, dir), ctx.Err()); err != nil {
		return nil, blameDisk(err)
	}
	return &runnerpb.CaptureResponse{Runtime: r.config.Driver.Runtime(), Names: r.egress.Names().All()}, nil
}

func blameDisk(err error) error {
	if fault.OutOfSpace(err) {
		return fault.New(fault.StorageFull, "the host's disk has no room for the sandbox's state").Next("free some space in the server's home")
	}
	return err
}

func (m *machine) spoolLayer(ctx context.Context, req *runnerpb.CaptureRequest, name string) error {
	const roomForNames = 512 << 20
	stream, err := m.agent.ReadLayer(ctx, req.GetId(), req.GetBase(), m.shape.Disk+m.shape.Disk/64+roomForNames)
	if err != nil {
		return err
	}
	defer stream.Close()
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, stream, make([]byte, 256<<10))
	return errors.Join(err, f.Close())
}

func errStuck() error {
	return fault.New(fault.Timeout, "the sandbox did not stand still within %v", freezeTimeout).Next("see whether it is overloaded with `paddock show`")
}

// thaw keeps at it until the guest answers or dies, and then lets the next capture in.
func (r *Runner) thaw(m *machine) {
	defer func() { <-r.capturing }()
	_ = m.poll(context.Background(), 100*time.Millisecond, func() (bool, error) {
		ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
		defer cancel()
		if m.ownKernel {
			_, _ = m.agent.Greet(ctx) // a checkpoint stops its clock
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
		if r.capturing <- struct{}{}; r.freezes.Load() == asked {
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
		return nil, fault.New(fault.Incompatible, "it was written by another runtime")
	}
	r.egress.Names().Restore(from.GetNames())
	m, err := r.launch(ctx, req, filepath.Join(r.captureDir(from.GetCapture()), CheckpointDir))
	switch {
	case errors.Is(err, driver.ErrIncompatible):
		return nil, fault.New(fault.Incompatible, "it was written on a CPU with features that this host lacks")
	case errors.Is(err, driver.ErrMissingFile):
		return nil, fault.New(fault.Incompatible, "its processes had something open that is no longer in its volume")
	case err == nil:
		m.resumed = true
	}
	return m, blameDisk(err)
}

// Activity takes the guest's word on its commands. A guest that lies only stays awake, as it could by being busy.
func (r *Runner) Activity(ctx context.Context, req *runnerpb.ActivityRequest) (*runnerpb.ActivityResponse, error) {
	m, err := r.ownedBy(req.GetOwner())
	if err != nil {
		return nil, err
	}
	guest, err := m.agent.Agent.Activity(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	m.remember(ctx)
	open, ever := r.egress.Flows()
	return &runnerpb.ActivityResponse{
		CpuTime: guest.GetCpuTime(), Connections: open, Flows: ever,
		Processes: guest.GetProcesses(), LiveCommands: guest.GetLiveCommands(),
	}, nil
}
