package runners

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// dropTimeout bounds the removal of a capture from a runner's host.
const dropTimeout = 5 * time.Second

// otherHosts is the placement of runners that are pods. Their files must be sent and fetched, and a runner that cannot
// be reached may still be alive, so each has a deadline that the server keeps renewing.
type otherHosts struct {
	fleet  *Fleet
	remote launcher.Remote
}

// maxParallelStarts is high because the nodes do the work.
func (otherHosts) maxParallelStarts() int { return 512 }

func (otherHosts) prepareRestore(context.Context, launcher.Spec) {}

func (h otherHosts) stage(
	ctx context.Context, spec launcher.Spec, request *runnerpb.StartRequest, launched bool,
) (bool, func(), error) {
	if !launched {
		if err := h.remote.Launch(ctx, spec); err != nil {
			return false, nil, err
		}
	}
	cleanUp := func() {}
	if name := request.GetRestore().GetCapture(); name != "" {
		capture := launcher.Dir{Kind: launcher.Captures, Name: name}
		if err := h.remote.SendDir(ctx, spec.ID, capture); err != nil {
			return true, nil, fmt.Errorf("send the checkpoint to the runner: %w", err)
		}
		cleanUp = func() { _ = h.remote.RemoveDir(ctx, spec.ID, capture) } // it goes with the runner at the latest
	}
	for _, volume := range request.GetVolumes() {
		if err := h.fleet.SendVolume(ctx, spec.ID, volume); err != nil {
			return true, nil, fmt.Errorf("send a volume to the runner: %w", err)
		}
	}
	return true, cleanUp, nil
}

func (h otherHosts) capture(
	ctx context.Context, client *runner.Client, id string, resources sandbox.Resources,
	request *runnerpb.CaptureRequest, known KnownGenerations,
) (*runnerpb.CaptureResponse, error) {
	capture := launcher.Dir{Kind: launcher.Captures, Name: request.GetId()}
	var branches []launcher.Dir
	for _, mount := range request.GetBranch() {
		name := runner.BranchName(request.GetId(), int(mount))
		branches = append(branches, launcher.Dir{Kind: launcher.Volumes, Name: name})
	}
	defer h.drop(ctx, id, append([]launcher.Dir{capture}, branches...))

	if err := h.remote.SendDir(ctx, id, capture); err != nil {
		return nil, fmt.Errorf("make the capture's directory on the runner's host: %w", err)
	}
	response, err := client.Capture(ctx, request)
	if err != nil {
		return nil, err
	}
	var leave []string
	if len(response.GetGenerations()) > 0 {
		names, err := known(response.GetGenerations())
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			leave = append(leave, path.Join(runner.CheckpointDir, name))
		}
	}
	// A checkpoint contains the disk, and the same files come beside it as a layer. Generations also have dead pages.
	captureLimit := 4*resources.Disk + 3*resources.HardMemory()
	if err := h.remote.FetchDir(ctx, id, capture, captureLimit, leave...); err != nil {
		return nil, fmt.Errorf("fetch the capture: %w", err)
	}
	for _, branch := range branches {
		if err := h.remote.FetchDir(ctx, id, branch, volume.MaxDiskUsage(sandbox.MaxVolumeSize)); err != nil {
			return nil, fmt.Errorf("fetch the branch of a volume: %w", err)
		}
	}
	return response, nil
}

func (h otherHosts) drop(ctx context.Context, id string, directories []launcher.Dir) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
	defer cancel()
	for _, directory := range directories {
		_ = h.remote.RemoveDir(ctx, id, directory) // it goes with the runner at the latest
	}
}

// renew renews only while this replica is known to be a member, so that one which was fenced keeps no guest alive.
func (h otherHosts) renew(ctx context.Context, id string) error {
	return h.remote.ExtendDeadline(ctx, id, h.fleet.Replicas.HeartbeatFresh)
}

func (h otherHosts) keepRenewing(ctx context.Context, id string) {
	failing := false
	for {
		interval := h.remote.FenceTimeout() / 8
		if failing {
			interval = time.Second
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		err := h.renew(ctx, id)
		if err != nil && !failing && ctx.Err() == nil && h.fleet.Replicas.HeartbeatFresh() {
			slog.Warn("cannot renew a runner's deadline", "runner", id, "error", err)
		}
		failing = err != nil
	}
}

func (h otherHosts) awaitFenced(ctx context.Context, id string) error {
	return h.remote.WaitStopped(ctx, id)
}

func (h otherHosts) evicted(id string) bool { return h.remote.Evicting(id) }

// disownOrphans runs in the leader alone. It leaves a runner that no record names to the replica that launched it, for
// as long as that replica is a member: the runner is then in a warm pool, a build or a start. After an error it gives
// up until the next round.
func (h otherHosts) disownOrphans(ctx context.Context, db Database) {
	if !h.fleet.Replicas.IsLeader() {
		return
	}
	placed := h.remote.Placements() // before the records, so that no runner is newer than they are
	live, err := db.LiveSandboxes(ctx)
	if err != nil {
		return
	}
	inUse := map[string]bool{}
	for _, box := range live {
		inUse[box.Runner] = true
	}

	isMember := map[string]bool{}
	for _, runner := range placed {
		if inUse[runner.ID] {
			continue
		}
		if _, known := isMember[runner.Replica]; !known {
			if isMember[runner.Replica], err = h.fleet.Replicas.IsMember(ctx, runner.Replica); err != nil {
				return
			}
		}
		_, err := db.SandboxInAnyTeam(ctx, runner.ID)
		namedByRecord := err == nil
		if namedByRecord || !isMember[runner.Replica] {
			h.fleet.Disown(runner.ID)
		}
	}
}
