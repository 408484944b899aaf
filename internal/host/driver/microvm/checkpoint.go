package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/sys/sparse"
)

// maxStateSize is far more than the state of a microVM's devices takes.
const maxStateSize = 16 << 20

func (g *guest) Checkpoint(ctx context.Context, dir string) error {
	if err := g.checkpoint(ctx, dir); err != nil {
		return fmt.Errorf("%s failed to checkpoint the guest: %w", g.monitor, err)
	}
	return nil
}

// checkpoint fills the checkpoint directory dir. The monitor never gets a descriptor for any file in dir, so a
// compromised monitor cannot change the memory of the guests that later map those files.
func (g *guest) checkpoint(ctx context.Context, dir string) (err error) {
	if err := g.checkCheckpointSpace(ctx, dir); err != nil {
		return err
	}

	g.monitorMu.Lock()
	defer g.monitorMu.Unlock()

	memory, err := os.OpenFile(filepath.Join(dir, memoryFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, memory.Close()) }()

	if err := g.monitor.prepareSave(memory); err != nil {
		return err
	}

	saveErr := g.pauseAndSave(ctx, memory, dir)
	// The guest is resumed even after a failure. If that fails too, the guest is stopped, because a guest that stayed
	// paused would appear to be alive forever.
	if err := g.monitor.resume(context.WithoutCancel(ctx)); err != nil {
		g.Stop()
		return errors.Join(saveErr, err)
	}
	g.suspended = false
	if saveErr != nil {
		return saveErr
	}

	return g.monitor.finishSave(memory)
}

// pauseAndSave does the part of a checkpoint for which the guest must be paused, and leaves the guest paused.
func (g *guest) pauseAndSave(ctx context.Context, memory *os.File, dir string) error {
	if err := g.monitor.pause(ctx); err != nil {
		return err
	}
	if err := g.monitor.saveWhilePaused(ctx, memory); err != nil {
		return err
	}

	if err := g.copyOut(dir, stateFile, maxStateSize); err != nil {
		return err
	}
	for _, disk := range g.writableDisks() {
		if err := g.copyOut(dir, disk.file, disk.imageSize()); err != nil {
			return err
		}
	}
	return nil
}

// copyOut clones a file from the guest's directory into dir.
func (g *guest) copyOut(dir, name string, maxSize int64) error {
	if err := checkSize(g.path(name), maxSize); err != nil {
		return err
	}
	return sparse.CloneFile(filepath.Join(dir, name), g.path(name))
}

// checkSize rejects a file that has grown beyond maxSize, as any file that a compromised monitor can write might.
func checkSize(name string, maxSize int64) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if info.Size() > maxSize {
		return fmt.Errorf("the guest's %s file has grown to %d bytes", info.Name(), info.Size())
	}
	return nil
}

// checkCheckpointSpace returns errdefs.StorageFull unless dir has room for the guest's memory and disks.
func (g *guest) checkCheckpointSpace(ctx context.Context, dir string) error {
	disks, err := diskspace.Used(g.path(layerFile), g.path(outputLogFile))
	if err != nil {
		return err
	}
	written, err := g.Memory()
	if err != nil {
		return fmt.Errorf("measure the guest's memory: %w", err)
	}
	inherited, err := diskspace.UsedBy(g.baseMemory)
	if err != nil {
		return err
	}
	return g.spec.Reserve.Check(ctx, dir, disks+min(written.Guest+inherited, g.ramSize()))
}
