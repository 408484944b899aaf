package gvisor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
	"github.com/paddock-run/paddock/internal/sys/thread"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// preparedGuest implements driver.Prepared. It is a sentry that is starting and has not been told what to run.
type preparedGuest struct {
	*guest

	// starter is the `runsc start` process, which exits once the guest runs.
	starter *exec.Cmd
	// control is the connection to the starter. tools/gvisor/runsc/start.go describes the protocol.
	control *net.UnixConn
	replies *bufio.Reader
}

// Prepare implements driver.Preparer.
func (d *Driver) Prepare(spec driver.Spec) (driver.Prepared, error) {
	dir, err := os.Open(spec.Dir)
	if err != nil {
		return nil, err
	}

	p := &preparedGuest{guest: &guest{driver: d, spec: spec, dir: dir, consoleDone: make(chan struct{})}}
	p.generations.dir = filepath.Join(spec.Dir, generationsDir)
	if err := p.launchStarter(); err != nil {
		p.Stop()
		return nil, fmt.Errorf("gVisor failed to start: %w", err)
	}
	return p, nil
}

func (p *preparedGuest) launchStarter() error {
	console, err := p.openConsole()
	if err != nil {
		return err
	}
	defer console.Close()
	if err := p.driver.writeBundle(p.spec); err != nil {
		return err
	}

	link, guestLink, err := newLink()
	if err != nil {
		return err
	}
	defer guestLink.Close()
	p.link = link

	control, starterControl, err := driver.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer starterControl.Close()
	p.control = control
	p.replies = bufio.NewReader(control)

	cmd := p.runsc(context.Background(), "start",
		"--bundle="+p.spec.Dir,
		fmt.Sprint("--mtu=", guestnet.MTU),
		"--mac="+net.HardwareAddr(guestnet.GuestMAC[:]).String(),
		"--address="+netip.PrefixFrom(guestnet.Guest, guestnet.PrefixLen).String(),
		"--gateway="+guestnet.Gateway.String(),
	)
	cmd.Stdout = console
	cmd.Stderr = console
	cmd.ExtraFiles = []*os.File{guestLink, starterControl}
	err = thread.Disposable(func() error {
		if err := p.prepareThread(); err != nil {
			return err
		}
		return cmd.Start()
	})
	if err != nil {
		return err
	}
	p.starter = cmd
	return nil
}

// openConsole returns the write end of a pipe into the guest's console. If package exec created the pipe, waiting for
// the starter would also wait for the sentry, which inherits the pipe.
func (p *preparedGuest) openConsole() (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(p.consoleDone)
		defer reader.Close()
		p.console.Drain(reader)
	}()
	return writer, nil
}

// Restore implements driver.Prepared. If checkpoint is empty, it boots a new guest.
func (p *preparedGuest) Restore(ctx context.Context, checkpoint string) (driver.Guest, error) {
	if err := p.run(ctx, checkpoint); err != nil {
		p.Stop()
		return nil, p.explainFailure(ctx, checkpoint, err)
	}
	return p.guest, nil
}

// run tells the starter what to run, and returns when the guest is running.
func (p *preparedGuest) run(ctx context.Context, checkpoint string) error {
	if strings.Contains(checkpoint, "\n") {
		return fmt.Errorf("the directory %q has a line break in its name", checkpoint)
	}

	stopWatching := context.AfterFunc(ctx, func() { _ = p.starter.Process.Kill() })
	defer stopWatching()
	if err := p.watchSentry(); err != nil {
		return err
	}
	if checkpoint != "" {
		if err := p.attachGenerations(ctx, checkpoint); err != nil {
			return err
		}
	}

	if _, err := fmt.Fprintln(p.control, checkpoint); err != nil {
		return fmt.Errorf("tell runsc what to run: %w", err)
	}
	if _, err := p.replies.ReadString('\n'); err != nil {
		return fmt.Errorf("wait for runsc: %w", err)
	}
	go wakeSysmon(p.sentryPID)

	memoryFile, err := openMemfd(p.sentryPID, memoryFileName)
	if err != nil {
		return err
	}
	p.memoryFile = memoryFile
	go p.reapStarter()
	return nil
}

// explainFailure returns the error for a failed start. The console usually has the cause, whereas err only says that
// the starter hung up.
func (p *preparedGuest) explainFailure(ctx context.Context, checkpoint string, err error) error {
	console := p.Console()
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case strings.Contains(console, "incompatible FeatureSet"):
		return driver.ErrIncompatible
	case p.spec.Volumes != "" && strings.Contains(console, `restore for filesystem type "9p"`):
		return driver.ErrMissingFile
	case console != "":
		err = errors.New(console)
	}

	if checkpoint == "" {
		return fmt.Errorf("gVisor failed to boot the guest: %w", err)
	}
	return fmt.Errorf("gVisor failed to restore the guest: %w", err)
}

// watchSentry reads the sentry's PID from the starter, and opens a handle on that process.
func (p *preparedGuest) watchSentry() error {
	if _, err := fmt.Fscanln(p.replies, &p.sentryPID); err != nil {
		return fmt.Errorf("read the sentry's PID: %w", err)
	}
	sentry, err := pidfd.Open(p.sentryPID)
	if err != nil {
		return err
	}
	p.sentry = sentry
	return nil
}

func (p *preparedGuest) reapStarter() {
	_ = p.control.Close()
	_ = p.starter.Wait()
}

// Stop implements driver.Prepared.
func (p *preparedGuest) Stop() {
	switch {
	case p.starter != nil:
		// A starter that reads EOF, or that fails, kills its sentry and writes the reason to the console.
		_ = p.control.CloseWrite()
		if p.sentryPID == 0 {
			// With a handle on the sentry, guest.Stop can wait for it to exit.
			_ = p.watchSentry()
		}
		p.reapStarter()
	case p.control != nil:
		_ = p.control.Close()
	}
	p.guest.Stop()
}
