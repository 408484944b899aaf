// Package history looks into snapshots and volumes without starting a sandbox: at their files, and at what differs between two.
package history

import (
	"context"
	"encoding/json"
	"io/fs"
	"path"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// Service holds those use cases.
type Service struct {
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Snapshots *snapshots.Service
	Volumes   *volumes.Service
	Log       *auditlog.Service

	archives openArchives
}

// view is a snapshot's files, with the accounts that it has.
type view struct {
	*snapshot.View

	home          string
	users, groups snapshot.Accounts
}

// look lends fn a view of each snapshot. The last is not nil. Another that is stands for the template.
func (s *Service) look(ctx context.Context, snaps []*sandbox.Snapshot, fn func(context.Context, []*view) error) error {
	return s.Snapshots.Host.ReadImage(snaps[len(snaps)-1].Image, func(image fs.FS) error {
		return s.Snapshots.Read(ctx, snaps, func(ctx context.Context, stored []*snapshot.Stored) error {
			views, err := viewsOf(ctx, stored, image)
			if err != nil {
				return err
			}
			return fn(ctx, views)
		})
	})
}

func viewsOf(ctx context.Context, stored []*snapshot.Stored, rootfs fs.FS) (views []*view, err error) {
	var t image.Manifest
	if err := json.Unmarshal(stored[len(stored)-1].GetTemplate(), &t); err != nil {
		return nil, err
	}
	for _, one := range stored {
		if one != nil {
			one.Checkpoint = nil // its list of chunks can be long, and no view needs it
		}
		v := &view{}
		if v.View, err = one.View(ctx, rootfs); err != nil {
			return nil, err
		}
		v.users, v.groups = v.Accounts(ctx)
		name, _, _ := strings.Cut(t.User, ":")
		user, _ := v.users.Find(name)
		v.home, views = user.Home, append(views, v)
	}
	return views, nil
}

// lookAtVolume lends fn a view of each of some versions, as if it were mounted at a path.
func (s *Service) lookAtVolume(ctx context.Context, versions []*sandbox.Snapshot, at string, like *view, fn func(context.Context, []*view) error) error {
	return s.Snapshots.Read(ctx, versions, func(ctx context.Context, stored []*snapshot.Stored) error {
		var views []*view
		for _, one := range stored {
			v, err := one.MountedView(ctx, at)
			if err != nil {
				return err
			}
			views = append(views, &view{View: v, users: like.users, groups: like.groups})
		}
		return fn(ctx, views)
	})
}

// absolute starts a relative path, or ~, from the home of the template's user.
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
