package users

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Do calls fn with the user's file permissions. They apply only to the calling goroutine, and not to any goroutine that
// fn starts.
func (u *User) Do(fn func() error) error {
	if u.UID == 0 && u.GID == 0 {
		return fn()
	}

	runtime.LockOSThread()
	defer func() {
		// If root's identity cannot be restored, the thread stays locked, so Go discards it when the goroutine ends.
		root := User{}
		if root.applyToThread() == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := u.applyToThread(); err != nil {
		return fmt.Errorf("act as %s: %w", u.Name, err)
	}
	return fn()
}

// applyToThread sets the identity with which the current thread accesses files. It must use package unix, because the
// equivalents in package syscall change every thread.
func (u *User) applyToThread() error {
	groups := make([]int, len(u.Groups))
	for i, gid := range u.Groups {
		groups[i] = int(gid)
	}
	if err := unix.Setgroups(groups); err != nil {
		return os.NewSyscallError("setgroups", err)
	}
	if err := unix.Setfsgid(int(u.GID)); err != nil {
		return os.NewSyscallError("setfsgid", err)
	}
	if err := unix.Setfsuid(int(u.UID)); err != nil {
		return os.NewSyscallError("setfsuid", err)
	}
	if u.Privileged {
		return raiseCapabilities()
	}
	return nil
}

// raiseCapabilities restores the file capabilities that setfsuid cleared. They are still in the thread's permitted set.
func raiseCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	for i := range sets {
		sets[i].Effective = sets[i].Permitted
	}
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}
