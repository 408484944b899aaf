package local

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net"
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

// Launch implements launch.Launcher.
func (l *Launcher) Launch(ctx context.Context, spec launcher.Spec) error {
	if err := os.Mkdir(l.dir(spec.ID), 0o700); err != nil {
		return err
	}
	if err := l.launch(ctx, spec); err != nil {
		return errors.Join(err, l.Remove(context.WithoutCancel(ctx), spec.ID))
	}
	return nil
}

func (l *Launcher) launch(ctx context.Context, spec launcher.Spec) error {
	runtime, err := l.provide(spec)
	if err != nil {
		return err
	}
	dir := l.dir(spec.ID)
	config := runnerConfig{
		Version: 1, Cgroup: l.parent.Child("paddock-" + spec.ID), Runtime: runtime, CaptureDir: l.CaptureDir(), VolumeDir: l.VolumeDir(),
		Cache: l.options.Cache, OwnImages: l.Images().Own, WarmDir: l.warmDir(), Rootless: rootless(), GPU: spec.GPU, Cold: l.options.Cold,
		Reserve: l.options.Reserve,
	}
	if spec.Isolation != sandbox.GVisor {
		if err := spec.Isolation.Check(); err != nil {
			return err
		} else if config.MicroVM, err = l.microVM(ctx, spec.Runtime); err != nil {
			return err
		}
	}
	content, err := json.Marshal(config)
	if err := errors.Join(err,
		os.WriteFile(filepath.Join(dir, configFile), content, 0o600),
		os.WriteFile(filepath.Join(dir, lockFile), nil, 0o600)); err != nil {
		return err
	}
	limits := cgroup.Limits{CPUs: spec.Shape.CPUs, Memory: spec.Shape.HardMemory(), Threads: spec.Shape.HardProcesses()}
	if err := config.Cgroup.Create(limits); err != nil {
		return err
	}
	// Listening before the runner exists spares waiting for it to be ready.
	socket, err := l.listen(spec.ID)
	if err != nil {
		return err
	}
	defer socket.Close()
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	attr := &syscall.ProcAttr{
		Dir: "/", Env: runnerEnv(), Sys: namespaces(),
		Files: []uintptr{log.Fd(), log.Fd(), log.Fd(), socket.Fd()},
	}
	return thread.Disposable(func() error {
		if !config.Cgroup.Has(cgroup.CPU) {
			if err := pin(spec.Shape.Cores()); err != nil {
				return err
			}
		}
		return config.Cgroup.Start(attr.Sys, func() error { return l.fork(spec.ID, attr) })
	})
}

func (l *Launcher) fork(id string, attr *syscall.ProcAttr) error {
	pid, err := syscall.ForkExec(l.options.Runtime.Runner, []string{filepath.Base(l.options.Runtime.Runner), l.dir(id)}, attr)
	if err != nil {
		return errdefs.New(errdefs.Internal, "cannot start a runner in new namespaces: %v", err).WithHint("run `paddock doctor`")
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

func (l *Launcher) listen(id string) (socket *os.File, err error) {
	err = l.withSocket(id, func(address string) error {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
		if err != nil {
			return err
		}
		defer listener.Close()
		listener.SetUnlinkOnClose(false)
		socket, err = listener.File()
		return err
	})
	return socket, err
}

// rootless reports whether runners need a user namespace to be root in: the
// caller is an ordinary user, or root with no power over mounts or other users.
func rootless() bool {
	var capabilities [2]unix.CapUserData
	if os.Geteuid() != 0 || unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]) != nil {
		return true
	}
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	users, _ := os.ReadFile("/proc/self/uid_map")
	return capabilities[0].Effective&needed != needed || slices.Equal(strings.Fields(string(users))[2:], []string{"1"})
}

func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS}
	if rootless() {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// runnerEnv passes on where the host's root certificates are and where a race detector reports, and none of the server's keys.
func runnerEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name != "SSL_CERT_FILE" && name != "SSL_CERT_DIR" && name != "GORACE"
	})
}

// pin confines the calling thread to n of its CPUs, chosen at random to spread sandboxes out.
func pin(n int) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	var chosen unix.CPUSet
	for _, cpu := range rand.Perm(len(allowed) * 64) { //nolint:gosec // not a secret
		if allowed.IsSet(cpu) && chosen.Count() < n {
			chosen.Set(cpu)
		}
	}
	return unix.SchedSetaffinity(0, &chosen)
}
