package gvisor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
)

type guest struct {
	driver *Driver
	spec   driver.Spec
	dir    *os.File
	link   *packetConn
	// kernel is the sentry. gVisor's other processes end when it does.
	kernel *pidfd.Process
	pid    int
	memory *os.File

	console     driver.Console
	consoleDone chan struct{}
}

// shortDir is a path of the guest's directory that fits in a socket address. After Stop it leads nowhere.
func (g *guest) shortDir() string {
	descriptor := -1
	// Not File.Fd, which races with the Close in Stop.
	if conn, err := g.dir.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor)
}

func (g *guest) runsc(ctx context.Context, args ...string) *exec.Cmd {
	flags := append(g.driver.flags(), "--root="+g.shortDir()+"/runsc", "--panic-log=/dev/stderr")
	cmd := exec.CommandContext(ctx, g.driver.Runsc, append(flags, args...)...)
	cmd.Args[0] = "runsc-paddock" // under which it has our verbs
	// The kernel starts as nobody, who could not reach it by its path in a private home.
	cmd.Dir = filepath.Dir(g.driver.Runsc)
	cmd.Env = []string{"GVISOR_SIDECAR_BINARIES_DIR=/proc/self/cwd/gvisor-bin"}
	// runsc and its gofer would else collect garbage while they start. The kernel does not inherit this.
	cmd.Env = append(cmd.Env, "GOGC=400")
	// Not a flag, since those are part of a runtime's name. The runsc of an earlier release ignores it.
	cmd.Env = append(cmd.Env, fmt.Sprint("PADDOCK_DISK_RESERVE=", g.spec.Reserve))
	return cmd
}

func (g *guest) Checkpoint(ctx context.Context, dir string) error {
	if err := g.checkCheckpointSpace(ctx, dir); err != nil {
		return err
	}
	if out, err := g.runsc(ctx, "save", "--into="+dir).CombinedOutput(); err != nil {
		return fmt.Errorf("gVisor failed to checkpoint the guest: %w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

// checkCheckpointSpace fails with fault.StorageFull unless dir has room for the guest's memory and disks.
func (g *guest) checkCheckpointSpace(ctx context.Context, dir string) error {
	disks, err := diskspace.Used(filepath.Join(g.spec.Dir, "layer"), filepath.Join(g.spec.Dir, "spool"))
	if err != nil {
		return err
	}
	memory, err := g.Memory()
	if err != nil {
		return fmt.Errorf("measure the guest's memory: %w", err)
	}
	return g.spec.Reserve.Check(ctx, dir, disks+memory.Guest)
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
