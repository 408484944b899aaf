package volumes

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// writerWait allows for another write from outside.
const writerWait = time.Minute

// Target is a path in a volume, as a caller names it.
type Target struct {
	Caller    *apikey.Key
	Ref, Path string
}

// VersionToRead returns one with all that has been written so far, for a caller who is about to read it. With details, that goes on record.
func (s *Service) VersionToRead(ctx context.Context, t Target, details audit.Details) (version *sandbox.Snapshot, err error) {
	v, err := s.get(ctx, t.Caller, apikey.Read, t.Ref)
	if err == nil && details != nil {
		err = s.Log.Record(ctx, event(ctx, v, audit.VolumeRead, details))
	}
	if err != nil {
		return nil, err
	}
	err = s.withVersion(ctx, v.ID, func(head *sandbox.Snapshot) error {
		version = head
		return nil
	})
	return version, err
}

// edit returns when a change from outside is in the storage. length is what it adds, if that is known.
func (s *Service) edit(ctx context.Context, t Target, action string, length int64, change func(*volume.WorkingCopy) error) error {
	v, err := s.get(ctx, t.Caller, apikey.Exec, t.Ref)
	if err := cmp.Or(err, sandbox.ValidatePath(t.Path)); err != nil || idempotency.AlreadyDone(ctx) {
		return err
	} else if length > v.Size {
		return explain(v, t.Path, syscall.ENOSPC)
	}
	ctx, release := s.Ring.UntilRevoked(ctx, v.Team)
	defer release()
	unlock, err := s.lock(ctx, v.ID)
	if err != nil {
		return err
	}
	defer unlock()
	c, err := s.open(ctx, v)
	if err != nil {
		return err
	}
	if err = s.Log.Record(ctx, event(ctx, v, audit.VolumeWrite, audit.Details{"action": action, "path": audit.Truncate(t.Path)})); err == nil {
		err = explain(v, t.Path, change(c))
	}
	// The working copy would else be taken for whole after a loss of power.
	err = cmp.Or(err, c.SyncAll(), c.ReclaimSpace())
	c.Close()
	if err == nil {
		err = s.store(ctx, v.ID, false, func(*sandbox.Snapshot) error { return nil })
	}
	if err != nil {
		s.distrust(v.ID)
		return err
	}
	idempotency.Commit(ctx)
	return nil
}

func (s *Service) open(ctx context.Context, v *sandbox.Volume) (*volume.WorkingCopy, error) {
	users, err := s.Store.SandboxesMounting(ctx, v.ID)
	if err != nil {
		return nil, err
	} else if users = slices.DeleteFunc(users, func(box *sandbox.Sandbox) bool { return !box.State.Live() }); len(users) > 0 {
		return nil, errInUse(v, users).WithHint("write through the sandbox with `paddock cp`, or pause it first")
	}
	if err := s.checkUnlent(ctx, v.ID); err != nil {
		return nil, err
	}
	o, err := s.checkOut(ctx, v.ID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writerWait)
	defer cancel()
	c, err := volume.Open(ctx, o)
	if errors.Is(err, volume.ErrBusy) {
		return nil, errdefs.New(errdefs.VolumeInUse, "the volume %s is being written", cmp.Or(v.Name, v.ID)).WithHint("try again when that has ended")
	}
	return c, err
}

