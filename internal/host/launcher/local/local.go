// Package local runs each runner as a process on this host.
//
// A runner is the first process of its own PID and mount namespaces, so when it
// ends, however it ends, the kernel clears away its guest and its mounts. Its
// folder holds all that is needed to find it again.
package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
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

// The files in a runner's folder.
const (
	configFile = "runner.json"
	socketFile = "socket"
	lockFile   = "lock"
	logFile    = "log"
)

// Options say where things are.
type Options struct {
	// Dir holds the runners' folders, the warm checkpoints, the captures and the pins.
	Dir string
	// Cache holds the template images.
	Cache   string
	Runtime unpacked.Runtime
	// Reserve is the memory and the disk space that sandboxes must leave to the host.
	Reserve int64
	MicroVM microvm.Settings
	Kernel  Kernel
	// Cold is for a place that only ever has one runner, so that none would use a checkpoint of its booted template.
	Cold bool
}

// Launcher implements launch.Launcher.
type Launcher struct {
	// Fetch, if set, puts an image that this host lacks among its own. It fails with fs.ErrNotExist if there is none.
	Fetch func(digest string) error
	// Shelf, if set, keeps the pins in place of Dir, where other hosts find them too.
	Shelf Shelf

	options Options
	parent  cgroup.Group
	// own is the cgroup whose limits the runners fall under.
	own cgroup.Group

	mu sync.Mutex
	// children are the runners that this process started.
	children map[string]*pidfd.Process
	microVMs map[microvm.Settings]found
}

// New returns a launcher, which finds the runners that Dir already has.
func New(options Options) (*Launcher, error) {
	l := &Launcher{options: options, parent: cgroup.Parent(), children: map[string]*pidfd.Process{}, microVMs: map[microvm.Settings]found{}}
	l.own = l.parent
	if !l.parent.Has(cgroup.Memory) {
		l.own = cgroup.Own()
	}
	return l, os.MkdirAll(l.dir(""), 0o700)
}

func (l *Launcher) dir(id string) string { return filepath.Join(l.options.Dir, "runners", id) }

// Images is where runners find templates' images.
func (l *Launcher) Images() image.Cache {
	return image.Cache{Dir: l.options.Cache, Own: filepath.Join(l.options.Dir, "templates")}
}

func (l *Launcher) warmDir() string { return filepath.Join(l.options.Dir, "warm") }

// Cool removes the checkpoints of booted templates, which runners make again.
func (l *Launcher) Cool() error { return os.RemoveAll(l.warmDir()) }

// Runner is the program that it runs.
func (l *Launcher) Runner() string { return l.options.Runtime.Runner }

// CaptureDir is where runners write captures and read checkpoints.
func (l *Launcher) CaptureDir() string { return filepath.Join(l.options.Dir, launcher.Captures) }

// VolumeDir is where runners find volumes' working copies.
func (l *Launcher) VolumeDir() string { return filepath.Join(l.options.Dir, launcher.Volumes) }

// List implements launch.Launcher.
func (l *Launcher) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(l.dir(""))
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Name()
	}
	return ids, err
}

// withSocket calls fn with a name for a runner's socket that is short enough
// for a socket address, however deep the folder lies.
func (l *Launcher) withSocket(id string, fn func(address string) error) error {
	dir, err := os.Open(l.dir(id))
	if err != nil {
		return err
	}
	defer dir.Close()
	return fn(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile))
}

// Dial implements launch.Launcher.
func (l *Launcher) Dial(ctx context.Context, id string) (conn net.Conn, err error) {
	err = l.withSocket(id, func(address string) error {
		conn, err = (&net.Dialer{}).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}

// Inspect implements launch.Launcher.
func (l *Launcher) Inspect(ctx context.Context, id string) (launcher.Status, error) {
	var status launcher.Status
	// Only the runner holds its socket, from before its birth until its death.
	conn, err := l.Dial(ctx, id)
	switch {
	case err == nil:
		status.Alive = true
		_ = conn.Close()
	case !errors.Is(err, unix.ECONNREFUSED) && !errors.Is(err, fs.ErrNotExist):
		return launcher.Status{Alive: true}, err
	}
	if config, err := readConfig(l.dir(id)); err == nil {
		status.OutOfMemory = config.Cgroup.OOMKilled()
	}
	if info, err := os.Stat(filepath.Join(l.dir(id), lockFile)); err == nil {
		status.AliveUntil = info.ModTime()
	}
	log, err := os.ReadFile(filepath.Join(l.dir(id), logFile))
	status.Gone = errors.Is(err, fs.ErrNotExist)
	status.Log = strings.TrimSpace(string(log[max(len(log)-2048, 0):]))
	return status, nil
}

// Signal signals a runner that this process has launched.
func (l *Launcher) Signal(id string, signal unix.Signal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if process := l.children[id]; process != nil {
		process.Signal(signal)
	}
}

// Stop implements launch.Launcher.
func (l *Launcher) Stop(ctx context.Context, id string) (fs.FS, error) {
	l.mu.Lock()
	process := l.children[id]
	l.mu.Unlock()
	if process == nil {
		var err error
		if process, err = findHolder(filepath.Join(l.dir(id), lockFile)); err != nil {
			return nil, err
		}
	}
	if process != nil {
		process.Kill()
		select {
		case <-process.Done():
		case <-ctx.Done():
			return nil, fmt.Errorf("the runner %s does not end: %w", id, ctx.Err())
		}
	}
	if _, err := os.Stat(l.dir(id)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // it is gone
	}
	return os.DirFS(l.dir(id)), nil
}

// Remove implements launch.Launcher.
func (l *Launcher) Remove(ctx context.Context, id string) error {
	if _, err := l.Stop(ctx, id); err != nil {
		return err
	}
	if config, err := readConfig(l.dir(id)); err == nil {
		if err := config.Cgroup.Remove(ctx); err != nil {
			return err
		}
	}
	l.mu.Lock()
	delete(l.children, id)
	l.mu.Unlock()
	return os.RemoveAll(l.dir(id))
}

// runnerConfig is written before anything else is made, so that Remove can undo
// a launch that a crash cut short. Later releases read it, so keep its fields.
type runnerConfig struct {
	Version    int              `json:"version"`
	Cgroup     cgroup.Group     `json:"cgroup"`
	Runtime    unpacked.Runtime `json:"runtime"`
	Cache      string           `json:"cache"`
	OwnImages  string           `json:"own_images"`
	WarmDir    string           `json:"warm_dir"`
	Rootless   bool             `json:"rootless"`
	CaptureDir string           `json:"capture_dir"`
	VolumeDir  string           `json:"volume_dir"`
	GPU        string           `json:"gpu,omitempty"`
	Cold       bool             `json:"cold,omitempty"`
	Reserve    int64            `json:"reserve,omitempty"`
	// MicroVM is nil for gVisor.
	MicroVM *microvm.Driver `json:"microvm,omitempty"`
}

func readConfig(dir string) (config runnerConfig, err error) {
	content, err := os.ReadFile(filepath.Join(dir, configFile))
	if err != nil {
		return config, err
	}
	err = json.Unmarshal(content, &config)
	return config, err
}
