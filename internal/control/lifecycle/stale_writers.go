package lifecycle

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
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Volumes are not rewound. A process from the past, such as a database, would go on writing to its open files by what
// it remembers of them, and so corrupt what has been written there since.

// checkNoStaleWriter fails with errdefs.Incompatible if a restored guest, which is still frozen, has such a process.
func (s snapshotSource) checkNoStaleWriter(ctx context.Context, box *sandbox.Sandbox, runner string) error {
	changed, err := s.changedFiles(ctx, box)
	if err != nil {
		return fmt.Errorf("compare the volumes with the snapshot's: %w", err)
	}
	if len(changed) == 0 {
		return nil
	}
	guest := s.Fleet.UnclaimedGuest(runner)
	defer guest.Close()
	file, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (string, error) {
		return guest.FindOverwritable(ctx, func(file string) bool { return changed[file] })
	})
	if err != nil || file == "" {
		return err
	}
	return errdefs.New(errdefs.Incompatible,
		"a process has %.200q open for writing, and the volume has other content there by now", file)
}

// changedFiles returns the paths, in a sandbox's writable volumes, of the files that are not as the snapshot had them.
func (s snapshotSource) changedFiles(ctx context.Context, box *sandbox.Sandbox) (map[string]bool, error) {
	versions, err := s.Volumes.Versions(ctx, box)
	if err != nil {
		return nil, err
	}
	samePiece := func(a, b *snapshotpb.Piece) bool { return proto.Equal(a, b) }
	changed := map[string]bool{}
	for mount, version := range versions {
		if version == s.snapshot.Volumes[mount] {
			continue
		}
		before, err := s.filesOfVersion(ctx, box.Team, s.snapshot.Volumes[mount])
		// Without the old version, every file counts as changed.
		if err != nil && !errors.Is(err, database.ErrNotFound) {
			return nil, err
		}
		now, err := s.filesOfVersion(ctx, box.Team, version)
		if err != nil {
			return nil, err
		}
		for name, pieces := range now {
			was, existed := before[name]
			if !existed || !slices.EqualFunc(was, pieces, samePiece) {
				changed[path.Join(mount, name)] = true
			}
		}
	}
	return changed, nil
}

// filesOfVersion returns, by path, the pieces of each file in a version of a volume.
func (s snapshotSource) filesOfVersion(ctx context.Context, team, id string) (map[string][]*snapshotpb.Piece, error) {
	version, err := s.DB.Snapshot(ctx, team, id)
	if err != nil {
		return nil, err
	}
	files := map[string][]*snapshotpb.Piece{}
	err = s.Snapshots.ReadOne(ctx, version, func(ctx context.Context, stored *snapshot.Stored) error {
		entries, err := stored.Entries(ctx)
		for _, entry := range entries {
			files[string(entry.GetPath())] = entry.GetPieces()
		}
		return err
	})
	return files, err
}