func explain(v *sandbox.Volume, name string, err error) error {
	// One that is wrapped is the host's own.
	errno, _ := err.(syscall.Errno) //nolint:errorlint // see above
	switch {
	case errno == syscall.ENOENT:
		return errdefs.New(errdefs.FileNotFound, "%.200q does not exist in the volume", name).WithHint("check the path")
	case errno == syscall.EEXIST:
		return errdefs.New(errdefs.FileExists, "%.200q: the name is taken", name).WithHint("remove what has it, or choose another")
	case errno == syscall.ENOTEMPTY:
		return errdefs.New(errdefs.Conflict, "%.200q: the folder is not empty", name).WithHint("remove it with recursive set")
	case errno == syscall.ENOSPC:
		return errdefs.New(errdefs.DiskFull, "%.200q does not fit in the volume, which holds %s and %d names", name, sandbox.FormatBytes(v.Size), volume.MaxNames).
			WithHint("remove files, or enlarge it with `paddock volume resize`")
	case errno == syscall.EBUSY:
		return errdefs.New(errdefs.Invalid, "%.200q is the volume's top folder", name).WithHint("name something within it")
	case errno != 0:
		return errdefs.New(errdefs.Invalid, "%.200q: %v", name, errno).WithHint("check the path; from outside, no link is followed")
	case errors.Is(err, archive.ErrInvalid) || errors.Is(err, io.ErrUnexpectedEOF):
		return errdefs.New(errdefs.Invalid, "%.200q: %v", name, err).WithHint("send the whole body; a folder is a tar archive, plain or gzipped")
	case errdefs.IsOutOfSpace(err):
		return errdefs.New(errdefs.StorageFull, "the host's disk has no room for the volume").WithHint("free some space in the server's home")
	}
	return err
}

// Write replaces a file at once, and makes its parents. length is -1 if it is not known.
func (s *Service) Write(ctx context.Context, t Target, mode *uint32, content io.Reader, length int64) error {
	return s.edit(ctx, t, "write", length, func(c *volume.WorkingCopy) error { return c.Put(t.Path, volume.File{Mode: mode, Content: content}) })
}

// Unpack merges a tar archive into a folder. Owners, set-ID bits, devices and pipes are dropped.
func (s *Service) Unpack(ctx context.Context, t Target, body io.Reader) error {
	return s.edit(ctx, t, "unpack", -1, func(c *volume.WorkingCopy) error {
		if err := c.Mkdir(t.Path, 0); err != nil {
			return err
		}
		return archive.Walk(body, func(h *tar.Header, content io.Reader) error {
			name := t.Path + "/" + h.Name
			mode := uint32(h.Mode & 0o777)
			switch h.Typeflag {
			case tar.TypeDir:
				return c.Mkdir(name, mode)
			case tar.TypeReg, tar.TypeGNUSparse:
				return c.Put(name, volume.File{Mode: &mode, KeepMode: true, Modified: h.ModTime, Content: content})
			case tar.TypeSymlink:
				return c.Put(name, volume.File{Modified: h.ModTime, Target: h.Linkname})
			case tar.TypeLink:
				return c.Link(t.Path+"/"+h.Linkname, name)
			}
			return nil
		})
	})
}

// Mkdir makes a folder and its parents.
func (s *Service) Mkdir(ctx context.Context, t Target, mode *uint32) error {
	return s.edit(ctx, t, "mkdir", 0, func(c *volume.WorkingCopy) error { return c.Mkdir(t.Path, *cmp.Or(mode, new(uint32))) })
}

// Chmod sets permissions.
func (s *Service) Chmod(ctx context.Context, t Target, mode *uint32) error {
	if mode == nil {
		return errdefs.New(errdefs.Invalid, "there is no mode").WithHint("give one in octal, such as 0644")
	}
	return s.edit(ctx, t, "chmod", 0, func(c *volume.WorkingCopy) error { return c.Chmod(t.Path, *mode) })
}

// SetAttributes changes permissions and owners.
func (s *Service) SetAttributes(ctx context.Context, t Target, a volume.Attributes) error {
	return s.edit(ctx, t, "chown", 0, func(c *volume.WorkingCopy) error { return c.SetAttributes(t.Path, a) })
}

// Move renames a file or folder.
func (s *Service) Move(ctx context.Context, t Target, to string, overwrite bool) error {
	return s.edit(ctx, t, "move", 0, func(c *volume.WorkingCopy) error { return c.Move(t.Path, to, overwrite) })
}

// Remove deletes a file or folder.
func (s *Service) Remove(ctx context.Context, t Target, recursive bool) error {
	return s.edit(ctx, t, "remove", 0, func(c *volume.WorkingCopy) error { return c.Remove(t.Path, recursive) })
}
