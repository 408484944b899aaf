package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const snapshotPath = "/v1/snapshots/{snapshot}"

// SnapshotRef names a snapshot in the path.
type SnapshotRef struct {
	Snapshot string `path:"snapshot" doc:"The snapshot's ID or name"`
}

func (s *server) addSnapshotRoutes() {
	handle(s, s.pauseSandbox,
		newRoute("POST "+sandboxPath+"/pause", "pause-sandbox",
			"Save a sandbox with its memory, and release everything but its storage"))
	handle(s, s.resumeSandbox,
		newRoute("POST "+sandboxPath+"/resume", "resume-sandbox",
			"Resume a paused sandbox, or restart a failed sandbox from its latest snapshot"))
	handle(s, s.forkSandbox,
		newRoute("POST "+sandboxPath+"/fork", "fork-sandbox", "Create running copies of a sandbox, including its memory").
			withStatus(http.StatusCreated))
	handle(s, s.rewindSandbox,
		newRoute("POST "+sandboxPath+"/rewind", "rewind-sandbox",
			"Save a sandbox's current state, and return it to an earlier snapshot"))
	handle(s, s.previewRewind,
		newRoute("POST "+sandboxPath+"/rewind/preview", "preview-rewind",
			"Find out what a rewind would restore, and which processes it would end"))

	handle(s, s.createSnapshot,
		newRoute("POST "+sandboxPath+"/snapshots", "create-snapshot", "Take a snapshot, and wait until it is stored").
			withStatus(http.StatusCreated))
	handle(s, s.listSnapshots,
		newRoute("GET /v1/snapshots", "list-snapshots", "List snapshots, oldest first"))
	handle(s, s.getSnapshot,
		newRoute("GET "+snapshotPath, "get-snapshot", "Get a snapshot"))
	handle(s, s.deleteSnapshot,
		newRoute("DELETE "+snapshotPath, "delete-snapshot", "Delete a snapshot"))
}

// noSettings is a request body without fields. Declaring it makes huma reject a body with any field.
type noSettings struct{}

func (s *server) pauseSandbox(
	ctx context.Context, in *sandboxOptionalInput[noSettings],
) (*response[paddock.SandboxInfo], error) {
	box, err := s.Lifecycle.Pause(ctx, in.target(ctx))
	return respond(sandboxInfo, box, err)
}

func (s *server) resumeSandbox(
	ctx context.Context, in *sandboxOptionalInput[paddock.ResumeRequest],
) (*response[paddock.SandboxInfo], error) {
	body := valueOrZero(in.Body)
	req := lifecycle.ResumeRequest{TTL: (*time.Duration)(body.TTL), FilesOnly: body.FilesOnly}
	box, err := s.Lifecycle.Resume(ctx, in.target(ctx), req)
	return respond(sandboxInfo, box, err)
}

func (s *server) forkSandbox(
	ctx context.Context, in *sandboxOptionalInput[paddock.ForkRequest],
) (*pageResponse[paddock.SandboxInfo], error) {
	body := valueOrZero(in.Body)
	from, err := s.Agents.ResolveSnapshot(ctx, in.target(ctx), body.Snapshot, body.Session, body.Turn)
	if err != nil {
		return nil, err
	}
	req := lifecycle.ForkRequest{
		Count:    body.Count,
		Name:     body.Name,
		Numbered: body.Numbered,
		TTL:      (*time.Duration)(body.TTL),
		Labels:   body.Labels,
		Snapshot: from,
	}
	children, err := s.Lifecycle.Fork(ctx, in.target(ctx), req)
	return respondList(sandboxInfo, children, err)
}

func (s *server) rewindSandbox(
	ctx context.Context, in *sandboxOptionalInput[paddock.RewindRequest],
) (*response[paddock.RewindResult], error) {
	req, err := s.rewindRequest(ctx, in.target(ctx), valueOrZero(in.Body))
	if err != nil {
		return nil, err
	}
	rewound, err := s.Lifecycle.Rewind(ctx, in.target(ctx), req)
	return respond(rewindInfo, rewound, err)
}

func (s *server) previewRewind(
	ctx context.Context, in *sandboxOptionalInput[paddock.RewindRequest],
) (*response[paddock.RewindPreview], error) {
	req, err := s.rewindRequest(ctx, in.target(ctx), valueOrZero(in.Body))
	if err != nil {
		return nil, err
	}
	preview, err := s.History.PreviewRewind(ctx, in.target(ctx), req)
	return respond(previewInfo, preview, err)
}

// rewindRequest turns a turn or a step into the snapshot that it stands for.
func (s *server) rewindRequest(
	ctx context.Context, target sandboxes.Target, body paddock.RewindRequest,
) (lifecycle.RewindRequest, error) {
	to, err := s.Agents.ResolveSnapshot(ctx, target, body.Snapshot, body.Session, body.Turn)
	req := lifecycle.RewindRequest{Snapshot: to, Ago: time.Duration(body.Ago), FilesOnly: body.FilesOnly}
	if err != nil {
		return req, err
	}
	return s.History.ResolveBefore(ctx, target, req, body.Before)
}

