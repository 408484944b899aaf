package local

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
	"github.com/paddock-run/paddock/internal/sys/thread"
)

// Launch implements launcher.Launcher.
func (l *Launcher) Launch(ctx context.Context, spec launcher.Spec) error {
	// This fails for an ID that is in use, and the existing runner must then not be removed.
	if err := os.Mkdir(l.runnerDir(spec.ID), 0o700); err != nil {
		return err
	}
	if err := l.launch(ctx, spec); err != nil {
		return errors.Join(err, l.Remove(context.WithoutCancel(ctx), spec.ID))
	}
	return nil
}

func (l *Launcher) launch(ctx context.Context, spec launcher.Spec) error {
	config, err := l.configFor(ctx, spec)
	if err != nil {
		return err
	}
	dir := l.runnerDir(spec.ID)
	if err := writeConfig(dir, config); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, lockFile), nil, 0o600); err != nil {
		return err
	}

	limits := cgroup.Limits{
		CPUs:    spec.Resources.CPUs,
		Memory:  spec.Resources.HardMemory(),
		Threads: spec.Resources.HardProcesses(),
	}
	if err := config.Cgroup.Create(limits); err != nil {
		return fmt.Errorf("create the runner's cgroup: %w", err)
	}
	return l.startProcess(spec, config.Cgroup)
}

// configFor makes sure that the cache has everything that a runner needs, and returns the runner's config.
func (l *Launcher) configFor(ctx context.Context, spec launcher.Spec) (runnerConfig, error) {
	if spec.Image != "" {
		if err := l.EnsureImage(spec.Image); err != nil {
			return runnerConfig{}, err
		}
	}
	runtime, err := l.EnsureRuntime(spec)
	if err != nil {
		return runnerConfig{}, err
	}

	config := runnerConfig{
		Version:    configVersion,
		Cgroup:     l.parentCgroup.Child("paddock-" + spec.ID),
		Runtime:    runtime,
		Cache:      l.options.Cache,
		TeamImages: l.Images().PrivateDir,
		WarmDir:    l.warmDir(),
		Rootless:   isRootless(),
		CaptureDir: l.CaptureDir(),
		VolumeDir:  l.VolumeDir(),
		GPU:        spec.GPU,
		ColdBoot:   l.options.ColdBoot,
		Reserve:    l.options.Reserve,
	}
	if spec.Isolation == sandbox.GVisor {
		return config, nil
	}

	if err := spec.Isolation.Validate(); err != nil {
		return runnerConfig{}, err
	}
	config.MicroVM, err = l.microVMDriver(ctx, spec.Runtime)
	return config, err
}

// startProcess starts the runner's process in its cgroup.
func (l *Launcher) startProcess(spec launcher.Spec, group cgroup.Group) error {
	// The runner inherits a socket that is already listening, so nobody has to wait for the runner to be ready.
	socket, err := l.listen(spec.ID)
	if err != nil {
		return err
	}
	defer socket.Close()
	log, err := os.OpenFile(filepath.Join(l.runnerDir(spec.ID), logFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	files := []uintptr{log.Fd(), log.Fd(), log.Fd(), socket.Fd()}
	attr := &syscall.ProcAttr{Dir: "/", Env: runnerEnv(), Files: files, Sys: newNamespaces()}
	return thread.Disposable(func() error {
		if !group.Has(cgroup.CPU) {
			if err := limitAffinity(spec.Resources.Cores()); err != nil {
				return err
			}
		}
		return group.Start(attr.Sys, func() error { return l.forkExec(spec.ID, attr) })
	})
}

func (l *Launcher) forkExec(id string, attr *syscall.ProcAttr) error {
	program := l.RunnerProgram()
	pid, err := syscall.ForkExec(program, []string{filepath.Base(program), l.runnerDir(id)}, attr)
	if err != nil {
		return errdefs.New(errdefs.Internal, "cannot start a runner in new namespaces: %v", err).
			WithHint("run `paddock doctor`")
	}
	process, err := pidfd.Open(pid)
	if err != nil {
		return errors.Join(err, unix.Kill(pid, unix.SIGKILL))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.children[id] = process
	return nil
}

// newNamespaces returns the attributes that make a runner root and PID 1 in namespaces of its own.
func newNamespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS}
	if isRootless() {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// inheritedEnv lists the only variables that a runner inherits: the location of the host's root certificates, and the
// settings of the race detector. The rest of the server's environment may contain keys.
var inheritedEnv = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "GORACE"}

func runnerEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(inheritedEnv, name)
	})
}

// limitAffinity confines the calling thread to count of its CPUs, which stands in for a CPU quota on a host without
// cgroups. The CPUs are chosen at random, to spread sandboxes over the host.
func limitAffinity(count int) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}

	const cpusPerWord = 64
	var chosen unix.CPUSet
	for _, cpu := range rand.Perm(len(allowed) * cpusPerWord) { //nolint:gosec // the choice is not a secret
		if allowed.IsSet(cpu) && chosen.Count() < count {
			chosen.Set(cpu)
		}
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &chosen))
}
