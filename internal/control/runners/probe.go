package runners

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
)

const (
	// probeTimeout allows for the download of a kernel.
	probeTimeout = 15 * time.Minute
	// failedProbeTTL is how long a failed probe is remembered, which spares each caller the wait for a guest that hangs.
	failedProbeTTL = time.Minute
)

// probe is the result of booting a trial microVM.
type probe struct {
	backend launcher.Backend
	at      time.Time
	err     error
}

// TrialBoot boots a guest with no template, and ends it again.
func (f *Fleet) TrialBoot(ctx context.Context, isolation sandbox.Isolation) error {
	resources := sandbox.Resources{CPUs: 1, Memory: 128 << 20, Disk: sandbox.MinDisk, Processes: 64}
	spec := launcher.Spec{ID: ids.New(ids.Runner), Isolation: isolation, Resources: resources}
	request := runner.NewStartRequest(&image.Manifest{User: "root"}, resources)
	request.Build = true
	if err := f.Start(ctx, spec, request); err != nil {
		return err
	}
	return f.Terminate(spec.ID)
}

// CheckIsolation fails with errdefs.IsolationUnavailable unless guests with an isolation can run here. For
// microVMs, a trial guest must have booted, because /dev/kvm opens on some hosts where no kernel gets far.
func (f *Fleet) CheckIsolation(ctx context.Context, isolation sandbox.Isolation) (launcher.Backend, error) {
	if isolation != sandbox.MicroVM {
		return f.PrepareBackend(ctx, isolation)
	}
	// The probe outlives a caller who gives up, since other callers may be waiting for it.
	probed := f.probing.DoChan("", func() (any, error) {
		result := f.probeMicroVM(context.WithoutCancel(ctx))
		return result.backend, result.err
	})
	select {
	case result := <-probed:
		backend, _ := result.Val.(launcher.Backend)
		return backend, result.Err
	case <-ctx.Done():
		return launcher.Backend{}, context.Cause(ctx)
	}
}

func (f *Fleet) probeMicroVM(ctx context.Context) *probe {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	backend, err := f.PrepareBackend(ctx, sandbox.MicroVM)
	if err != nil {
		return &probe{backend: backend, err: err}
	}
	if last := f.lastProbe.Load(); last != nil && last.backend.Description == backend.Description {
		if last.err == nil || time.Since(last.at) < failedProbeTTL {
			return last
		}
	}
	if backend.FallbackReason != nil {
		slog.Warn("microVMs run under QEMU", "reason", backend.FallbackReason)
	}

	result := &probe{backend: backend}
	if err := f.TrialBoot(ctx, sandbox.MicroVM); err != nil {
		hint := "if it showed no error, KVM does not work here though /dev/kvm opens, as in some virtual machines: " +
			"use another host, or gvisor. A very slow host needs a longer --microvm-boot-timeout"
		if backend.Kind == sandbox.BackendQEMUEmulated {
			hint = "a slow host needs a longer --microvm-boot-timeout"
		}
		result.err = errdefs.New(errdefs.IsolationUnavailable, "this host cannot run microVMs: %v", err).
			WithHint("%s", hint)
	}
	result.at = time.Now()
	f.lastProbe.Store(result)
	return result
}
