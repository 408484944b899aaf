package guest

import (
	"context"
	"fmt"
	"maps"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/guest/volumes"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Configure replaces the guest's settings. The runner calls it after the boot with the template's settings, and again
// when a sandbox claims the guest or changes. Only what differs is applied, so that a claim is quick.
func (a *agent) Configure(_ context.Context, next *guestpb.Settings) (*emptypb.Empty, error) {
	old := a.settings.Load()
	if err := a.applySettings(old, next); err != nil {
		return nil, err
	}

	env := map[string]string{}
	maps.Copy(env, a.trustEnv)
	maps.Copy(env, next.GetEnv())
	next.Env = env
	if old == nil {
		rootfs.WriteLoginFiles(env) // The first call has the template's variables, and none of a sandbox's own.
	}
	a.settings.Store(next)
	if next.GetNotice() != "" {
		a.commands.SetPendingNotice(next.GetNotice())
	}

	switch {
	case next.GetResumed():
		a.steps.Restored(next.GetRestoredSnapshot())
		return &emptypb.Empty{}, a.freezer.thawForHost()
	case next.GetHostname() != old.GetHostname():
		return &emptypb.Empty{}, a.resetForNewSandbox()
	default:
		return &emptypb.Empty{}, nil
	}
}

func (a *agent) applySettings(old, next *guestpb.Settings) error {
	if next.GetHostname() != old.GetHostname() {
		if err := rootfs.SetHostname(next.GetHostname()); err != nil {
			return fmt.Errorf("set the host name: %w", err)
		}
	}
	if next.GetMaxProcesses() != old.GetMaxProcesses() {
		if err := a.processes.LimitProcesses(int(next.GetMaxProcesses())); err != nil {
			return fmt.Errorf("limit the processes: %w", err)
		}
	}
	if next.GetMemory() != old.GetMemory() {
		if err := a.processes.LimitMemory(next.GetMemory()); err != nil {
			return fmt.Errorf("limit the memory: %w", err)
		}
		// /dev/shm may take only half of the memory, as on Linux, because killing processes does not free it.
		if err := rootfs.MountSharedMemory(next.GetMemory() / 2); err != nil {
			return err
		}
	}
	if next.GetTrust() != old.GetTrust() {
		env, err := rootfs.TrustCertificate(next.GetTrust())
		if err != nil {
			return fmt.Errorf("trust the gateway's certificate: %w", err)
		}
		a.trustEnv = env
	}
	return a.applyMounts(old, next)
}

// applyMounts mounts the sandbox's volumes the first time that the settings list any. They never change afterwards.
func (a *agent) applyMounts(old, next *guestpb.Settings) error {
	if alreadyMounted := len(old.GetMounts()) > 0; alreadyMounted {
		if a.inVM && next.GetResumed() {
			volumes.DropCaches()
		}
		return nil
	}
	if len(next.GetMounts()) == 0 {
		return nil
	}

	if a.inVM {
		pid, err := volumes.StartServer()
		process.VolumeServerPID.Store(int64(pid))
		if err != nil {
			return err
		}
	}
	return volumes.Bind(next.GetMounts())
}

// resetForNewSandbox hides the guest's past from the sandbox that has just claimed it. The commands and cells so far
// only prepared the template, and the boot ID is shared with every other guest restored from the same checkpoint.
func (a *agent) resetForNewSandbox() error {
	a.commands.PruneFinished(0)
	a.cells.PruneFinished()
	if a.inVM {
		return nil
	}
	return rootfs.RenewBootID()
}
