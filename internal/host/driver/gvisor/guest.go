package gvisor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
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
	memoryFile   *os.File
	frozenMemory frozenGauge
	generations  generations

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

// runsc returns a command that runs a subcommand of tools/gvisor/runsc for this guest.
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
	g.frozenMemory.close()
	g.generations.close()
	_ = g.dir.Close()
}
