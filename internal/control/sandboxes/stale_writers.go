package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Volumes are not rewound. A process from the past, such as a database, would go on writing to its open files by what
// it remembers of them, and so corrupt what has been written there since.

// checkNoStaleWriter fails with fault.Incompatible if a restored guest, which is still frozen, has such a process.
func (s *Service) checkNoStaleWriter(ctx context.Context, box *sandbox.Sandbox, snap *sandbox.Snapshot, runner string) error {
	changed, err := s.changedSince(ctx, box, snap)
	if err != nil {
		return fmt.Errorf("comparing the volumes with the snapshot's: %w", err)
	}
	if len(changed) == 0 {
		return nil
	}
	guest := s.Fleet.Client(runner).Guest(&runnerpb.Owner{})
	defer guest.Close()
	file, err := Within(ctx, CallTimeout, func(ctx context.Context) (string, error) {
		return guest.FindOverwritable(ctx, func(file string) bool { return changed[file] })
	})
	if err != nil || file == "" {
		return err
	}
	return errdefs.New(errdefs.Incompatible, "a process has %.200q open for writing, and the volume has other content there by now", file)
}

// changedSince returns the paths, in a sandbox's writable volumes, of the files that are not as a snapshot had them.
func (s *Service) changedSince(ctx context.Context, box *sandbox.Sandbox, snap *sandbox.Snapshot) (map[string]bool, error) {
	versions, err := s.Volumes.Versions(ctx, box)
	if err != nil {
		return nil, err
	}
	changed := map[string]bool{}
	for mount, version := range versions {
		if version == snap.Volumes[mount] {
			continue
		}
		then, err := s.filesOfVersion(ctx, box.Team, snap.Volumes[mount])
		if err != nil && !errors.Is(err, database.ErrNotFound) { // without the old version, every file counts as changed
			return nil, err
		}
		now, err := s.filesOfVersion(ctx, box.Team, version)
		if err != nil {
			return nil, err
		}
		for name, pieces := range now {
			was, existed := then[name]
			if !existed || !slices.EqualFunc(was, pieces, func(a, b *snapshotpb.Piece) bool { return proto.Equal(a, b) }) {
				changed[path.Join(mount, name)] = true
			}
		}
	}
	return changed, nil
}

// filesOfVersion returns, by path, the pieces of each file in a version of a volume.
func (s *Service) filesOfVersion(ctx context.Context, team, id string) (map[string][]*snapshotpb.Piece, error) {
	version, err := s.Store.Snapshot(ctx, team, id)
	if err != nil {
		return nil, err
	}
	files := map[string][]*snapshotpb.Piece{}
	err = s.Snapshots.Read(ctx, []*sandbox.Snapshot{version}, func(ctx context.Context, stored []*snapshot.Stored) error {
		entries, err := stored[0].Entries(ctx)
		for _, entry := range entries {
			files[string(entry.GetPath())] = entry.GetPieces()
		}
		return err
	})
	return files, err
}
