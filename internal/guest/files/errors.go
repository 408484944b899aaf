package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// explain turns the failure of a system call into a fault.
func (t target) explain(err error) error {
	if _, worded := errors.AsType[*errdefs.Error](err); err == nil || worded {
		return err
	}
	subject := fmt.Sprintf("%q", t.path)
	if e, ok := errors.AsType[*fs.PathError](err); ok && !strings.Contains(e.Path, archive.TempPrefix) {
		subject = fmt.Sprintf("%q", e.Path)
	} else if e, ok := errors.AsType[*os.LinkError](err); ok && !strings.Contains(e.Old, archive.TempPrefix) {
		subject = fmt.Sprintf("%q to %q", e.Old, e.New)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOENT:
		return errdefs.New(errdefs.FileNotFound, "%s does not exist in the sandbox", subject).
			WithHint("check the path; a relative one starts from the user's home")
	case syscall.EEXIST:
		return errdefs.New(errdefs.FileExists, "%s already exists", subject).WithHint("remove it, or choose another name")
	case syscall.ENOTEMPTY:
		return errdefs.New(errdefs.Conflict, "%s: the folder is not empty", subject).WithHint("remove it with recursive set")
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return errdefs.New(errdefs.PermissionDenied, "%s: %v for %s", subject, errno, t.user.Name).
			WithHint("choose another path, or act as root")
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return errdefs.New(errdefs.DiskFull, "%s: the sandbox's disk is full", subject).
			WithHint("remove files, or create a sandbox with a larger disk; " +
				"if df shows room, the host's own disk is at its reserve")
	case syscall.EISDIR:
		return errdefs.New(errdefs.Invalid, "%s is a folder", subject).WithHint("name a file, or copy the folder as an archive")
	case syscall.ENOTDIR:
		return errdefs.New(errdefs.Invalid, "%s is not a folder, or lies below a file", subject).WithHint("check the path")
	case syscall.EXDEV:
		return errdefs.New(errdefs.Invalid, "%s: they are on different file systems", subject).WithHint("run mv as a command")
	case 0:
		if errors.Is(err, archive.ErrInvalid) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errdefs.New(errdefs.Invalid, "%s: %v", subject, err).WithHint("send the whole body; a folder is a tar archive, plain or gzipped")
		}
		return errdefs.New(errdefs.Invalid, "%v", err)
	default:
		return errdefs.New(errdefs.Invalid, "%s: %v", subject, errno).WithHint("check the path")
	}
}
