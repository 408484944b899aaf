// Package gvisor runs guests under gVisor, a Linux kernel in user space. The
// caller must be root, if only in a user namespace of its own.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/driver"
	"github.com/paddock-run/paddock/internal/pidfd"
	"github.com/paddock-run/paddock/internal/thread"
)

// container is the ID of every guest. Each has a runsc root of its own.
const container = "guest"

// Driver implements driver.Driver.
type Driver struct {
	// Runsc is the path of runsc, with its gvisor-bin folder beside it.
	Runsc string
	// BootImage is the path of the EROFS image that holds the guest agent.
	BootImage string
	// Version names the contents of both.
	Version string
	// Rootless says that there is no user but the caller to run gVisor as.
	Rootless bool
	// GPU, if set, is a device of the host's for the guest.
	GPU string
}

// Runtime implements driver.Driver.
func (d *Driver) Runtime() string {
	return fmt.Sprintf("gvisor %s %s", d.Version, strings.Join(d.flags(), " "))
}

// VersionOf returns the Version of the driver that has a Runtime.
func VersionOf(runtime string) string {
	version, _, _ := strings.Cut(strings.TrimPrefix(runtime, "gvisor "), " ")
	return version
}

func (d *Driver) flags() []string {
	return []string{
		// The kvm platform hangs on some hosts whose /dev/kvm opens.
		"--platform=systrap",
		// Without direct file access the kernel can run as nobody.
		"--directfs=" + strconv.FormatBool(d.Rootless),
		"--ignore-cgroups", "--in-sandbox-cgroup=v2", "--host-settings=ignore",
		"--overlay2=none", "--allow-suid", "--signal-unkillable-policy=linux",
		// "host" is where runsc starts, which leads nowhere. The default would leave a mount behind.
		"--gofer-network-namespace=host",
		// The link is a socket: it corrupts nothing, and splits nothing.
		"--software-gso=false", "--tx-checksum-offload", "--qdisc=none",
		// With packets this large, a delayed acknowledgement stalls a whole window.
		"--tcp-delayed-ack=disabled",
		// A restored guest has a new gateway, which never saw its connections.
		"--allow-live-tcp-migration=false", "--net-disconnect-ok",
		// The spec differs in its host paths alone.
		"--restore-spec-validation=ignore", "--state-engine=wire",
	}
}

// Boot implements driver.Driver.
func (d *Driver) Boot(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	return d.start(ctx, spec, "run")
}

// Restore implements driver.Driver.
func (d *Driver) Restore(ctx context.Context, spec driver.Spec, checkpoint string) (driver.Guest, error) {
	return d.start(ctx, spec, "restore", "--image-path="+checkpoint)
}

func (d *Driver) start(ctx context.Context, spec driver.Spec, verb ...string) (driver.Guest, error) {
	dir, err := os.Open(spec.Dir)
	if err != nil {
		return nil, err
	}
	g := &guest{driver: d, dir: dir, consoleDone: make(chan struct{})}
	if err := g.start(ctx, spec, verb); err != nil {
		if g.Stop(); strings.Contains(g.Console(), "incompatible FeatureSet") {
			return nil, driver.ErrIncompatible
		} else if spec.Volumes != "" && strings.Contains(g.Console(), `restore for filesystem type "9p"`) {
			return nil, driver.ErrMissingFile
		}
		return nil, fmt.Errorf("gVisor failed to %s the guest: %w", verb[0], g.withConsole(err))
	}
	return g, nil
}

type guest struct {
	driver *Driver
	dir    *os.File
	link   *packetConn
	// kernel is the sentry. gVisor's other processes end when it does.
	kernel *pidfd.Process
	pid    int
	memory *os.File

	console     driver.Console
	consoleDone chan struct{}
}

// short returns a path in the guest's folder that fits in a socket address.
func (g *guest) short(name string) string {
	return fmt.Sprintf("/proc/%d/fd/%d/%s", os.Getpid(), g.dir.Fd(), name)
}

func (g *guest) runsc(ctx context.Context, args ...string) *exec.Cmd {
	flags := append(g.driver.flags(), "--root="+g.short("runsc"), "--network-proxy-path="+g.short("link"), "--panic-log=/dev/stderr")
	cmd := exec.CommandContext(ctx, g.driver.Runsc, append(flags, args...)...)
	// The kernel starts as nobody, who could not reach it by its path in a private home.
	cmd.Dir, cmd.Env = filepath.Dir(g.driver.Runsc), []string{"GVISOR_SIDECAR_BINARIES_DIR=/proc/self/cwd/gvisor-bin"}
	// runsc and its gofer would else collect garbage while they start. The kernel does not inherit this.
	cmd.Env = append(cmd.Env, "GOGC=400")
	return cmd
}

func (g *guest) start(ctx context.Context, spec driver.Spec, verb []string) error {
	// A real pipe, because the detached guest keeps it and exec would wait for that.
	fromGuest, console, err := os.Pipe()
	if err != nil {
		return err
	}
	defer console.Close()
	go func() {
		defer close(g.consoleDone)
		defer fromGuest.Close()
		_, _ = io.CopyBuffer(&g.console, struct{ io.Reader }{fromGuest}, make([]byte, 4096))
	}()
	if err := g.driver.writeBundle(spec); err != nil {
		return err
	}
	listener, err := listen(g.short("link"))
	if err != nil {
		return err
	}
	defer listener.Close()

	pidFile := filepath.Join(spec.Dir, "pid")
	cmd := g.runsc(ctx, append(verb, "--detach", "--bundle="+spec.Dir, "--pid-file="+pidFile, container)...)
	cmd.Stdout, cmd.Stderr = console, console
	err = thread.Disposable(func() error {
		if err := isolate(spec); err != nil {
			return err
		}
		return cmd.Start()
	})
	if err != nil {
		return err
	}
	// The kernel is adopted even after a failure, so that Stop can end it.
	if err := cmd.Wait(); err != nil {
		_ = g.adopt(pidFile)
		return err
	}
	if err := g.adopt(pidFile); err != nil {
		return err
	}
	go nudge(g.pid)
	if g.memory, err = openMemory(g.pid); err != nil {
		return err
	}
	g.link, err = accept(listener)
	return err
}

func (g *guest) adopt(pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	if g.pid, err = strconv.Atoi(string(text)); err != nil {
		return err
	}
	g.kernel, err = pidfd.Open(g.pid)
	return err
}

func (g *guest) withConsole(err error) error {
	if text := g.Console(); text != "" {
		return errors.New(text)
	}
	return err
}

func (g *guest) Checkpoint(ctx context.Context, dir string) error {
	out, err := g.runsc(ctx, "checkpoint", "--leave-running", "--compression=none", "--image-path="+dir, container).CombinedOutput()
	if err != nil {
		return fmt.Errorf("gVisor failed to checkpoint the guest: %w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

func (g *guest) Done() <-chan struct{} { return g.kernel.Done() }

func (g *guest) Console() string { return g.console.String() }

func (g *guest) Stop() {
	if g.kernel != nil {
		g.kernel.Kill()
		<-g.kernel.Done()
	}
	select {
	case <-g.consoleDone:
	case <-time.After(time.Second):
	}
	if g.link != nil {
		_ = g.link.Close()
	}
	_ = g.memory.Close()
	_ = g.dir.Close()
}
