package snapshots

import (
	"context"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// This file makes the snapshots that need no running guest.

// OfTemplate returns a snapshot of a sandbox as its template made it. The snapshot has no file of its own,
// so it is stored only when something needs it, and a create pays nothing for it.
func (s *Service) OfTemplate(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Snapshot, error) {
	if box.DecryptErr != nil {
		return nil, box.DecryptErr
	}
	snap := Draft(box, sandbox.ForStart)
	snap.Parent = ""
	snap.CreatedAt = box.CreatedAt
	snap.ID = ids.New(ids.Snapshot)
	root := &snapshotpb.Entry{Mode: syscall.S_IFDIR | 0o755, Modified: box.CreatedAt.UnixNano()}
	onlyRoot := func(context.Context, *snapshot.Stored) (io.ReadCloser, error) {
		return layerstream.Pipe(func(out *layerstream.Writer) error { return out.Entry(layerstream.Entry, root) }), nil
	}
	if err := s.save(ctx, snap, DraftManifest(box), onlyRoot, s.committer(ctx, snap, nil)); err != nil {
		return nil, fmt.Errorf("store the snapshot of the sandbox's start: %w", err)
	}
	return snap, nil
}

// Draft returns the record of a sandbox's next snapshot, without its ID and what is known only once it is stored.
func Draft(box *sandbox.Sandbox, reason sandbox.Reason) *sandbox.Snapshot {
	return &sandbox.Snapshot{
		Team:      box.Team,
		Sandbox:   box.ID,
		Lineage:   box.Lineage,
		Parent:    box.Head,
		Reason:    reason,
		CreatedAt: database.Now(),
		Contents: sandbox.Contents{
			Template:  box.Template,
			Image:     box.Image,
			Isolation: box.Isolation,
			Resources: box.Resources,
			Layout:    sandbox.Layout(box.Mounts),
		},
	}
}

// DraftManifest returns the manifest of a sandbox's next snapshot, without its files and its checkpoint.
func DraftManifest(box *sandbox.Sandbox) *snapshotpb.Manifest {
	return &snapshotpb.Manifest{Template: box.Manifest, Env: box.Env}
}

// Copy completes and stores a draft with the files of another snapshot, and with memory its checkpoint too.
// replaced, unless nil, is removed in the same write.
func (s *Service) Copy(
	ctx context.Context, from, snap, replaced *sandbox.Snapshot, manifest *snapshotpb.Manifest, memory bool,
) error {
	key, err := s.lineageKey(ctx, from.Team, from.Lineage)
	if err != nil {
		return err
	}
	w, err := s.Chunks.NewWriter(ctx, key)
	if err != nil {
		return fmt.Errorf("open the chunk store: %w", err)
	}
	defer w.Close()
	w.Identify(snap.ID, from.ID)
	stored, err := snapshot.Open(ctx, w.Reader, from.Manifest)
	if err != nil {
		return fmt.Errorf("open the snapshot %s: %w", from.ID, err)
	}
	if err := stored.CopyInto(ctx, w, manifest, memory); err != nil {
		return err
	}
	snap.Files = from.Files
	if memory {
		snap.Runtime = from.Runtime
		snap.Size = from.Size
		snap.Processes = from.Processes
		if err := noteGenerations(snap, manifest.GetCheckpoint()); err != nil {
			return err
		}
	} else {
		snap.Size, err = stored.FilesSize(ctx)
		if err != nil {
			return err
		}
	}
	snap.Manifest, err = snapshot.WriteManifest(w, manifest)
	if err != nil {
		return fmt.Errorf("store the manifest: %w", err)
	}
	return w.Commit(func(usage *database.PackUsage, added int64) error {
		snap.Added = added
		return s.committer(ctx, snap, replaced)(usage)
	})
}

// committer returns the function that records a snapshot which changes no sandbox.
func (s *Service) committer(ctx context.Context, snap, replaced *sandbox.Snapshot) func(*database.PackUsage) error {
	return func(usage *database.PackUsage) error {
		return s.DB.Commit(ctx, Recording(ctx, snap, replaced, usage))
	}
}

// Recording is the write that adds a snapshot, and removes the one that it replaces unless that is nil.
// Its first event is the snapshot's creation. A step's snapshot has no event, since the step itself is in the log.
func Recording(ctx context.Context, snap, replaced *sandbox.Snapshot, usage *database.PackUsage) database.ChangeSet {
	changes := database.ChangeSet{
		Snapshot:         snap,
		ReplacedSnapshot: replaced,
		PackUsage:        usage,
	}
	if !snap.AtStep() {
		changes.Events = []*audit.Event{creationEvent(ctx, snap)}
	}
	if replaced != nil {
		deletion := Event(ctx, replaced, audit.SnapshotDelete, audit.Details{"reason": "replaced"})
		changes.Events = append(changes.Events, deletion)
	}
	return changes
}

func creationEvent(ctx context.Context, snap *sandbox.Snapshot) *audit.Event {
	return Event(ctx, snap, audit.SnapshotCreate, audit.Details{
		"name":     snap.Name,
		"reason":   snap.Reason,
		"parent":   snap.Parent,
		"memory":   snap.HasMemory(),
		"files":    snap.Files,
		"size":     snap.Size,
		"added":    snap.Added,
		"duration": audit.Seconds(time.Since(snap.CreatedAt)),
	})
}
