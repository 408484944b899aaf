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
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// consoleDrainTimeout bounds how long Stop waits for the last console output.
const consoleDrainTimeout = time.Second

// guest implements driver.Guest.
type guest struct {
	driver *Driver
	spec   driver.Spec
	// dir is spec.Dir, kept open for shortDir.
	dir  *os.File
	link *packetConn

	// sentry is gVisor's kernel. gVisor's other processes exit when the sentry does.
	sentry    *pidfd.Process
	sentryPID int
	// memoryFile is the file in which the sentry keeps all guest memory.
	memoryFile *os.File

	console driver.Console
	// consoleDone closes when all console output has been read.
	consoleDone chan struct{}
}

// shortDir returns a path to the guest's directory that is short enough for a socket address. After Stop the path
// does not exist.
func (g *guest) shortDir() string {
	descriptor := -1
	// File.Fd would race with the Close in Stop.
	if raw, err := g.dir.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor)
}

// runsc returns a command that runs one of the subcommands in tools/gvisor/runsc for this guest.
func (g *guest) runsc(ctx context.Context, args ...string) *exec.Cmd {
	flags := append(g.driver.flags(), "--root="+g.shortDir()+"/runsc", "--panic-log=/dev/stderr")
	cmd := exec.CommandContext(ctx, g.driver.Runsc, append(flags, args...)...)
	// Under this name, runsc has Paddock's subcommands instead of its own.
	cmd.Args[0] = "runsc-paddock"
	cmd.Dir = filepath.Dir(g.driver.Runsc)
	cmd.Env = []string{
		// The sentry starts as the user nobody, who cannot reach a private home by an absolute path.
		"GVISOR_SIDECAR_BINARIES_DIR=/proc/self/cwd/gvisor-bin",
		// This keeps runsc and its gofer from collecting garbage while they start. The sentry does not inherit it.
		"GOGC=400",
		// This is not a flag, because flags are part of Driver.Runtime. The runsc of an earlier release ignores it.
		fmt.Sprint("PADDOCK_DISK_RESERVE=", g.spec.Reserve),
	}
	return cmd
}

func (g *guest) Link() guestnet.Conn { return g.link }

func (g *guest) Checkpoint(ctx context.Context, dir string) error {
	if err := g.checkCheckpointSpace(ctx, dir); err != nil {
		return err
	}
	if out, err := g.runsc(ctx, "save", "--into="+dir).CombinedOutput(); err != nil {
		return fmt.Errorf("gVisor failed to checkpoint the guest: %w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

// checkCheckpointSpace returns errdefs.StorageFull unless dir has room for the guest's memory and disks.
func (g *guest) checkCheckpointSpace(ctx context.Context, dir string) error {
	disks, err := diskspace.Used(filepath.Join(g.spec.Dir, layerDir), filepath.Join(g.spec.Dir, outputLogDir))
	if err != nil {
		return err
	}
	memory, err := g.Memory()
	if err != nil {
		return fmt.Errorf("measure the guest's memory: %w", err)
	}
	return g.spec.Reserve.Check(ctx, dir, disks+memory.Guest)
}

func (g *guest) Done() <-chan struct{} { return g.sentry.Done() }

func (g *guest) Console() string { return g.console.String() }

// Stop also cleans up after a failed start, so it allows for fields that were never set.
func (g *guest) Stop() {
	if g.sentry != nil {
		g.sentry.Kill()
		<-g.sentry.Done()
	}
	select {
	case <-g.consoleDone:
	case <-time.After(consoleDrainTimeout):
	}

	if g.link != nil {
		_ = g.link.Close()
	}
	_ = g.memoryFile.Close()
	_ = g.dir.Close()
}
