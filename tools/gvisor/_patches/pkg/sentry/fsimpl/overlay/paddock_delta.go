package overlay

import (
	"bytes"
	"encoding/binary"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"
)

// The ioctls by which the guest agent reads the overlay's upper layer. Package internal/guest/delta has the other side.
const (
	ioctlTakeDelta  = 0x50440001
	ioctlLastChange = 0x50440002
)

// deltaArgument is the argument of both ioctls.
type deltaArgument struct {
	Since      uint32
	Frozen     uint32
	SkipPrefix [64]byte

	Epoch uint32
	// FD is -1 if nothing has changed.
	FD         int32
	Size       uint64
	RootInode  uint64
	LastChange int64
}

// task is the context of every ioctl. This package cannot import its type.
type task interface {
	InstallFile(*vfs.FileDescription) (int32, error)
}

// Ioctl implements vfs.FileDescriptionImpl.
func (fd *directoryFD) Ioctl(ctx context.Context, uio usermem.IO, _ uintptr, args arch.SyscallArguments) (uintptr, error) {
	fs := fd.filesystem()
	request := args[1].Uint()
	if (request != ioctlTakeDelta && request != ioctlLastChange) || !fs.opts.UpperRoot.Ok() {
		return 0, linuxerr.ENOTTY
	}
	if !auth.CredentialsFromContext(ctx).HasRootCapability(linux.CAP_SYS_ADMIN) {
		return 0, linuxerr.EPERM
	}

	var argument deltaArgument
	buffer := make([]byte, binary.Size(argument))
	if _, err := uio.CopyIn(ctx, args[2].Pointer(), buffer, usermem.IOOpts{}); err != nil {
		return 0, err
	}
	_, _ = binary.Decode(buffer, binary.NativeEndian, &argument) // The buffer has the right size.

	var err error
	if request == ioctlTakeDelta {
		err = fs.takeDelta(ctx, &argument)
	} else {
		argument.LastChange, err = tmpfs.LastChange(fs.opts.UpperRoot.Dentry())
	}
	if err != nil {
		return 0, err
	}
	_, _ = binary.Encode(buffer, binary.NativeEndian, argument)
	_, err = uio.CopyOut(ctx, args[2].Pointer(), buffer, usermem.IOOpts{})
	return 0, err
}

func (fs *filesystem) takeDelta(ctx context.Context, argument *deltaArgument) error {
	request := tmpfs.DeltaRequest{
		Since:      argument.Since,
		Frozen:     argument.Frozen != 0,
		SkipPrefix: string(bytes.TrimRight(argument.SkipPrefix[:], "\x00")),
	}
	// One operation on the overlay, such as a copy-up, is several on the upper layer. All of them hold this lock.
	fs.renameMu.Lock()
	delta, err := tmpfs.TakeDelta(ctx, fs.opts.UpperRoot.Dentry(), request)
	fs.renameMu.Unlock()
	if err != nil {
		return err
	}

	argument.Epoch = delta.Epoch
	argument.Size = delta.Size
	argument.RootInode = delta.RootInode
	argument.FD = -1
	if delta.File == nil {
		return nil
	}
	defer delta.File.DecRef(ctx)
	argument.FD, err = ctx.(task).InstallFile(delta.File)
	return err
}
