package history

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// view is the file system of a snapshot or a volume, with the accounts that give names to its owners.
type view struct {
	*snapshot.View

	// home is the home directory of the template's user.
	home   string
	users  snapshot.Accounts
	groups snapshot.Accounts
}

// A viewsFunc reads some views. They are valid only until it returns, because the store keeps their chunks until then.
type viewsFunc func(ctx context.Context, views []*view) error

// withSnapshotViews calls fn with a view of each snapshot, laid over the last snapshot's template. Any snapshot but the
// last may be nil, which stands for the bare template.
func (s *Service) withSnapshotViews(ctx context.Context, snaps []*sandbox.Snapshot, fn viewsFunc) error {
	return s.Snapshots.Host.ReadImage(snaps[len(snaps)-1].Image, func(rootFS fs.FS) error {
		return s.Snapshots.Read(ctx, snaps, func(ctx context.Context, stored []*snapshot.Stored) error {
			views, err := snapshotViews(ctx, stored, rootFS)
			if err != nil {
				return err
			}
			return fn(ctx, views)
		})
	})
}

func snapshotViews(ctx context.Context, stored []*snapshot.Stored, rootFS fs.FS) ([]*view, error) {
	var template image.Manifest
	if err := json.Unmarshal(stored[len(stored)-1].GetTemplate(), &template); err != nil {
		return nil, fmt.Errorf("decode the snapshot's template: %w", err)
	}
	userName, _, _ := strings.Cut(template.User, ":")

	var views []*view
	for _, snap := range stored {
		if snap != nil {
			snap.Checkpoint = nil // The checkpoint's list of chunks can be long, and no view needs it.
		}
		files, err := snap.View(ctx, rootFS)
		if err != nil {
			return nil, err
		}
		users, groups := files.Accounts(ctx)
		user, _ := users.Find(userName)
		views = append(views, &view{View: files, home: user.Home, users: users, groups: groups})
	}
	return views, nil
}

// withVolumeViews calls fn with a view of each version of a volume, as if it were mounted at mountPath. A volume has no
// accounts, so the views take theirs from host.
func (s *Service) withVolumeViews(
	ctx context.Context, versions []*sandbox.Snapshot, mountPath string, host *view, fn viewsFunc,
) error {
	return s.Snapshots.Read(ctx, versions, func(ctx context.Context, stored []*snapshot.Stored) error {
		var views []*view
		for _, version := range stored {
			files, err := version.MountedView(ctx, mountPath)
			if err != nil {
				return err
			}
			views = append(views, &view{View: files, users: host.users, groups: host.groups})
		}
		return fn(ctx, views)
	})
}

// absolute resolves a relative path, or a path that starts with ~, against the home directory. It does not clean the
// result, because ".." may follow a symbolic link.
func (v *view) absolute(name string) (string, error) {
	if err := sandbox.ValidatePath(name); err != nil {
		return "", err
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	if path.IsAbs(name) {
		return name, nil
	}
	return "/" + v.home + "/" + name, nil
}

var fileTypes = map[uint32]guestpb.FileType{
	syscall.S_IFREG: guestpb.FileType_FILE_TYPE_FILE,
	syscall.S_IFDIR: guestpb.FileType_FILE_TYPE_DIRECTORY,
	syscall.S_IFLNK: guestpb.FileType_FILE_TYPE_SYMLINK,
}

// describe returns the entry that a running sandbox would give for a file, or nil for a nil file.
func (v *view) describe(file *snapshot.File) *guestpb.Entry {
	if file == nil {
		return nil
	}
	return &guestpb.Entry{
		Path:       []byte("/" + file.Path),
		Type:       fileTypes[file.Mode&syscall.S_IFMT],
		Size:       file.Size,
		Mode:       file.Mode &^ syscall.S_IFMT,
		Owner:      v.users.Name(file.UID),
		Group:      v.groups.Name(file.GID),
		ModifiedAt: timestamppb.New(file.Modified),
		LinkTarget: []byte(file.Target),
	}
}
