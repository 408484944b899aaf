package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// buildMount is a RUN --mount of a template build's current step.
type buildMount struct {
	path string
	// created has the paths that had to be created for the mount point, deepest first.
	created []string
}

// Attach mounts a cache, a tmpfs or a source on a path, which hides whatever is at the path until Detach.
func (s *Service) Attach(_ context.Context, req *guestpb.AttachRequest) (*emptypb.Empty, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}

	mount := buildMount{path: t.path}
	for name := path.Clean(t.path); isMissing(name); name = path.Dir(name) {
		mount.created = append(mount.created, name)
	}
	if err := t.asUser(func() error { return createMountPoint(t.path, req.GetSource()) }); err != nil {
		return nil, err
	}

	switch {
	case req.GetCache() != "":
		err = mountCache(t, req)
	case req.GetSource() != "":
		err = mountSource(t, req)
	default:
		err = mountTmpfs(t, req)
	}
	if err != nil {
		return nil, t.explain(err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.buildMounts = append(s.buildMounts, mount)
	return &emptypb.Empty{}, nil
}

// createMountPoint makes sure that there is a directory at a path, or a file if the source is one.
func createMountPoint(name, source string) error {
	if info, err := os.Stat(source); err != nil || info.IsDir() {
		return os.MkdirAll(name, 0o755)
	}
	if !isMissing(name) {
		return nil
	}
	if err := os.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, nil, 0o644)
}

func isMissing(name string) bool {
	_, err := os.Lstat(name)
	return errors.Is(err, fs.ErrNotExist)
}

func mountTmpfs(t target, req *guestpb.AttachRequest) error {
	options := "mode=1777"
	if req.GetSize() > 0 {
		options += fmt.Sprintf(",size=%d", req.GetSize())
	}
	var flags uintptr
	if req.GetReadOnly() {
		flags = unix.MS_RDONLY
	}
	return os.NewSyscallError("mount", unix.Mount("tmpfs", t.path, "tmpfs", flags, options))
}

// mountCache mounts the directory that belongs to a cache's ID. The ID is hashed, because it can be any text.
func mountCache(t target, req *guestpb.AttachRequest) error {
	source := fmt.Sprintf("%s/%x", guestapi.BuildCacheDir, sha256.Sum256([]byte(req.GetCache())))
	if isMissing(source) {
		if err := createCache(source, t, req); err != nil {
			return err
		}
	}

	return bind(source, t.path, req.GetReadOnly())
}

func mountSource(t target, req *guestpb.AttachRequest) error {
	if err := setRequestedOwnerAndMode(req.GetSource(), req); err != nil {
		return err
	}
	return bind(req.GetSource(), t.path, req.GetReadOnly())
}

func bind(source, mountPoint string, readOnly bool) error {
	if err := unix.Mount(source, mountPoint, "", unix.MS_BIND, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if !readOnly {
		return nil
	}
	return os.NewSyscallError("remount", unix.Mount("", mountPoint, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
}

func createCache(dir string, t target, req *guestpb.AttachRequest) error {
	if err := os.MkdirAll(guestapi.BuildCacheDir, 0o700); err != nil {
		return err
	}
	var err error
	if req.GetSource() != "" {
		err = os.Rename(req.GetSource(), dir)
	} else {
		err = createEmptyCache(dir, t)
	}
	if err != nil {
		return err
	}
	return setRequestedOwnerAndMode(dir, req)
}

func createEmptyCache(dir string, t target) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chown(dir, int(t.user.UID), int(t.user.GID)); err != nil {
		return err
	}
	return chmod(dir, 0o755)
}

func setRequestedOwnerAndMode(name string, req *guestpb.AttachRequest) error {
	if req.Uid != nil {
		if err := os.Chown(name, int(req.GetUid()), -1); err != nil {
			return err
		}
	}
	if req.Gid != nil {
		if err := os.Chown(name, -1, int(req.GetGid())); err != nil {
			return err
		}
	}
	if req.Mode == nil {
		return nil
	}
	return chmod(name, req.GetMode())
}

// Detach undoes every Attach, and removes the sources and the mount points that it created, if they are still empty.
func (s *Service) Detach(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	s.mu.Lock()
	mounts := s.buildMounts
	s.buildMounts = nil
	s.mu.Unlock()

	for _, mount := range slices.Backward(mounts) {
		// EINVAL means that the step has unmounted the path itself.
		if err := unix.Unmount(mount.path, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
			return nil, errdefs.New(errdefs.Invalid, "cannot unmount %q: %v", mount.path, err).
				WithHint("do not move a mount's target, or a directory above it, in the step that mounts it")
		}
		for _, name := range mount.created {
			_ = os.Remove(name) // This fails if the step has written files in a directory.
		}
	}
	if err := os.RemoveAll(guestapi.BuildSourceDir); err != nil {
		return nil, fmt.Errorf("remove the files that were mounted: %w", err)
	}
	return &emptypb.Empty{}, nil
}
