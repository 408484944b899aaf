package pod

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// launch starts the pod's runner with a local launcher.
func (p *pod) launch(ctx context.Context, request LaunchRequest) error {
	if request.ID != p.id || p.local.Load() != nil {
		return errdefs.New(errdefs.Conflict, "this pod can only launch the runner %s, and only once", p.id)
	}

	cache := filepath.Join(p.Dir, "cache")
	runtime, err := p.buildCache(cache, request)
	if err != nil {
		return err
	}
	launcher, err := local.New(local.Options{
		Dir:      p.Dir,
		Cache:    cache,
		Runtime:  runtime,
		MicroVM:  p.MicroVM,
		Kernel:   kernel.Source{Cache: cache, File: p.Kernel, BootImage: runtime.BootImage},
		ColdBoot: true,
	})
	if err != nil {
		return err
	}

	spec := request.Spec
	if spec.NeedsGPUDevice() {
		spec.GPU, err = assignedGPU()
		if err != nil {
			return err
		}
	}
	if err := launcher.Launch(ctx, spec); err != nil {
		return err
	}
	p.local.Store(launcher)
	return nil
}

// buildCache arranges the pod's parts in the directory cache as a single host's cache would have them, and returns the
// runtime in that cache.
func (p *pod) buildCache(cache string, request LaunchRequest) (unpacked.Runtime, error) {
	gvisorDir, guestDir := unpacked.Dirs(cache, request.RuntimeVersion)
	runnerDir := unpacked.PartDir(cache, request.RunnerPart)
	paths := []string{gvisorDir, guestDir, runnerDir}
	if request.Image != "" {
		paths = append(paths, image.Cache{Dir: cache}.ImagePath(request.Image))
	}
	for _, cached := range paths {
		if err := p.linkPart(cached); err != nil {
			return unpacked.Runtime{}, err
		}
	}

	runtime := unpacked.At(cache, request.RuntimeVersion)
	runtime.Runner = filepath.Join(runnerDir, unpacked.RunnerProgram)
	return runtime, nil
}

// linkPart creates a symlink at the path cached to the part of the same name. It also takes a shared lock on the part,
// which keeps the node's cache from evicting the part while this pod lives.
func (p *pod) linkPart(cached string) error {
	partDir := filepath.Join(p.Parts, filepath.Base(cached))
	lock, err := os.Open(partDir)
	if err != nil {
		return err
	}
	p.partLocks = append(p.partLocks, lock)
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH); err != nil {
		return fmt.Errorf("lock %s: %w", partDir, err)
	}

	// The part may have been evicted just before it was locked.
	content := filepath.Join(partDir, PartContent)
	if _, err := os.Stat(content); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(cached), 0o755); err != nil {
		return err
	}
	return os.Symlink(content, cached)
}

// assignedGPU returns the number of the GPU that Kubernetes has given to this pod.
func assignedGPU() (string, error) {
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*")
	if len(devices) != 1 {
		return "", errdefs.New(errdefs.GPUUnavailable, "the pod has %d GPUs, but needs exactly one", len(devices)).
			WithHint("check the cluster's NVIDIA device plugin")
	}
	return strings.TrimPrefix(devices[0], "/dev/nvidia"), nil
}
