package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// explain turns the failure of a system call into a fault.
func (t target) explain(err error) error {
	if _, worded := errors.AsType[*fault.Error](err); err == nil || worded {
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
		return fault.New(fault.FileNotFound, "%s does not exist in the sandbox", subject).
			Next("check the path; a relative one starts from the user's home")
	case syscall.EEXIST:
		return fault.New(fault.FileExists, "%s already exists", subject).Next("remove it, or choose another name")
	case syscall.ENOTEMPTY:
		return fault.New(fault.Conflict, "%s: the folder is not empty", subject).Next("remove it with recursive set")
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return fault.New(fault.PermissionDenied, "%s: %v for %s", subject, errno, t.user.Name).
			Next("choose another path, or act as root")
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return fault.New(fault.DiskFull, "%s: the sandbox's disk is full", subject).
			Next("remove files, or create a sandbox with a larger disk; " +
				"if df shows room, the host's own disk is at its reserve")
	case syscall.EISDIR:
		return fault.New(fault.Invalid, "%s is a folder", subject).Next("name a file, or copy the folder as an archive")
	case syscall.ENOTDIR:
		return fault.New(fault.Invalid, "%s is not a folder, or lies below a file", subject).Next("check the path")
	case syscall.EXDEV:
		return fault.New(fault.Invalid, "%s: they are on different file systems", subject).Next("run mv as a command")
	case 0:
		if errors.Is(err, archive.ErrInvalid) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fault.New(fault.Invalid, "%s: %v", subject, err).Next("send the whole body; a folder is a tar archive, plain or gzipped")
		}
		return fault.New(fault.Invalid, "%v", err)
	default:
		return fault.New(fault.Invalid, "%s: %v", subject, errno).Next("check the path")
	}
}
