package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/storage/volume/volumefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const (
	// openVolumesTimeout gives a write through the API, which locks the volume, time to finish.
	openVolumesTimeout   = 20 * time.Second
	volumeRedialInterval = 50 * time.Millisecond
)

// BranchName returns the name of the working copy that a capture makes of the sandbox's volume with some index.
func BranchName(captureID string, index int) string {
	return fmt.Sprintf("%s.%d", filepath.Base(captureID), index)
}

// mountsVolumesOnHost reports whether volumes are mounted on the host and passed into the guest. That is needed for
// gVisor, whose own FUSE cannot map a file into memory. A microVM mounts its volumes itself.
func (r *Runner) mountsVolumesOnHost() bool { return r.config.Backend == sandbox.BackendGVisor }

// openVolumes opens the working copies of the sandbox's volumes. They stay open until the runner exits.
func (r *Runner) openVolumes(ctx context.Context, req *runnerpb.StartRequest) error {
	ctx, cancel := context.WithTimeout(ctx, openVolumesTimeout)
	defer cancel()

	// An orphan is a file that was removed while it was open. A microVM that is restored may still have it open, whereas
	// gVisor keeps such a file in its checkpoint.
	keepOrphans := req.GetRestore() != nil && !r.mountsVolumesOnHost()
	for _, spec := range req.GetVolumes() {
		workingCopy, err := r.openVolume(ctx, spec, keepOrphans)
		if err != nil {
			return err
		}
		r.mounts = append(r.mounts, &guestpb.Mount{Path: spec.GetPath(), ReadOnly: spec.GetReadOnly()})
		r.volumes = append(r.volumes, workingCopy)
		if !spec.GetReadOnly() {
			go deleteRemovedFiles(workingCopy)
		}
	}

	if len(r.volumes) == 0 || !r.mountsVolumesOnHost() {
		return nil
	}
	r.hostMountDir = filepath.Join(r.config.Dir, "volumes")
	if err := os.Mkdir(r.hostMountDir, 0o755); err != nil {
		return err
	}
	if err := volumefs.Mount(r.hostMountDir, r.volumes.Handle, false); err != nil {
		return fmt.Errorf("mount the volumes: %w", err)
	}
	return nil
}

func (r *Runner) openVolume(ctx context.Context, spec *runnerpb.Volume, keepOrphans bool) (*volume.WorkingCopy, error) {
	workingCopy, err := volume.Open(ctx, volume.Options{
		Dir:      filepath.Join(r.config.VolumeDir, filepath.Base(spec.GetId())),
		Key:      spec.GetKey(),
		Size:     spec.GetSize(),
		ReadOnly: spec.GetReadOnly(),
		Reserve:  r.config.Reserve,
	})
	if errors.Is(err, volume.ErrBusy) {
		return nil, errdefs.New(errdefs.VolumeInUse, "the volume for %s is being written from outside", spec.GetPath()).
			WithHint("try again when that write has finished")
	}
	if err != nil {
		return nil, fmt.Errorf("open the volume for %s: %w", spec.GetPath(), err)
	}

	if !keepOrphans {
		if err := workingCopy.DropOrphans(); err != nil {
			return nil, fmt.Errorf("drop the orphaned files of the volume for %s: %w", spec.GetPath(), err)
		}
	}
	return workingCopy, nil
}

// deleteRemovedFiles frees the space of a volume's removed files, until the runner exits.
func deleteRemovedFiles(workingCopy *volume.WorkingCopy) {
	for range time.Tick(time.Second) {
		if err := workingCopy.ReclaimSpace(); err != nil {
			slog.Warn("cannot delete a volume's removed files", "error", err)
			time.Sleep(time.Minute)
		}
	}
}

// serveVolumesToGuest answers the file operations of a guest that mounts its volumes itself.
func (r *Runner) serveVolumesToGuest(m *machine) {
	if len(r.volumes) == 0 || r.mountsVolumesOnHost() {
		return
	}
	for range volumefs.Connections {
		go r.serveVolumeConnection(m)
	}
}

// serveVolumeConnection serves one connection to the guest's mount, and reconnects until the guest stops.
func (r *Runner) serveVolumeConnection(m *machine) {
	for {
		if conn, err := m.network.Dial(context.Background(), guestnet.VolumePort); err == nil {
			_ = volumefs.ServeConn(conn, r.volumes.Handle) // Whatever has ended the connection, the remedy is to reconnect.
			_ = conn.Close()
		}
		if !m.sleep(volumeRedialInterval) {
			return
		}
	}
}

// branchVolumes copies the volumes that a capture asks for, under the names that BranchName gives.
func (r *Runner) branchVolumes(req *runnerpb.CaptureRequest) error {
	for _, index := range req.GetBranch() {
		if int(index) >= len(r.volumes) {
			continue
		}
		dir := filepath.Join(r.config.VolumeDir, BranchName(req.GetId(), int(index)))
		if err := r.volumes[index].Branch(dir); err != nil {
			return fmt.Errorf("branch a volume: %w", err)
		}
	}
	return nil
}

// writableVolumes returns the volumes that the guest may write to, by their index among the sandbox's mounts.
func (r *Runner) writableVolumes() map[uint32]*volume.WorkingCopy {
	writable := map[uint32]*volume.WorkingCopy{}
	for i, workingCopy := range r.volumes {
		if !r.mounts[i].GetReadOnly() {
			writable[uint32(i)] = workingCopy
		}
	}
	return writable
}

// volumeSerials returns the serial number of each writable volume, which changes with every write.
func (r *Runner) volumeSerials() map[uint32]int64 {
	serials := map[uint32]int64{}
	for index, workingCopy := range r.writableVolumes() {
		serials[index] = workingCopy.Serial()
	}
	return serials
}

// pinVolumes preserves the current contents of the writable volumes for the server to store, and returns their serial
// numbers.
func (r *Runner) pinVolumes() (map[uint32]int64, error) {
	serials := map[uint32]int64{}
	for index, workingCopy := range r.writableVolumes() {
		serial, err := workingCopy.PinSnapshot()
		if err != nil {
			return nil, fmt.Errorf("pin a volume: %w", err)
		}
		serials[index] = serial
	}
	return serials, nil
}

func (r *Runner) unpinVolumes() error {
	for _, workingCopy := range r.writableVolumes() {
		if err := workingCopy.UnpinSnapshot(); err != nil {
			return fmt.Errorf("unpin a volume: %w", err)
		}
	}
	return nil
}

// UnpinVolumes releases the contents that the last capture has pinned. It does nothing if there are none.
func (r *Runner) UnpinVolumes(_ context.Context, req *runnerpb.UnpinVolumesRequest) (*emptypb.Empty, error) {
	if _, err := r.machineFor(req.GetOwner()); err != nil {
		return nil, err
	}
	if err := r.unpinVolumes(); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, nil
}
