// Package files makes file calls as a user of the guest, with that user's rights.
package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Service implements guestpb.FileServiceHandler.
type Service struct {
	settings func() *guestpb.Settings

	mu          sync.Mutex
	watches     map[string]*watch
	attachments []attachment
}

// New returns a service with no watches.
func New(settings func() *guestpb.Settings) *Service {
	return &Service{settings: settings, watches: map[string]*watch{}}
}

// target is an absolute path and the user who acts on it.
type target struct {
	path     string
	user     *users.User
	detailed bool
}

func (s *Service) resolve(t *guestpb.Target) (target, error) {
	settings := s.settings()
	user, err := users.Lookup(cmp.Or(t.GetUser(), settings.GetUser()))
	if err != nil {
		return target{}, err
	}
	if t.GetPrivileged() {
		user = new(*user)
		user.Privileged = true
	}
	return target{path: user.Resolve(settings.GetCwd(), string(t.GetPath())), user: user, detailed: t.GetDetailed()}, nil
}

// do runs fn as the user, and words its failure.
func (t target) do(fn func() error) error { return t.explain(t.user.Do(fn)) }

// change runs fn and describes what is at the path afterwards.
func (s *Service) change(req *guestpb.Target, fn func(t *target) error) (*guestpb.Entry, error) {
	t, err := s.resolve(req)
	if err != nil {
		return nil, err
	}
	var entry *guestpb.Entry
	err = t.do(func() error {
		if err := fn(&t); err != nil {
			return err
		}
		entry, err = describe(t.path, &users.Names{}, t.detailed)
		return err
	})
	return entry, err
}

func describe(name string, names *users.Names, detailed bool) (*guestpb.Entry, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	entry := &guestpb.Entry{
		Path: []byte(trimSlash(name)), Type: guestpb.FileType_FILE_TYPE_OTHER, Size: stat.Size, Mode: stat.Mode & 0o7777,
		Owner: names.User(stat.Uid), Group: names.Group(stat.Gid),
		ModifiedAt: &timestamppb.Timestamp{Seconds: stat.Mtim.Sec, Nanos: int32(stat.Mtim.Nsec)},
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		entry.Type = guestpb.FileType_FILE_TYPE_FILE
	case unix.S_IFDIR:
		entry.Type = guestpb.FileType_FILE_TYPE_DIRECTORY
		entry.Size = 0
	case unix.S_IFLNK:
		link, _ := os.Readlink(name)
		entry.Type = guestpb.FileType_FILE_TYPE_SYMLINK
		entry.LinkTarget = []byte(link)
	}
	if detailed {
		entry.Size = stat.Size
		detail(entry, name, names)
	}
	return entry, nil
}

func trimSlash(name string) string { return cmp.Or(strings.TrimRight(name, "/"), "/") }

// parent is the folder of a path, not tidied, so that the kernel resolves it.
func parent(name string) string {
	dir, _ := path.Split(trimSlash(name))
	return dir
}

// Stat describes a path. It does not follow a final link.
func (s *Service) Stat(_ context.Context, req *guestpb.Target) (*guestpb.Entry, error) {
	return s.change(req, func(*target) error { return nil })
}

// Mkdir makes a folder and its parents. The mode is for the last one alone, and
// a folder that exists is left as it is.
func (s *Service) Mkdir(_ context.Context, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	return s.change(req.GetTarget(), func(t *target) error {
		if info, err := os.Stat(t.path); err == nil && info.IsDir() {
			return nil
		}
		if err := os.MkdirAll(parent(t.path), 0o755); err != nil {
			return err
		}
		if req.Mode == nil {
			return unix.Mkdir(t.path, 0o755)
		}
		if err := unix.Mkdir(t.path, 0o700); err != nil {
			return err
		}
		return unix.Chmod(t.path, req.GetMode())
	})
}

// Chmod sets permissions.
func (s *Service) Chmod(_ context.Context, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	return s.change(req.GetTarget(), func(t *target) error { return unix.Chmod(t.path, req.GetMode()) })
}

// Move renames, and makes the new parents.
func (s *Service) Move(_ context.Context, req *guestpb.MoveRequest) (*guestpb.Entry, error) {
	return s.change(req.GetTarget(), func(t *target) error {
		from := t.path
		if _, err := os.Lstat(from); err != nil {
			return err
		}
		to := t.user.Resolve(s.settings().GetCwd(), string(req.GetTo()))
		if _, err := os.Lstat(to); err == nil && !req.GetOverwrite() {
			return errdefs.New(errdefs.FileExists, "%q already exists", to).WithHint("choose another name, or ask to overwrite it")
		}
		if err := os.MkdirAll(parent(to), 0o755); err != nil {
			return err
		}
		flags := uint(unix.RENAME_NOREPLACE)
		if req.GetOverwrite() {
			flags = 0
		}
		t.path = to
		if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, flags); err != nil {
			return &os.LinkError{Op: "move", Old: from, New: to, Err: err}
		}
		return nil
	})
}

// Remove deletes a file or a folder.
func (s *Service) Remove(_ context.Context, req *guestpb.RemoveRequest) (*emptypb.Empty, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	if path.Clean(t.path) == "/" {
		return nil, errdefs.New(errdefs.Invalid, "the root folder cannot be removed").WithHint("delete the sandbox instead")
	}
	return &emptypb.Empty{}, t.do(func() error {
		err := os.Remove(t.path)
		if req.GetRecursive() && errors.Is(err, syscall.ENOTEMPTY) {
			return os.RemoveAll(t.path)
		}
		return err
	})
}
