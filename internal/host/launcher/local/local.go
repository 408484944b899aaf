// Package local is the launcher that runs each runner as a process on this host. The Launcher runs in the server and in
// a sandbox's pod, and Run is the entry point of the runner that it starts.
//
// A runner is PID 1 of its own PID and mount namespaces. However the runner exits, the kernel therefore kills its guest
// and removes its mounts. The runner's directory has everything that a later server needs to find the runner again.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
)

// maxLogTail is how many bytes of a runner's log Inspect returns.
const maxLogTail = 2048

// Options configure a Launcher.
type Options struct {
	// Dir is the server's home. It holds the runners' directories, the warm checkpoints, the captures and the pins.
	Dir string
	// Cache holds the runtimes and the images of the built-in templates.
	Cache string
	// Runtime is what a new sandbox runs on.
	Runtime unpacked.Runtime
	// Reserve is how many bytes of memory, and of disk space, sandboxes must leave to the host.
	Reserve int64
	MicroVM microvm.Settings
	Kernel  KernelSource
	// ColdBoot keeps runners from saving and restoring checkpoints of booted templates. It suits a pod, which only
	// ever has one runner and so would never reuse such a checkpoint.
	ColdBoot bool
}

// Launcher implements launcher.Launcher. Set its exported fields before the first launch.
type Launcher struct {
	// FetchImage, if set, downloads a team's image that this host lacks into Images. It returns fs.ErrNotExist if there
	// is no such image.
	FetchImage func(digest string) error
	// Artifacts, if set, stores the pins instead of Options.Dir, so that other hosts can use them too.
	Artifacts ArtifactCache

	options Options
	// parentCgroup is where the runners' cgroups are created.
	parentCgroup cgroup.Group
	// enclosingCgroup is the cgroup whose memory limit applies to all runners together.
	enclosingCgroup cgroup.Group

	mu sync.Mutex
	// children are the runners that this process started, by ID.
	children       map[string]*pidfd.Process
	microVMDrivers map[microvm.Settings]cachedDriver
}

// New returns a launcher that also manages the runners which already exist in options.Dir.
func New(options Options) (*Launcher, error) {
	l := &Launcher{
		options:        options,
		parentCgroup:   cgroup.Parent(),
		children:       map[string]*pidfd.Process{},
		microVMDrivers: map[microvm.Settings]cachedDriver{},
	}
	l.enclosingCgroup = l.parentCgroup
	if !l.parentCgroup.Has(cgroup.Memory) {
		// The runners then stay in the server's own memory cgroup.
		l.enclosingCgroup = cgroup.Current()
	}

	if err := os.MkdirAll(l.runnersDir(), 0o700); err != nil {
		return nil, err
	}
	return l, nil
}

// RunnerDir returns the directory of a runner, given the Options.Dir of its launcher.
func RunnerDir(home, id string) string { return filepath.Join(home, "runners", id) }

func (l *Launcher) runnerDir(id string) string { return RunnerDir(l.options.Dir, id) }

func (l *Launcher) runnersDir() string { return l.runnerDir("") }

func (l *Launcher) warmDir() string { return filepath.Join(l.options.Dir, "warm") }

// Images returns the cache in which runners find the images of templates.
func (l *Launcher) Images() image.Cache {
	return image.Cache{Dir: l.options.Cache, PrivateDir: filepath.Join(l.options.Dir, "templates")}
}

// CaptureDir returns the directory in which runners write captures and read checkpoints.
func (l *Launcher) CaptureDir() string { return filepath.Join(l.options.Dir, launcher.Captures) }

// VolumeDir returns the directory in which runners find the working copies of volumes.
func (l *Launcher) VolumeDir() string { return filepath.Join(l.options.Dir, launcher.Volumes) }

// RunnerProgram returns the path of the runner's executable.
func (l *Launcher) RunnerProgram() string { return l.options.Runtime.Runner }

// PurgeWarmCheckpoints removes the checkpoints of booted templates. Runners create them again when they are needed.
func (l *Launcher) PurgeWarmCheckpoints() error { return os.RemoveAll(l.warmDir()) }

// List implements launcher.Launcher.
func (l *Launcher) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(l.runnersDir())
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Name()
	}
	return ids, nil
}

// Inspect implements launcher.Launcher.
func (l *Launcher) Inspect(ctx context.Context, id string) (launcher.Status, error) {
	alive, err := l.isListening(ctx, id)
	if err != nil {
		return launcher.Status{Alive: true}, err
	}

	status := launcher.Status{Alive: alive}
	dir := l.runnerDir(id)
	if config, err := readConfig(dir); err == nil {
		status.OutOfMemory = config.Cgroup.OOMKilled()
	}
	// The runner's heartbeat sets the modification time of the lock file.
	if info, err := os.Stat(filepath.Join(dir, lockFile)); err == nil {
		status.AliveUntil = info.ModTime()
	}

	log, err := os.ReadFile(filepath.Join(dir, logFile))
	status.Gone = errors.Is(err, fs.ErrNotExist)
	status.Log = strings.TrimSpace(string(log[max(len(log)-maxLogTail, 0):]))
	return status, nil
}

// isListening reports whether a runner's socket accepts connections. That is the same as whether the runner is alive,
// because the runner inherits the socket when it starts and no other process keeps the socket open.
func (l *Launcher) isListening(ctx context.Context, id string) (bool, error) {
	conn, err := l.Dial(ctx, id)
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_ = conn.Close()
	return true, nil
}

// child returns the process of a runner that this process started, or nil.
func (l *Launcher) child(id string) *pidfd.Process {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.children[id]
}

// Signal sends a signal to a runner. It does nothing unless this process started the runner.
func (l *Launcher) Signal(id string, signal unix.Signal) {
	if process := l.child(id); process != nil {
		process.Signal(signal)
	}
}

// Stop implements launcher.Launcher.
func (l *Launcher) Stop(ctx context.Context, id string) (fs.FS, error) {
	if err := l.kill(ctx, id); err != nil {
		return nil, err
	}
	dir := l.runnerDir(id)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // the interface returns nil for a removed runner
	}
	return os.DirFS(dir), nil
}

// kill kills a runner if it is alive, and waits until it has exited.
func (l *Launcher) kill(ctx context.Context, id string) error {
	process := l.child(id)
	if process == nil {
		holder, err := revokeLock(filepath.Join(l.runnerDir(id), lockFile))
		if err != nil || holder == nil {
			return err
		}
		process = holder
	}

	process.Kill()
	select {
	case <-process.Done():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for the runner %s to exit: %w", id, ctx.Err())
	}
}

// Remove implements launcher.Launcher.
func (l *Launcher) Remove(ctx context.Context, id string) error {
	if err := l.kill(ctx, id); err != nil {
		return err
	}
	// A launch writes the config before it creates the cgroup, so a runner without a config has no cgroup.
	if config, err := readConfig(l.runnerDir(id)); err == nil {
		if err := config.Cgroup.Remove(ctx); err != nil {
			return err
		}
	}

	l.mu.Lock()
	delete(l.children, id)
	l.mu.Unlock()
	return os.RemoveAll(l.runnerDir(id))
}
