package lifecycle

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// fakeHost is a launcher whose runners live in this process. Like real ones, they outlive a server.
type fakeHost struct {
	dir string
	// faults is the injector of the server that runs now.
	faults atomic.Pointer[injector]
	// full makes the host refuse another runner, as at its reserve of memory.
	full atomic.Bool
	// beforeClaim, if set, is called with the sandbox that is about to claim a runner.
	beforeClaim atomic.Pointer[func(id string)]
	// afterRemove, if set, is called when a runner has been removed.
	afterRemove atomic.Pointer[func()]

	mu      sync.Mutex
	runners map[string]*fakeRunner
}

func (h *fakeHost) injector() *injector { return h.faults.Load() }

func (h *fakeHost) step(name string, action func() error) error {
	return h.injector().step(name, errBroken, errBroken, action)
}

func (h *fakeHost) runner(id string) *fakeRunner {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.runners[id]
}

func (h *fakeHost) MaxResources() sandbox.Resources {
	return sandbox.Resources{CPUs: 8, Memory: 1 << 36, Disk: 1 << 40, Processes: 10000}
}

func (h *fakeHost) Enforcement() sandbox.Enforcement { return sandbox.Enforcement{} }

func (h *fakeHost) Admit(context.Context, sandbox.Resources) error {
	if h.full.Load() {
		return errdefs.New(errdefs.HostFull, "the host is full")
	}
	return nil
}

func (h *fakeHost) PrepareBackend(context.Context, sandbox.Isolation) (launcher.Backend, error) {
	return launcher.Backend{Kind: sandbox.BackendGVisor}, nil
}

func (h *fakeHost) CheckVolumes(sandbox.Isolation) error { return nil }

func (h *fakeHost) Launch(_ context.Context, spec launcher.Spec) error {
	// A launch that fails leaves nothing behind, so it cannot have an answer that is lost.
	return h.injector().step("launch", errBroken, nil, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.runners[spec.ID] = newFakeRunner(h)
		return nil
	})
}

func (h *fakeHost) Dial(_ context.Context, id string) (net.Conn, error) {
	near, far := net.Pipe()
	if r := h.runner(id); r == nil || !r.conns.offer(far) {
		return nil, errors.New("connection refused")
	}
	return near, nil
}

func (h *fakeHost) Inspect(_ context.Context, id string) (launcher.Status, error) {
	r := h.runner(id)
	return launcher.Status{Alive: r != nil && r.alive(), Gone: r == nil}, nil
}

func (h *fakeHost) Stop(_ context.Context, id string) (fs.FS, error) {
	return nil, h.step("stop runner", func() error {
		if r := h.runner(id); r != nil {
			r.kill()
		}
		return nil
	})
}

func (h *fakeHost) Remove(_ context.Context, id string) error {
	if hook := h.afterRemove.Load(); hook != nil {
		defer (*hook)()
	}
	return h.step("remove runner", func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.runners, id)
		return nil
	})
}

func (h *fakeHost) List(context.Context) ([]string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.runners)), nil
}

func (h *fakeHost) volumeDir() string { return filepath.Join(h.dir, "volumes") }

// The rest is what snapshots need of a host.

func (h *fakeHost) CaptureDir() string { return filepath.Join(h.dir, "captures") }

func (h *fakeHost) ReadImage(string, func(fs.FS) error) error { return errors.ErrUnsupported }

func (h *fakeHost) Pin(string, string) error { return nil }

func (h *fakeHost) Unpin(map[string]bool, map[string]bool) error { return nil }