func (s *server) createSnapshot(
	ctx context.Context, in *sandboxOptionalInput[paddock.SnapshotRequest],
) (*response[paddock.SnapshotInfo], error) {
	body := valueOrZero(in.Body)
	req := lifecycle.SnapshotRequest{Name: body.Name, FilesOnly: body.FilesOnly}
	snap, err := s.Lifecycle.Snapshot(ctx, in.target(ctx), req)
	return respond(snapshotInfo, snap, err)
}

type listSnapshotsInput struct {
	Paging

	Sandbox string `query:"sandbox" doc:"A sandbox's name or ID. An ID works even after the sandbox has been deleted."`
	Reason  string `query:"reason" enum:"requested,rolling,pause,fork,rewind,start,turn,move,before-step,after-step"`
}

func (s *server) listSnapshots(
	ctx context.Context, in *listSnapshotsInput,
) (*pageResponse[paddock.SnapshotInfo], error) {
	if in.Sandbox != "" {
		s.Lifecycle.CatchUpOnSteps(ctx, sandboxes.Target{Caller: caller(ctx), Ref: in.Sandbox})
	}
	filter := database.SnapshotFilter{Sandbox: in.Sandbox, Reason: sandbox.Reason(in.Reason)}
	fetch := func(page database.Page) ([]*sandbox.Snapshot, error) {
		return s.Snapshots.List(ctx, caller(ctx), filter, page)
	}
	sortKey := func(snap *sandbox.Snapshot) (time.Time, string) { return snap.CreatedAt, snap.ID }
	return respondPage(in.Paging, fetch, sortKey, snapshotInfo)
}

func (s *server) getSnapshot(ctx context.Context, in *SnapshotRef) (*response[paddock.SnapshotInfo], error) {
	snap, err := s.Snapshots.Get(ctx, caller(ctx), in.Snapshot)
	return respond(snapshotInfo, snap, err)
}

func (s *server) deleteSnapshot(ctx context.Context, in *SnapshotRef) (*none, error) {
	return nil, s.Snapshots.Delete(ctx, caller(ctx), in.Snapshot)
}

func snapshotInfo(snap *sandbox.Snapshot) paddock.SnapshotInfo {
	return paddock.SnapshotInfo{
		ID:        snap.ID,
		Name:      snap.Name,
		Sandbox:   snap.Sandbox,
		Lineage:   snap.Lineage,
		Parent:    snap.Parent,
		Reason:    string(snap.Reason),
		Steps:     convertAll(snap.Steps, func(step sandbox.Step) string { return step.ID }),
		Memory:    snap.HasMemory(),
		Durable:   !snap.Pending,
		Template:  snap.Template,
		Isolation: string(snap.Isolation),
		Image:     snap.Image,
		Files:     snap.Files,
		Unsettled: snap.Unstable,
		Size:      paddock.Size(snap.Size),
		Added:     paddock.Size(snap.Added),
		CreatedAt: snap.CreatedAt,
	}
}

func rewindInfo(rewound *lifecycle.Rewound) paddock.RewindResult {
	return paddock.RewindResult{
		Sandbox:      sandboxInfo(rewound.Sandbox),
		Snapshot:     rewound.Rewind.Snapshot,
		From:         rewound.Rewind.From,
		Memory:       rewound.Rewind.Memory,
		Undo:         rewound.Undo,
		Effects:      convertAll(rewound.Effects, effectInfo),
		TotalEffects: rewound.TotalEffects,
		Volumes:      writableVolumes(rewound.Sandbox),
	}
}

func previewInfo(preview *history.Preview) paddock.RewindPreview {
	return paddock.RewindPreview{
		Snapshot:      preview.Snapshot.ID,
		From:          preview.Snapshot.CreatedAt,
		Memory:        preview.Memory,
		EndsProcesses: preview.EndsProcesses,
		Processes:     convertAll(preview.Processes, processInfo),
	}
}

func effectInfo(effect *auditlog.Effect) paddock.Effect { return paddock.Effect(*effect) }

// writableVolumes returns the paths at which a sandbox can write to volumes.
func writableVolumes(box *sandbox.Sandbox) []string {
	return convertAll(volumes.Writable(box), func(index uint32) string { return box.Mounts[index].Path })
}

func recoveryInfo(recovery *sandbox.Recovery) *paddock.Recovery {
	if recovery == nil {
		return nil
	}
	return &paddock.Recovery{
		At:       recovery.At,
		Reason:   recovery.Reason,
		Cause:    recovery.Cause,
		Snapshot: recovery.Snapshot,
		From:     recovery.From,
		Memory:   recovery.Memory,
		Lost:     recovery.Describe(),
	}
}
