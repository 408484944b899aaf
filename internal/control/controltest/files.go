package controltest

import (
	"context"
	"path"
	"strconv"
	"strings"
	"syscall"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// fileTarget is an absolute path and the user who acts on it.
type fileTarget struct {
	user     user
	path     string
	detailed bool
}

func (g *Guest) resolveTarget(target *guestpb.Target) (fileTarget, error) {
	u, err := g.lookUpUser(target.GetUser())
	if err != nil {
		return fileTarget{}, err
	}
	u.privileged = u.privileged || target.GetPrivileged()
	return fileTarget{user: u, path: g.absolute(u, string(target.GetPath())), detailed: target.GetDetailed()}, nil
}

// stat describes a path without following a final link.
func (g *Guest) stat(name string, detailed bool) (*guestpb.Entry, error) {
	n, _, err := g.files.find(name, false)
	if err != nil {
		return nil, err
	}
	e := &guestpb.Entry{
		Path:       []byte(name),
		Type:       guestpb.FileType_FILE_TYPE_FILE,
		Size:       int64(len(n.data)),
		Mode:       n.mode &^ syscall.S_IFMT,
		Owner:      g.userName(n.uid),
		Group:      g.userName(n.gid),
		ModifiedAt: timestamppb.New(n.modified),
	}
	if n.is(syscall.S_IFDIR) {
		e.Type = guestpb.FileType_FILE_TYPE_DIRECTORY
	}
	if n.is(syscall.S_IFLNK) {
		e.Type = guestpb.FileType_FILE_TYPE_SYMLINK
		e.LinkTarget = n.data
	}
	if !detailed {
		return e, nil
	}
	e.Attributes = n.attributes
	if _, final, err := g.files.find(name, true); err == nil && n.is(syscall.S_IFLNK) {
		e.Resolved, _ = g.stat(final, false) // nil if the file has just been removed
	}
	return e, nil
}

func (g *Guest) userName(uid uint32) string {
	for _, u := range g.users() {
		if u.uid == uid {
			return u.name
		}
	}
	return strconv.Itoa(int(uid))
}

// fileService implements guestpb.FileServiceHandler.
type fileService struct{ *Guest }

// change applies a change to a target, and describes the result.
func (s fileService) change(target *guestpb.Target, apply func(fileTarget) error) (*guestpb.Entry, error) {
	t, err := s.resolveTarget(target)
	if err != nil {
		return nil, err
	}
	if err := apply(t); err != nil {
		return nil, err
	}
	return s.stat(t.path, t.detailed)
}

func (s fileService) Stat(_ context.Context, req *guestpb.Target) (*guestpb.Entry, error) {
	return s.change(req, func(fileTarget) error { return nil })
}

func (s fileService) Mkdir(_ context.Context, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	mode := uint32(0o755)
	if req.Mode != nil {
		mode = req.GetMode()
	}
	return s.change(req.GetTarget(), func(t fileTarget) error { return s.files.mkdir(t.user, t.path, mode) })
}

func (s fileService) Chmod(_ context.Context, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	return s.change(req.GetTarget(), func(t fileTarget) error { return s.files.chmod(t.user, t.path, req.GetMode()) })
}

func (s fileService) Move(_ context.Context, req *guestpb.MoveRequest) (*guestpb.Entry, error) {
	t, err := s.resolveTarget(req.GetTarget())
	if err != nil {
		return nil, err
	}
	to := s.absolute(t.user, string(req.GetTo()))
	if err := s.files.move(t.user, t.path, to, req.GetOverwrite()); err != nil {
		return nil, err
	}
	return s.stat(to, t.detailed)
}

func (s fileService) Remove(_ context.Context, req *guestpb.RemoveRequest) (*emptypb.Empty, error) {
	t, err := s.resolveTarget(req.GetTarget())
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.files.remove(t.user, t.path, req.GetRecursive())
}

func (s fileService) ReadDir(_ context.Context, req *guestpb.ReadDirRequest) (*guestpb.ReadDirResponse, error) {
	t, err := s.resolveTarget(req.GetTarget())
	if err != nil {
		return nil, err
	}
	page := &guestpb.ReadDirResponse{}
	if within("/proc", t.path) {
		return page, nil // a fake process has no open files
	}
	entries, err := s.files.list(t.user, t.path)
	if err != nil {
		return nil, err
	}

	last := string(req.GetAfter())
	for _, e := range entries {
		if walkOrder(e.name, last) <= 0 || strings.Count(e.name, "/") >= max(int(req.GetDepth()), 1) {
			continue
		}
		if len(page.GetEntries()) == int(req.GetLimit()) {
			page.Next = []byte(last)
			break
		}
		if described, err := s.stat(path.Join(t.path, e.name), t.detailed); err == nil {
			page.Entries = append(page.Entries, described)
			last = e.name
		}
	}
	return page, nil
}

// Attach only creates the directory: what a build's step writes into a cache mount stays in the image.
func (s fileService) Attach(ctx context.Context, req *guestpb.AttachRequest) (*emptypb.Empty, error) {
	_, err := s.Mkdir(ctx, &guestpb.ModeRequest{Target: req.GetTarget()})
	return &emptypb.Empty{}, err
}

func (fileService) Detach(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}
