// Package files serves the host's calls on a sandbox's files: reading, writing, listing, watching and so on. Each call
// has the permissions of one of the sandbox's users. The package runs in the guest agent.
package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Service implements guestpb.FileServiceHandler, and the HTTP routes for uploads and downloads.
type Service struct {
	steps    *steps.Recorder
	settings func() *guestpb.Settings

	mu      sync.Mutex
	watches map[string]*watch
	// buildMounts is in order of mounting.
	buildMounts []buildMount
}

// New returns a service with no watches. settings returns the guest's current settings.
func New(recorder *steps.Recorder, settings func() *guestpb.Settings) *Service {
	return &Service{steps: recorder, settings: settings, watches: map[string]*watch{}}
}

// beginStep begins the step of a call that writes to a path, and returns the function that ends it.
func (s *Service) beginStep(action string, target *guestpb.Target) (end func()) {
	text := action + " " + string(target.GetPath())
	return s.steps.Begin(&guestpb.Step{Id: ids.New(ids.Command), Kind: string(sandbox.FileStep), Text: text}).End
}

// applyAndDescribe runs an operation as the target's user, and then describes the path that the operation returns.
func (s *Service) applyAndDescribe(
	req *guestpb.Target, operation func(t target) (resultPath string, err error),
) (*guestpb.Entry, error) {
	t, err := s.resolve(req)
	if err != nil {
		return nil, err
	}
	var entry *guestpb.Entry
	err = t.asUser(func() error {
		resultPath, err := operation(t)
		if err != nil {
			return err
		}
		entry, err = describe(resultPath, &users.NameCache{}, t.detailed)
		return err
	})
	return entry, err
}

// Stat describes a path. If the path is a symbolic link, it describes the link.
func (s *Service) Stat(_ context.Context, req *guestpb.Target) (*guestpb.Entry, error) {
	return s.applyAndDescribe(req, func(t target) (string, error) { return t.path, nil })
}

// Mkdir creates a directory and its parents, like mkdir -p. The mode applies only to the last directory, and a
// directory that already exists is left as it is.
func (s *Service) Mkdir(_ context.Context, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	endStep := s.beginStep("mkdir", req.GetTarget())
	defer endStep()
	return s.applyAndDescribe(req.GetTarget(), func(t target) (string, error) {
		return t.path, mkdir(t.path, req.Mode)
	})
}

// mkdir uses the default mode if mode is nil.
func mkdir(name string, mode *uint32) error {
	if isDirectory(name) {
		return nil
	}
	if mode == nil {
		return makeLastDir(name, 0o755)
	}
	// The umask would apply to a mode given to mkdir, so the directory starts private and is then changed.
	if err := makeLastDir(name, 0o700); err != nil {
		return err
	}
	return chmod(name, *mode)
}

// makeLastDir creates a directory and its parents. It succeeds if another call has just created the directory.
func makeLastDir(name string, mode uint32) error {
	if err := makeDirs(parentDir(name)); err != nil {
		return err
	}
	err := unix.Mkdir(name, mode)
	if errors.Is(err, unix.EEXIST) && isDirectory(name) {
		return nil
	}
	return os.NewSyscallError("mkdir", err)
}

// makeDirs is like mkdir -p. Whatever is in the way of a directory gives ENOTDIR.
func makeDirs(dir string) error {
	err := os.MkdirAll(trimTrailingSlashes(dir), 0o755)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, unix.EEXIST) {
		pathErr.Err = unix.ENOTDIR // The name is a broken symbolic link.
	}
	return err
}

// isDirectory follows symbolic links.
func isDirectory(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// Chmod sets a path's permissions.
func (s *Service) Chmod(_ context.Context, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	endStep := s.beginStep("chmod", req.GetTarget())
	defer endStep()
	return s.applyAndDescribe(req.GetTarget(), func(t target) (string, error) {
		return t.path, chmod(t.path, req.GetMode())
	})
}

// chmod takes Unix's mode bits, whose setuid, setgid and sticky bits differ from those of fs.FileMode.
func chmod(name string, mode uint32) error {
	return os.NewSyscallError("chmod", unix.Chmod(name, mode))
}

// Move renames a file or a directory, and creates the destination's parent directories if necessary.
func (s *Service) Move(_ context.Context, req *guestpb.MoveRequest) (*guestpb.Entry, error) {
	endStep := s.beginStep("move", req.GetTarget())
	defer endStep()
	return s.applyAndDescribe(req.GetTarget(), func(t target) (string, error) {
		to := t.user.Resolve(s.settings().GetCwd(), string(req.GetTo()))
		return to, move(t.path, to, req.GetOverwrite())
	})
}

func move(from, to string, overwrite bool) error {
	// These checks come first, so that a move that cannot succeed creates no directories.
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	if _, err := os.Lstat(to); err == nil && !overwrite {
		return errdefs.New(errdefs.FileExists, "%q already exists", to).
			WithHint("choose another name, or ask to overwrite it")
	}
	if err := makeDirs(parentDir(to)); err != nil {
		return err
	}

	var flags uint
	if !overwrite {
		flags = unix.RENAME_NOREPLACE
	}
	if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, flags); err != nil {
		return &os.LinkError{Op: "move", Old: from, New: to, Err: err}
	}
	return nil
}

// Remove deletes a file or a directory. Unlike rm -rf, it fails if the path does not exist.
func (s *Service) Remove(_ context.Context, req *guestpb.RemoveRequest) (*emptypb.Empty, error) {
	endStep := s.beginStep("remove", req.GetTarget())
	defer endStep()
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	if path.Clean(t.path) == "/" {
		return nil, errdefs.New(errdefs.Invalid, "the root directory cannot be removed").
			WithHint("delete the sandbox instead")
	}

	err = t.asUser(func() error {
		err := os.Remove(t.path)
		if req.GetRecursive() && errors.Is(err, syscall.ENOTEMPTY) {
			return os.RemoveAll(t.path)
		}
		return err
	})
	return &emptypb.Empty{}, err
}
