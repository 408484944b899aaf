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

// volumeWait allows for a write from outside that is under way.
const volumeWait = 20 * time.Second

// BranchName is that of the working copy which a capture makes of a sandbox's i'th volume.
func BranchName(capture string, i int) string { return fmt.Sprint(filepath.Base(capture), ".", i) }

// mountsOnHost is true of gVisor, whose own FUSE cannot map a file.
func (r *Runner) mountsOnHost() bool { return r.config.Wall == sandbox.BackendGVisor }

// openVolumes holds them until the runner ends.
func (r *Runner) openVolumes(ctx context.Context, req *runnerpb.StartRequest) error {
	ctx, cancel := context.WithTimeout(ctx, volumeWait)
	defer cancel()
	for _, v := range req.GetVolumes() {
		c, err := volume.Open(ctx, volume.Options{
			Dir: filepath.Join(r.config.VolumeDir, filepath.Base(v.GetId())), Key: v.GetKey(), Size: v.GetSize(),
			ReadOnly: v.GetReadOnly(), Reserve: r.config.Reserve,
		})
		if errors.Is(err, volume.ErrBusy) {
			return errdefs.New(errdefs.VolumeInUse, "the volume for %s is being written from outside", v.GetPath()).WithHint("try again when that has ended")
		} else if err == nil && (req.GetRestore() == nil || r.mountsOnHost()) { // gVisor keeps a removed file in its checkpoint
			err = c.DropOrphans()
		}
		if err != nil {
			return err
		}
		r.mounts = append(r.mounts, &guestpb.Mount{Path: v.GetPath(), ReadOnly: v.GetReadOnly()})
		r.volumes = append(r.volumes, c)
		if !v.GetReadOnly() {
			go tidy(c)
		}
	}
	if len(r.volumes) == 0 || !r.mountsOnHost() {
		return nil
	}
	r.mounted = filepath.Join(r.config.Dir, "volumes")
	if err := os.Mkdir(r.mounted, 0o755); err != nil {
		return err
	}
	return volumefs.Serve(r.mounted, r.volumes.Answer, false)
}

func tidy(c *volume.Copy) {
	for range time.Tick(time.Second) {
		if err := c.Tidy(); err != nil {
			slog.Warn("cannot delete a volume's removed files", "error", err)
			time.Sleep(time.Minute)
		}
	}
}

// serveVolumes keeps connections to the mount within a guest, for as long as that lives.
func (r *Runner) serveVolumes(m *machine) {
	if len(r.volumes) == 0 || r.mountsOnHost() {
		return
	}
	for range volumefs.Lines {
		go m.poll(context.Background(), 50*time.Millisecond, func() (bool, error) { //nolint:errcheck // it ends with the guest
			if conn, err := m.gateway.Dial(context.Background(), guestnet.VolumePort); err == nil {
				_ = volumefs.Attend(conn, r.volumes.Answer)
				_ = conn.Close()
			}
			return false, nil
		})
	}
}

func (r *Runner) branchVolumes(req *runnerpb.CaptureRequest) (err error) {
	for _, i := range req.GetBranch() {
		if err == nil && int(i) < len(r.volumes) {
			err = r.volumes[i].Branch(filepath.Join(r.config.VolumeDir, BranchName(req.GetId(), int(i))))
		}
	}
	return err
}

// writableVolumes returns the volumes that the guest may write, by their places.
func (r *Runner) writableVolumes() map[uint32]*volume.Copy {
	writable := map[uint32]*volume.Copy{}
	for i, c := range r.volumes {
		if !r.mounts[i].GetReadOnly() {
			writable[uint32(i)] = c
		}
	}
	return writable
}

func (r *Runner) volumeSerials() map[uint32]int64 {
	serials := map[uint32]int64{}
	for place, c := range r.writableVolumes() {
		serials[place] = c.Serial()
	}
	return serials
}

// pinVolumes keeps the writable volumes as they are now for control to store, and returns their serials.
func (r *Runner) pinVolumes() (map[uint32]int64, error) {
	serials := map[uint32]int64{}
	for place, c := range r.writableVolumes() {
		serial, err := c.PinSnapshot()
		if err != nil {
			return nil, err
		}
		serials[place] = serial
	}
	return serials, nil
}

func (r *Runner) unpinVolumes() error {
	for _, c := range r.writableVolumes() {
		if err := c.UnpinSnapshot(); err != nil {
			return fmt.Errorf("unpin a volume: %w", err)
		}
	}
	return nil
}

// UnpinVolumes lets the volumes stop keeping their pages from the last capture.
func (r *Runner) UnpinVolumes(_ context.Context, req *runnerpb.UnpinVolumesRequest) (*emptypb.Empty, error) {
	if _, err := r.ownedBy(req.GetOwner()); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, r.unpinVolumes()
}
