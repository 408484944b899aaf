package builder

import (
	"context"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// view is a stage's file system, read from the store without a sandbox.
type view struct {
	*snapshot.View

	users  snapshot.Accounts
	groups snapshot.Accounts
}

// A viewFunc reads a view, which is valid only until the function returns.
type viewFunc func(context.Context, *view) error

// withView calls fn with the files of an image, with layer laid over them unless it is nil.
func (b *Builder) withView(ctx context.Context, imageDigest string, layer *sandbox.Snapshot, fn viewFunc) error {
	return b.Snapshots.Host.ReadImage(imageDigest, func(rootFS fs.FS) error {
		open := func(ctx context.Context, stored []*snapshot.Stored) error {
			files, err := stored[0].View(ctx, rootFS)
			if err != nil {
				return err
			}
			// The content of cache mounts travels with the layers, but is no part of the image.
			files.Revert(guestapi.BuildCacheDir)
			users, groups := files.Accounts(ctx)
			return fn(ctx, &view{View: files, users: users, groups: groups})
		}
		if layer == nil {
			return open(ctx, []*snapshot.Stored{nil}) // A nil snapshot has no changes.
		}
		return b.Snapshots.Read(ctx, []*sandbox.Snapshot{layer}, open)
	})
}

// follow returns the file that a path leads to, following symbolic links, or nil.
func (v *view) follow(name string) *snapshot.File {
	file, _ := v.Find(name, true)
	return file
}

func (v *view) isDir(name string) bool { return v.follow(name).Is(syscall.S_IFDIR) }

// resolveOwner looks up USER[:GROUP]. The default group is the user's primary group.
func (v *view) resolveOwner(spec string) (user snapshot.Account, gid uint32, err error) {
	userName, groupName, _ := strings.Cut(spec, ":")
	user, userFound := v.users.Find(userName)
	group, groupFound := v.groups.Find(groupName)
	if !userFound || !groupFound {
		return user, 0, errdefs.New(errdefs.Invalid, "the image has no user or group %.80q", spec).
			WithHint("add it in an earlier step, or give numeric IDs")
	}
	if groupName == "" {
		return user, user.Group, nil
	}
	return user, group.ID, nil
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func errMissingSource(name string) error {
	return errdefs.New(errdefs.Invalid, "%.200q is not among the files to copy from", name).
		WithHint("check the path, and that .dockerignore does not exclude it")
}

// glob returns the paths that a source of COPY or ADD matches. A source without wildcards must exist.
func (v *view) glob(pattern string) ([]string, error) {
	if v.follow(pattern) != nil {
		return []string{pattern}, nil
	}
	if !hasWildcard(pattern) {
		return nil, errMissingSource(pattern)
	}

	matches := []string{"/"}
	for component := range strings.SplitSeq(strings.TrimPrefix(path.Join("/", pattern), "/"), "/") {
		var next []string
		for _, dir := range matches {
			files, err := v.List(v.follow(dir))
			if err != nil {
				return nil, err
			}
			for _, file := range files {
				name := path.Base(file.Path)
				if ok, _ := path.Match(component, name); ok {
					next = append(next, path.Join(dir, name))
				}
			}
		}
		matches = next
	}
	return matches, nil
}
