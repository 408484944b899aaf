package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// Start boots or restores the guest, and returns once it is ready to be claimed. It can be called only once.
func (r *Runner) Start(ctx context.Context, req *runnerpb.StartRequest) (*runnerpb.StartResponse, error) {
	if r.startCalled.Swap(true) {
		return nil, errdefs.New(errdefs.Conflict, "the runner has already been started")
	}
	if err := r.openVolumes(ctx, req); err != nil {
		return nil, err
	}
	m, restored, err := r.startMachine(ctx, req)
	if err != nil {
		return nil, err
	}

	// Nobody is waiting for a runner of the warm pool, so it has time to fault in the pages that a restore leaves on
	// disk. That is only an optimization, and may fail.
	if req.GetRehearse() {
		m.runWarmUpCommand(ctx)
		_ = m.runWarmUpCells(ctx, req.GetTemplate().GetWarm())
	}

	r.machine.Store(m)
	go m.syncClock(context.WithoutCancel(ctx))
	return &runnerpb.StartResponse{Restored: restored}, nil
}

// startMachine restores the sandbox's own checkpoint if the request has one. Otherwise it restores the template's warm
// checkpoint or, failing that, boots the template and saves a warm checkpoint for the next runner.
func (r *Runner) startMachine(ctx context.Context, req *runnerpb.StartRequest) (m *machine, restored bool, err error) {
	if req.GetRestore() != nil {
		m, err = r.restoreSandbox(ctx, req)
		return m, true, err
	}
	if req.GetBuild() || r.config.ColdBoot {
		m, err = r.bootTemplate(ctx, req)
		return m, false, err
	}

	warm := r.warmCheckpointFor(req)
	if warm.touch() {
		m, err = r.launch(ctx, req, warm.dir)
		if err == nil || ctx.Err() != nil || errdefs.IsOutOfSpace(err) {
			return m, true, explainOutOfSpace(err)
		}
		// This happens after a move to another kind of CPU, for example. A boot gives the same guest, only more slowly.
		slog.Warn("discarding a warm checkpoint", "error", err)
		warm.discard()
	}

	m, err = r.bootTemplate(ctx, req)
	if err != nil {
		return nil, false, err
	}
	if err := m.saveWarmCheckpoint(ctx, warm); err != nil {
		m.stop()
		return nil, false, err
	}
	return m, false, nil
}

// restoreSandbox restores a sandbox's checkpoint. The guest stays frozen, as it was captured, until it is claimed.
func (r *Runner) restoreSandbox(ctx context.Context, req *runnerpb.StartRequest) (*machine, error) {
	restore := req.GetRestore()
	if restore.GetRuntime() != r.config.Driver.Runtime() {
		return nil, errdefs.New(errdefs.Incompatible, "it was written by another runtime")
	}
	r.egress.Names().Restore(restore.GetNames())

	m, err := r.launch(ctx, req, filepath.Join(r.captureDir(restore.GetCapture()), CheckpointDir))
	if errors.Is(err, driver.ErrIncompatible) {
		return nil, errdefs.New(errdefs.Incompatible, "it was written on a CPU with features that this host lacks")
	}
	if errors.Is(err, driver.ErrMissingFile) {
		return nil, errdefs.New(errdefs.Incompatible, "its processes had a file open that is no longer in its volume")
	}
	if err != nil {
		return nil, explainOutOfSpace(err)
	}
	m.resumed = true
	m.restoredSnapshot.Store(new(restore.GetSnapshot()))
	return m, nil
}

// bootTemplate boots a guest and waits until its template is ready.
func (r *Runner) bootTemplate(ctx context.Context, req *runnerpb.StartRequest) (*machine, error) {
	m, err := r.launch(ctx, req, "")
	if err != nil {
		return nil, err
	}
	if err := m.setUpTemplate(ctx, req.GetTemplate()); err != nil {
		m.stop()
		return nil, err
	}
	return m, nil
}

// saveWarmCheckpoint checkpoints a freshly booted template. A failure to save is only logged, so an error means that
// the guest no longer answers.
func (m *machine) saveWarmCheckpoint(ctx context.Context, warm warmCheckpoint) error {
	m.runWarmUpCommand(ctx)
	m.agent.Close() // A connection in the checkpoint would be dead in every guest that is restored from it.

	err := warm.save(func(dir string) error { return m.guest.Checkpoint(diskspace.Automatic(ctx), dir) })
	if err != nil {
		slog.Warn("cannot save a warm checkpoint", "error", err)
	}
	return m.awaitAgent(ctx)
}

// launch restores a checkpoint, or boots if checkpointDir is "". It returns a machine whose agent answers.
func (r *Runner) launch(ctx context.Context, req *runnerpb.StartRequest, checkpointDir string) (*machine, error) {
	spec := r.newSpec(req.GetTemplate().GetImage(), req.GetShape())
	guest, err := r.startGuest(ctx, spec, checkpointDir)
	if err != nil {
		return nil, err
	}
	m, err := r.newMachine(guest, req)
	if err != nil {
		return nil, err
	}

	if err := m.awaitAgent(ctx); err != nil {
		m.stop()
		return nil, err
	}
	if err := m.guardDisks(ctx); err != nil {
		m.stop()
		return nil, fmt.Errorf("limit the guest's disks: %w", err)
	}
	return m, nil
}
