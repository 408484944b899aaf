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
	// provideTimeout allows for the download of a kernel.
	provideTimeout = 15 * time.Minute
	// refusalLasts spares each caller the wait for a guest that hangs.
	refusalLasts = time.Minute
)

// proof is how the boot of a microVM went.
type proof struct {
	wall launcher.Wall
	at   time.Time
	err  error
}

// Prove boots a guest with no template, and ends it.
func (f *Fleet) Prove(ctx context.Context, isolation sandbox.Isolation) error {
	spec := launcher.Spec{ID: ids.New(ids.Runner), Isolation: isolation, Shape: sandbox.Resources{CPUs: 1, Memory: 128 << 20, Disk: sandbox.MinDisk, Processes: 64}}
	req := runner.StartRequest(&image.Manifest{User: "root"}, spec.Shape)
	req.Build = true
	if err := f.Start(ctx, spec, req); err != nil {
		return err
	}
	return f.End(spec.ID)
}

// Offer fails with fault.IsolationUnavailable unless guests of a kind can run here. For
// a microVM one must have booted, since /dev/kvm opens on hosts where no kernel gets far.
func (f *Fleet) Offer(ctx context.Context, isolation sandbox.Isolation) (launcher.Wall, error) {
	if isolation != sandbox.MicroVM {
		return f.Provide(ctx, isolation)
	}
	select {
	case result := <-f.proving.DoChan("", func() (any, error) { return f.proveMicroVM(context.WithoutCancel(ctx)), nil }):
		p := result.Val.(*proof) //nolint:errcheck // see above
		return p.wall, p.err
	case <-ctx.Done():
		return launcher.Wall{}, context.Cause(ctx)
	}
}

func (f *Fleet) proveMicroVM(ctx context.Context) *proof {
	ctx, cancel := context.WithTimeout(ctx, provideTimeout)
	defer cancel()
	p := &proof{}
	if p.wall, p.err = f.Provide(ctx, sandbox.MicroVM); p.err != nil {
		return p
	}
	if last := f.proof.Load(); last != nil && last.wall.Description == p.wall.Description && (last.err == nil || time.Since(last.at) < refusalLasts) {
		return last
	}
	if p.wall.Passed != nil {
		slog.Warn("microVMs run under QEMU", "reason", p.wall.Passed)
	}
	if err := f.Prove(ctx, sandbox.MicroVM); err != nil {
		next := "if it showed no error, KVM does not work here though /dev/kvm opens, as in some virtual machines: use another host, or gvisor. " +
			"A very slow host needs a longer --microvm-boot-timeout"
		if p.wall.Kind == sandbox.BackendQEMUEmulated {
			next = "a slow host needs a longer --microvm-boot-timeout"
		}
		p.err = errdefs.New(errdefs.IsolationUnavailable, "this host cannot run microVMs: %v", err).WithHint("%s", next)
	}
	p.at = time.Now()
	f.proof.Store(p)
	return p
}
