package history

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Target is a path in a snapshot or a volume, as a caller names it.
type Target struct {
	Caller    *apikey.Key
	Ref, Path string
	InVolume  bool

	// archive says that the view will be held while a client reads.
	archive bool
}

var fileTypes = map[uint32]guestpb.FileType{
	syscall.S_IFREG: guestpb.FileType_FILE_TYPE_FILE, syscall.S_IFDIR: guestpb.FileType_FILE_TYPE_DIRECTORY, syscall.S_IFLNK: guestpb.FileType_FILE_TYPE_SYMLINK,
}

// describe says of a file what a running sandbox would.
func (v *view) describe(f *snapshot.File) *guestpb.Entry {
	if f == nil {
		return nil
	}
	return &guestpb.Entry{
		Path: []byte("/" + f.Path), Type: fileTypes[f.Mode&syscall.S_IFMT], Size: f.Size, Mode: f.Mode &^ syscall.S_IFMT,
		Owner: v.users.Name(f.UID), Group: v.groups.Name(f.GID),
		ModifiedAt: timestamppb.New(f.Modified), LinkTarget: []byte(f.Target),
	}
}

// open lends fn the one view of a target. With details, that goes on record.
func (s *Service) open(ctx context.Context, t Target, details audit.Details, fn func(context.Context, []*view) error) error {
	snap, err := s.find(ctx, t, details)
	if err != nil {
		return err
	}
	if t.archive {
		release, err := s.archives.admit(snap)
		if err != nil {
			return err
		}
		defer release()
	}
	if t.InVolume {
		return s.lookAtVolume(ctx, []*sandbox.Snapshot{snap}, "/", &view{}, fn)
	}
	return s.look(ctx, []*sandbox.Snapshot{snap}, fn)
}

// find returns a target's snapshot, or its volume's newest version.
func (s *Service) find(ctx context.Context, t Target, details audit.Details) (*sandbox.Snapshot, error) {
	if t.InVolume {
		return s.Volumes.VersionToRead(ctx, volumes.Target{Caller: t.Caller, Ref: t.Ref}, details)
	}
	snap, err := s.Snapshots.Get(ctx, t.Caller, t.Ref)
	if err == nil && details != nil {
		err = s.Log.Record(ctx, snapshots.Event(ctx, snap, audit.SnapshotRead, details))
	}
	return snap, err
}

// at lends fn the file at a target. Unless kind is 0, it follows a link and must be of that kind.
func (s *Service) at(ctx context.Context, t Target, kind uint32, recorded bool, fn func(context.Context, *view, *snapshot.File) error) error {
	var details audit.Details
	if recorded {
		details = audit.Details{"path": audit.Truncate(t.Path), "folder": kind == syscall.S_IFDIR}
	}
	return s.open(ctx, t, details, func(ctx context.Context, views []*view) error {
		name, err := views[0].absolute(t.Path)
		if err != nil {
			return err
		}
		switch f, err := views[0].Find(name, kind != 0); {
		case t.InVolume && errdefs.Is(err, errdefs.FileNotFound):
			return errdefs.New(errdefs.FileNotFound, "%.200q does not exist in the volume", t.Path).WithHint("check the path")
		case err != nil:
			return err
		case kind == syscall.S_IFREG && !f.Is(kind):
			return errdefs.New(errdefs.Invalid, "%.200q is not a regular file", t.Path).WithHint("name a file, or copy a folder as an archive")
		case kind == syscall.S_IFDIR && !f.Is(kind):
			return errdefs.New(errdefs.Invalid, "%.200q is not a folder", t.Path).WithHint("check the path")
		default:
			return fn(ctx, views[0], f)
		}
	})
}

// Stat describes a path. It does not follow a final link.
func (s *Service) Stat(ctx context.Context, t Target) (entry *guestpb.Entry, err error) {
	err = s.at(ctx, t, 0, false, func(_ context.Context, v *view, f *snapshot.File) error {
		entry = v.describe(f)
		return nil
	})
	return entry, err
}

// List returns one page of what a folder holds, to a depth.
func (s *Service) List(ctx context.Context, t Target, depth, skip, limit int) (entries []*guestpb.Entry, more bool, err error) {
	err = s.at(ctx, t, syscall.S_IFDIR, false, func(ctx context.Context, v *view, dir *snapshot.File) error {
		return v.Walk(ctx, dir, depth, func(f *snapshot.File) error {
			skip--
			if len(entries) == limit {
				return errFull
			} else if skip < 0 {
				entries = append(entries, v.describe(f))
			}
			return nil
		})
	})
	if errors.Is(err, errFull) {
		return entries, true, nil
	}
	return entries, false, err
}

// Read writes some of a file, or with a length of 0 the rest of it, to what begin returns. That is told how much will come, and of how much.
func (s *Service) Read(ctx context.Context, t Target, offset, length int64, begin func(length, size int64) io.Writer) error {
	return s.at(ctx, t, syscall.S_IFREG, true, func(ctx context.Context, v *view, f *snapshot.File) error {
		length = min(cmp.Or(length, f.Size), f.Size-offset)
		if length <= 0 {
			begin(0, f.Size)
			return nil
		}
		v.DropTree() // the client may take any time to read
		return v.Copy(ctx, begin(length, f.Size), f, offset, length)
	})
}

// Archive writes what a folder holds as a tar archive, as a running sandbox would: files, folders and links.
func (s *Service) Archive(ctx context.Context, t Target, w io.Writer) error {
	t.archive = true
	return s.at(ctx, t, syscall.S_IFDIR, true, func(ctx context.Context, v *view, dir *snapshot.File) error { return v.Archive(ctx, w, dir, false) })
}
