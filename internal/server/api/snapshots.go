package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const sandboxPath, snapshotPath = "/v1/sandboxes/{sandbox}", "/v1/snapshots/{snapshot}"

type (
	// InSnapshot is the path of a call about one snapshot.
	InSnapshot struct {
		Snapshot string `path:"snapshot" doc:"An ID or name"`
	}
	// stepInput is a call about a sandbox whose body may be left out.
	stepInput[T any] struct {
		InSandbox

		Body *T
	}
	noSettings         struct{}
	listSnapshotsInput struct {
		Paging

		Sandbox string `query:"sandbox" doc:"A name, or an ID that may be a deleted sandbox's"`
		Reason  string `query:"reason" enum:"requested,rolling,pause,fork,rewind,start,turn,move"`
	}
)

func (s *server) snapshotRoutes() {
	handle(s, operation("POST "+sandboxPath+"/pause", "pause-sandbox", "Save a sandbox whole, and release all but its storage"),
		func(ctx context.Context, in *stepInput[noSettings]) (*reply[paddock.SandboxInfo], error) {
			return answer(sandboxInfo)(s.Lifecycle.Pause(ctx, in.target(ctx)))
		})
	handle(s, operation("POST "+sandboxPath+"/resume", "resume-sandbox", "Wake a sandbox, or take one that has failed back to its newest snapshot"),
		func(ctx context.Context, in *stepInput[paddock.ResumeRequest]) (*reply[paddock.SandboxInfo], error) {
			req := body(in.Body)
			return answer(sandboxInfo)(s.Lifecycle.Resume(ctx, in.target(ctx), lifecycle.ResumeRequest{TTL: (*time.Duration)(req.TTL), FilesOnly: req.FilesOnly}))
		})
	fork := operation("POST "+sandboxPath+"/fork", "fork-sandbox", "Make running copies of a sandbox, with its memory")
	fork.DefaultStatus = http.StatusCreated
	handle(s, fork, func(ctx context.Context, in *stepInput[paddock.ForkRequest]) (*reply[paddock.Page[paddock.SandboxInfo]], error) {
		req := body(in.Body)
		from, err := s.Agents.ResolveSnapshot(ctx, in.target(ctx), req.Snapshot, req.Session, req.Turn)
		if err != nil {
			return nil, err
		}
		return answer(wholeList(sandboxInfo))(s.Lifecycle.Fork(ctx, in.target(ctx), lifecycle.ForkRequest{Count: req.Count, TTL: (*time.Duration)(req.TTL), Labels: req.Labels, Snapshot: from}))
	})
	handle(s, operation("POST "+sandboxPath+"/rewind", "rewind-sandbox", "Put a sandbox back to a snapshot, after saving the present"),
		func(ctx context.Context, in *stepInput[paddock.RewindRequest]) (*reply[paddock.RewindResult], error) {
			req := body(in.Body)
			to, err := s.Agents.ResolveSnapshot(ctx, in.target(ctx), req.Snapshot, req.Session, req.Turn)
			if err != nil {
				return nil, err
			}
			return answer(rewindResult)(s.Lifecycle.Rewind(ctx, in.target(ctx), lifecycle.RewindRequest{Snapshot: to, Ago: time.Duration(req.Ago), FilesOnly: req.FilesOnly}))
		})
	create := operation("POST "+sandboxPath+"/snapshots", "create-snapshot", "Take a snapshot, and wait until it is stored")
	create.DefaultStatus = http.StatusCreated
	handle(s, create, func(ctx context.Context, in *stepInput[paddock.SnapshotRequest]) (*reply[paddock.SnapshotInfo], error) {
		req := body(in.Body)
		return answer(snapshotInfo)(s.Lifecycle.Snapshot(ctx, in.target(ctx), lifecycle.SnapshotRequest{Name: req.Name, FilesOnly: req.FilesOnly}))
	})

	handle(s, operation("GET /v1/snapshots", "list-snapshots", "List snapshots, oldest first"),
		func(ctx context.Context, in *listSnapshotsInput) (*reply[paddock.Page[paddock.SnapshotInfo]], error) {
			return pageOf(in.Paging,
				func(page database.Page) ([]*sandbox.Snapshot, error) {
					return s.Snapshots.List(ctx, caller(ctx), database.SnapshotFilter{Sandbox: in.Sandbox, Reason: sandbox.Reason(in.Reason)}, page)
				},
				func(snap *sandbox.Snapshot) (time.Time, string) { return snap.CreatedAt, snap.ID },
				snapshotInfo)
		})
	handle(s, operation("GET "+snapshotPath, "get-snapshot", "Show a snapshot"),
		func(ctx context.Context, in *InSnapshot) (*reply[paddock.SnapshotInfo], error) {
			return answer(snapshotInfo)(s.Snapshots.Get(ctx, caller(ctx), in.Snapshot))
		})
	handle(s, operation("DELETE "+snapshotPath, "delete-snapshot", "Delete a snapshot"),
		func(ctx context.Context, in *InSnapshot) (*struct{}, error) {
			return nil, s.Snapshots.Delete(ctx, caller(ctx), in.Snapshot)
		})
}

func snapshotInfo(snap *sandbox.Snapshot) paddock.SnapshotInfo {
	return paddock.SnapshotInfo{
		ID: snap.ID, Name: snap.Name, Sandbox: snap.Sandbox, Lineage: snap.Lineage, Parent: snap.Parent, Reason: string(snap.Reason),
		Memory: snap.HasMemory(), Durable: !snap.Pending, Isolation: string(snap.Isolation), Template: snap.Template, Image: snap.Image,
		Files: snap.Files, Unsettled: snap.Unstable, Size: paddock.Size(snap.Size), Added: paddock.Size(snap.Added), CreatedAt: snap.CreatedAt,
	}
}

func rewindResult(r *lifecycle.Rewound) paddock.RewindResult {
	return paddock.RewindResult{
		Sandbox: sandboxInfo(r.Sandbox), Snapshot: r.Rewind.Snapshot, From: r.Rewind.From, Memory: r.Rewind.Memory, Undo: r.Undo,
		Effects: each(r.Effects, func(e *auditlog.Effect) paddock.Effect { return paddock.Effect(*e) }), TotalEffects: r.TotalEffects,
		Volumes: each(volumes.Writable(r.Sandbox), func(i uint32) string { return r.Mounts[i].Path }),
	}
}

func recoveryInfo(r *sandbox.Recovery) *paddock.Recovery {
	if r == nil {
		return nil
	}
	return &paddock.Recovery{At: r.At, Reason: r.Reason, Cause: r.Cause, Snapshot: r.Snapshot, From: r.From, Memory: r.Memory, Lost: r.Describe()}
}
