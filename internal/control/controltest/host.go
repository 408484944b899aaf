package controltest

import (
	"context"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// Host is a launcher whose runners live in the test's process. Like real runners, they outlive a server.
type Host struct {
	home     string
	faults   *Faults
	programs map[string]Program
	// lifetime ends every runner and program, at the end of the test.
	lifetime context.Context //nolint:containedctx // see above
	cancel   context.CancelFunc

	full        atomic.Bool
	callbacks   atomic.Pointer[control.Callbacks]
	beforeClaim atomic.Pointer[func(sandboxID string)]
	afterRemove atomic.Pointer[func()]

	mu      sync.Mutex
	runners map[string]*Runner
	// checkpoints has the part of each checkpoint that cannot be written to a file, by the ID of its capture.
	checkpoints map[string]*liveState
}

func newHost(home string, faults *Faults, programs map[string]Program) *Host {
	h := &Host{
		home:        home,
		faults:      faults,
		programs:    programs,
		runners:     map[string]*Runner{},
		checkpoints: map[string]*liveState{},
	}
	h.lifetime, h.cancel = context.WithCancel(context.Background())
	_ = os.Mkdir(h.VolumeDir(), 0o700) // a failure shows when a volume is created
	return h
}

// SetFull makes the host refuse new runners, as when it is at its reserve of memory, or accept them again.
func (h *Host) SetFull(full bool) { h.full.Store(full) }

// BeforeClaim sets a hook that is called when a sandbox is about to claim a runner.
func (h *Host) BeforeClaim(hook func(sandboxID string)) { h.beforeClaim.Store(&hook) }

// AfterRemove sets a hook that is called when a runner has been removed.
func (h *Host) AfterRemove(hook func()) { h.afterRemove.Store(&hook) }

// Runner returns the runner with an ID, alive or dead, or nil if it has been removed.
func (h *Host) Runner(id string) *Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.runners[id]
}

func (h *Host) allRunners() []*Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.runners))
}

// runnerOf returns the live runner with a sandbox's latest epoch, or nil.
func (h *Host) runnerOf(sandboxID string) *Runner {
	var latest *Runner
	for _, r := range h.allRunners() {
		owner := r.owner.Load()
		if owner.GetSandbox() != sandboxID || !r.Alive() {
			continue
		}
		if latest == nil || owner.GetEpoch() > latest.owner.Load().GetEpoch() {
			latest = r
		}
	}
	return latest
}

func (h *Host) setCallbacks(callbacks control.Callbacks) { h.callbacks.Store(&callbacks) }

func (h *Host) close() {
	for _, r := range h.allRunners() {
		r.Kill()
	}
	h.cancel()
}

// MaxResources implements launcher.Launcher.
func (h *Host) MaxResources() sandbox.Resources {
	return sandbox.Resources{CPUs: 8, Memory: 1 << 36, Disk: 1 << 40, Processes: 10000}
}

// Enforcement implements launcher.Launcher.
func (h *Host) Enforcement() sandbox.Enforcement { return sandbox.Enforcement{} }

// Admit implements launcher.Launcher.
func (h *Host) Admit(context.Context, sandbox.Resources) error {
	if h.full.Load() {
		return errdefs.New(errdefs.HostFull, "the host is full")
	}
	return nil
}

// PrepareBackend implements launcher.Launcher. The host offers every isolation.
func (h *Host) PrepareBackend(_ context.Context, isolation sandbox.Isolation) (launcher.Backend, error) {
	return launcher.Backend{Kind: backendOf(isolation)}, nil
}

func backendOf(isolation sandbox.Isolation) sandbox.Backend {
	if isolation == sandbox.MicroVM {
		return sandbox.BackendFirecracker
	}
	return sandbox.BackendGVisor
}

// CheckVolumes implements launcher.Launcher.
func (h *Host) CheckVolumes(sandbox.Isolation) error { return nil }

// Launch implements launcher.Launcher.
func (h *Host) Launch(_ context.Context, spec launcher.Spec) error {
	// A launch that fails must leave nothing behind, so its answer cannot be lost.
	return h.faults.run(Launch, ErrInjected, nil, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.runners[spec.ID] = newRunner(h, spec)
		return nil
	})
}

// Dial implements launcher.Launcher.
func (h *Host) Dial(_ context.Context, id string) (net.Conn, error) {
	r := h.Runner(id)
	if r == nil {
		return nil, syscall.ECONNREFUSED
	}
	return r.server.Dial()
}

// Inspect implements launcher.Launcher.
func (h *Host) Inspect(_ context.Context, id string) (launcher.Status, error) {
	r := h.Runner(id)
	return launcher.Status{Alive: r != nil && r.Alive(), Gone: r == nil}, nil
}

// Stop implements launcher.Launcher.
func (h *Host) Stop(_ context.Context, id string) (fs.FS, error) {
	r := h.Runner(id)
	err := h.faults.run(StopRunner, ErrInjected, ErrInjected, func() error {
		if r != nil {
			r.Kill()
		}
		return nil
	})
	if err != nil || r == nil {
		return nil, err
	}
	return r.journal.files(), nil
}

// Remove implements launcher.Launcher.
func (h *Host) Remove(_ context.Context, id string) error {
	if hook := h.afterRemove.Load(); hook != nil {
		defer (*hook)()
	}
	return h.faults.run(RemoveRunner, ErrInjected, ErrInjected, func() error {
		if r := h.Runner(id); r != nil {
			r.Kill()
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.runners, id)
		return os.RemoveAll(h.generationDir(id))
	})
}

// List implements launcher.Launcher.
func (h *Host) List(context.Context) ([]string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.runners)), nil
}

// CaptureDir implements control.Host.
func (h *Host) CaptureDir() string { return filepath.Join(h.home, launcher.Captures) }

// VolumeDir implements control.Host.
func (h *Host) VolumeDir() string { return filepath.Join(h.home, launcher.Volumes) }

// Images implements control.Host.
func (h *Host) Images() image.Cache {
	return image.Cache{Dir: filepath.Join(h.home, cacheDir), PrivateDir: filepath.Join(h.home, "images")}
}

// ReadImage implements control.Host.
func (h *Host) ReadImage(digest string, read func(fs.FS) error) error {
	if _, found := h.Images().Find(digest); !found {
		if err := h.callbacks.Load().FetchImage(digest); err != nil {
			return err
		}
	}
	return h.Images().ReadImage(digest, read)
}

// Pin implements control.Host. Nothing ever leaves the fake host's cache, so there is nothing to pin.
func (h *Host) Pin(string, string) error { return nil }

// Unpin implements control.Host.
func (h *Host) Unpin(map[string]bool, map[string]bool) error { return nil }

// PurgeWarmCheckpoints implements control.Host. The fake host keeps no checkpoints of booted templates.
func (h *Host) PurgeWarmCheckpoints() error { return nil }
