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
	// createdDirs are the directories that had to be created for the mount point, deepest first.
	createdDirs []string
}

// Attach mounts a cache or a tmpfs on a path, which hides whatever is at the path until Detach.
func (s *Service) Attach(_ context.Context, req *guestpb.AttachRequest) (*emptypb.Empty, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}

	mount := buildMount{path: t.path}
	for dir := path.Clean(t.path); isMissing(dir); dir = path.Dir(dir) {
		mount.createdDirs = append(mount.createdDirs, dir)
	}
	if err := t.asUser(func() error { return os.MkdirAll(t.path, 0o755) }); err != nil {
		return nil, err
	}

	if req.GetCache() == "" {
		err = mountTmpfs(t, req)
	} else {
		err = mountCache(t, req)
	}
	if err != nil {
		return nil, t.explain(err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.buildMounts = append(s.buildMounts, mount)
	return &emptypb.Empty{}, nil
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

	if err := unix.Mount(source, t.path, "", unix.MS_BIND, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if !req.GetReadOnly() {
		return nil
	}
	return os.NewSyscallError("remount", unix.Mount("", t.path, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
}

func createCache(dir string, t target, req *guestpb.AttachRequest) error {
	uid := t.user.UID
	gid := t.user.GID
	mode := uint32(0o755)
	if req.Uid != nil {
		uid = req.GetUid()
	}
	if req.Gid != nil {
		gid = req.GetGid()
	}
	if req.Mode != nil {
		mode = req.GetMode()
	}

	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chown(dir, int(uid), int(gid)); err != nil {
		return err
	}
	return chmod(dir, mode)
}

// Detach undoes every Attach, and removes the directories that were created as mount points, if they are still empty.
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
		for _, dir := range mount.createdDirs {
			_ = unix.Rmdir(dir) // This fails if the step has written files there.
		}
	}
	return &emptypb.Empty{}, nil
}
