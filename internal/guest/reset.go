package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const resetPollInterval = time.Millisecond

// Reset leaves a frozen guest with its files alone, as if they had been written into a guest that has just booted. The
// processes end as in a power cut: none of them runs again. After an error, the host must discard the guest.
func (a *agent) Reset(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	if a.cells.CountUnfinished() > 0 {
		return nil, errors.New("a cell that is waiting could start as the others end")
	}
	if err := checkNoUserMounts(); err != nil {
		return nil, err
	}
	if err := a.endProcesses(ctx); err != nil {
		return nil, fmt.Errorf("end the processes: %w", err)
	}

	contexts, err := a.cells.Contexts(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	for _, open := range contexts.GetContexts() {
		if _, err := a.cells.Close(ctx, &guestpb.Reference{Id: open.GetId()}); err != nil {
			return nil, err
		}
	}
	a.files.UnwatchAll()
	settings := a.settings.Load()
	if err := rootfs.MountSharedMemory(settings.GetMemory() / 2); err != nil {
		return nil, err
	}
	if err := unix.Sethostname([]byte(settings.GetHostname())); err != nil {
		return nil, os.NewSyscallError("sethostname", err)
	}
	return &emptypb.Empty{}, a.resetForNewSandbox()
}

// endProcesses kills every process while it is still frozen, and returns when all commands have finished.
func (a *agent) endProcesses(ctx context.Context) error {
	for {
		_ = unix.Kill(-1, unix.SIGKILL) // It fails if no process is left.
		if err := a.freezer.thawForHost(); err != nil {
			return err
		}
		pids, err := process.PIDs()
		if err != nil {
			return err
		}
		if len(pids) == 0 && a.commands.AllFinished() {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(resetPollInterval)
	}
}

// checkNoUserMounts fails if a file system has been mounted over some of the sandbox's files.
func checkNoUserMounts() error {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(mounts)) {
		_, rest, _ := strings.Cut(line, " ")
		point, _, _ := strings.Cut(rest, " ")
		isSystem := slices.ContainsFunc(rootfs.SystemMounts, func(dir string) bool { return sandbox.IsWithin(point, dir) })
		if point != "/" && !isSystem {
			return fmt.Errorf("a file system is mounted at %q", point)
		}
	}
	return nil
}
