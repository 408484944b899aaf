package history

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"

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
	Caller *apikey.Key
	// Ref is the ID or name of a snapshot, or of a volume if InVolume is set.
	Ref      string
	Path     string
	InVolume bool
}

// Stat describes a path. It does not follow a final symbolic link.
func (s *Service) Stat(ctx context.Context, t Target) (*guestpb.Entry, error) {
	snap, err := s.find(ctx, t, nil)
	if err != nil {
		return nil, err
	}
	var entry *guestpb.Entry
	err = s.withFile(ctx, t, snap, anyType, func(_ context.Context, v *view, file *snapshot.File) error {
		entry = v.describe(file)
		return nil
	})
	return entry, err
}

// List returns one page of a directory's entries, down to a depth, and reports whether more entries follow.
func (s *Service) List(
	ctx context.Context, t Target, depth, skip, limit int,
) (entries []*guestpb.Entry, more bool, err error) {
	snap, err := s.find(ctx, t, nil)
	if err != nil {
		return nil, false, err
	}
	err = s.withFile(ctx, t, snap, syscall.S_IFDIR, func(ctx context.Context, v *view, dir *snapshot.File) error {
		return v.Walk(ctx, dir, depth, func(file *snapshot.File) error {
			if len(entries) == limit {
				return errPageFull
			}
			if skip > 0 {
				skip--
				return nil
			}
			entries = append(entries, v.describe(file))
			return nil
		})
	})
	if errors.Is(err, errPageFull) {
		return entries, true, nil
	}
	return entries, false, err
}

// Read copies length bytes of a file from an offset, or the rest of the file if length is 0. It first calls begin with
// the number of bytes that will follow and the file's size, and copies to the writer that begin returns.
func (s *Service) Read(
	ctx context.Context, t Target, offset, length int64, begin func(length, size int64) io.Writer,
) error {
	snap, err := s.find(ctx, t, readDetails(t, false))
	if err != nil {
		return err
	}
	return s.withFile(ctx, t, snap, syscall.S_IFREG, func(ctx context.Context, v *view, file *snapshot.File) error {
		length = min(cmp.Or(length, file.Size), file.Size-offset)
		if length <= 0 {
			begin(0, file.Size)
			return nil
		}
		v.DropTree() // A slow client must not keep the whole tree in memory.
		return v.Copy(ctx, begin(length, file.Size), file, offset, length)
	})
}

// Archive writes a directory's files, directories and links as a tar archive, as a running sandbox would.
func (s *Service) Archive(ctx context.Context, t Target, w io.Writer) error {
	snap, err := s.find(ctx, t, readDetails(t, true))
	if err != nil {
		return err
	}
	release, err := s.archives.admit(snap)
	if err != nil {
		return err
	}
	defer release()
	return s.withFile(ctx, t, snap, syscall.S_IFDIR, func(ctx context.Context, v *view, dir *snapshot.File) error {
		return v.Archive(ctx, w, dir, false)
	})
}

func readDetails(t Target, isDir bool) audit.Details {
	return audit.Details{"path": audit.Truncate(t.Path), "folder": isDir}
}

// find checks the caller's rights, and returns the target's snapshot or its volume's newest version. Unless details is
// nil, it records a read in the audit log.
func (s *Service) find(ctx context.Context, t Target, details audit.Details) (*sandbox.Snapshot, error) {
	if t.InVolume {
		return s.Volumes.VersionToRead(ctx, volumes.Target{Caller: t.Caller, Ref: t.Ref}, details)
	}
	snap, err := s.Snapshots.Get(ctx, t.Caller, t.Ref)
	if err != nil || details == nil {
		return snap, err
	}
	return snap, s.Log.Record(ctx, snapshots.Event(ctx, snap, audit.SnapshotRead, details))
}

// anyType is the file type that accepts every file, and does not follow a final symbolic link.
const anyType = 0

// withFile calls fn with the file at the target's path in snap. The file must be of the given type.
func (s *Service) withFile(
	ctx context.Context, t Target, snap *sandbox.Snapshot, fileType uint32,
	fn func(context.Context, *view, *snapshot.File) error,
) error {
	open := func(ctx context.Context, views []*view) error {
		file, err := views[0].lookUp(t, fileType)
		if err != nil {
			return err
		}
		return fn(ctx, views[0], file)
	}
	if t.InVolume {
		return s.withVolumeViews(ctx, []*sandbox.Snapshot{snap}, "/", &view{}, open)
	}
	return s.withSnapshotViews(ctx, []*sandbox.Snapshot{snap}, open)
}

func (v *view) lookUp(t Target, fileType uint32) (*snapshot.File, error) {
	name, err := v.absolute(t.Path)
	if err != nil {
		return nil, err
	}
	file, err := v.Find(name, fileType != anyType)
	if t.InVolume && errdefs.Is(err, errdefs.FileNotFound) {
		return nil, errdefs.New(errdefs.FileNotFound, "%.200q does not exist in the volume", t.Path).
			WithHint("check the path")
	}
	if err != nil {
		return nil, err
	}

	if fileType == syscall.S_IFREG && !file.Is(fileType) {
		return nil, errdefs.New(errdefs.Invalid, "%.200q is not a regular file", t.Path).
			WithHint("give the path of a file, or download the directory as an archive")
	}
	if fileType == syscall.S_IFDIR && !file.Is(fileType) {
		return nil, errdefs.New(errdefs.Invalid, "%.200q is not a directory", t.Path).WithHint("check the path")
	}
	return file, nil
}
