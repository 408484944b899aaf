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

// attachment is a mount of a build's step.
type attachment struct {
	path string
	// made are the folders that were made to mount on, deepest first.
	made []string
}

// Attach mounts a cache or a tmpfs over a path, which hides what the path holds until Detach.
func (s *Service) Attach(_ context.Context, req *guestpb.AttachRequest) (*emptypb.Empty, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	a := attachment{path: t.path}
	for dir := path.Clean(t.path); isMissing(dir); dir = path.Dir(dir) {
		a.made = append(a.made, dir)
	}
	if err := t.do(func() error { return os.MkdirAll(t.path, 0o755) }); err != nil {
		return nil, err
	}
	if req.GetCache() == "" {
		err = mountMemory(t, req)
	} else {
		err = mountCache(t, req)
	}
	if err != nil {
		return nil, t.explain(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attachments = append(s.attachments, a)
	return &emptypb.Empty{}, nil
}

func isMissing(name string) bool {
	_, err := os.Lstat(name)
	return errors.Is(err, fs.ErrNotExist)
}

func mountMemory(t target, req *guestpb.AttachRequest) error {
	options := "mode=1777"
	if req.GetSize() > 0 {
		options += fmt.Sprintf(",size=%d", req.GetSize())
	}
	var flags uintptr
	if req.GetReadOnly() {
		flags = unix.MS_RDONLY
	}
	return unix.Mount("tmpfs", t.path, "tmpfs", flags, options)
}

func mountCache(t target, req *guestpb.AttachRequest) error {
	source := fmt.Sprintf("%s/%x", guestapi.BuildCacheDir, sha256.Sum256([]byte(req.GetCache())))
	if isMissing(source) {
		if err := createCache(source, t, req); err != nil {
			return err
		}
	}
	if err := unix.Mount(source, t.path, "", unix.MS_BIND, ""); err != nil || !req.GetReadOnly() {
		return err
	}
	return unix.Mount("", t.path, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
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
	return unix.Chmod(dir, mode)
}

// Detach undoes every Attach, and removes the folders that were made for them unless those have gained files.
func (s *Service) Detach(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	s.mu.Lock()
	attachments := s.attachments
	s.attachments = nil
	s.mu.Unlock()
	for _, a := range slices.Backward(attachments) {
		// EINVAL means that the step has unmounted the path itself.
		if err := unix.Unmount(a.path, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
			return nil, errdefs.New(errdefs.Invalid, "cannot unmount %q: %v", a.path, err).
				WithHint("do not move a mount's target, or a folder above it, in the step that mounts it")
		}
		for _, dir := range a.made {
			_ = unix.Rmdir(dir) // fails if the step has written there
		}
	}
	return &emptypb.Empty{}, nil
}
