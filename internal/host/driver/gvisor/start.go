package gvisor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
	"github.com/paddock-run/paddock/internal/sys/thread"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// starting is a kernel that comes up with nothing to run yet.
type starting struct {
	*guest

	starter *exec.Cmd
	// talk is the line to the starter, in the protocol of tools/gvisor/runsc/start.go.
	talk    *net.UnixConn
	answers *bufio.Reader
}

// Prepare implements driver.Preparer.
func (d *Driver) Prepare(spec driver.Spec) (driver.Prepared, error) {
	dir, err := os.Open(spec.Dir)
	if err != nil {
		return nil, err
	}
	s := &starting{guest: &guest{driver: d, spec: spec, dir: dir, consoleDone: make(chan struct{})}}
	if err := s.launch(); err != nil {
		s.Stop()
		return nil, fmt.Errorf("gVisor failed to start: %w", err)
	}
	return s, nil
}

func (s *starting) launch() error {
	// A real pipe, because the kernel keeps it and exec would wait for that.
	fromGuest, console, err := os.Pipe()
	if err != nil {
		return err
	}
	defer console.Close()
	go func() {
		defer close(s.consoleDone)
		defer fromGuest.Close()
		_, _ = io.CopyBuffer(&s.console, struct{ io.Reader }{fromGuest}, make([]byte, 4096))
	}()
	if err := s.driver.writeBundle(s.spec); err != nil {
		return err
	}
	var packets, talk *os.File
	if s.link, packets, err = newLink(); err != nil {
		return err
	}
	defer packets.Close()
	if s.talk, talk, err = driver.SocketPair(unix.SOCK_STREAM); err != nil {
		return err
	}
	defer talk.Close()

	cmd := s.runsc(context.Background(), "start", "--bundle="+s.spec.Dir, fmt.Sprint("--mtu=", guestnet.MTU), "--mac="+net.HardwareAddr(guestnet.GuestMAC[:]).String(),
		"--address="+netip.PrefixFrom(guestnet.Guest, guestnet.PrefixLen).String(), "--gateway="+guestnet.Gateway.String())
	cmd.Stdout = console
	cmd.Stderr = console
	cmd.ExtraFiles = []*os.File{packets, talk}
	err = thread.Disposable(func() error {
		if err := isolate(s.spec); err != nil {
			return err
		}
		return cmd.Start()
	})
	if err == nil {
		s.starter = cmd
		s.answers = bufio.NewReader(s.talk)
	}
	return err
}

// Restore implements driver.Prepared. With no checkpoint it boots.
func (s *starting) Restore(ctx context.Context, checkpoint string) (driver.Guest, error) {
	err := s.run(ctx, checkpoint)
	if err == nil {
		return s.guest, nil
	}
	s.Stop()
	switch console := s.Console(); {
	case ctx.Err() != nil:
		err = ctx.Err()
	case strings.Contains(console, "incompatible FeatureSet"):
		return nil, driver.ErrIncompatible
	case s.spec.Volumes != "" && strings.Contains(console, `restore for filesystem type "9p"`):
		return nil, driver.ErrMissingFile
	case console != "":
		err = errors.New(console)
	}
	if checkpoint == "" {
		return nil, fmt.Errorf("gVisor failed to boot the guest: %w", err)
	}
	return nil, fmt.Errorf("gVisor failed to restore the guest: %w", err)
}

func (s *starting) run(ctx context.Context, checkpoint string) (err error) {
	if strings.Contains(checkpoint, "\n") {
		return fmt.Errorf("the folder %q has a line break in its name", checkpoint)
	}
	if _, err := fmt.Fprintln(s.talk, checkpoint); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = s.starter.Process.Kill() })()
	if err := s.adopt(); err != nil {
		return err
	}
	if _, err := s.answers.ReadString('\n'); err != nil {
		return err
	}
	go nudge(s.pid)
	if s.memory, err = openMemory(s.pid); err == nil {
		go s.dismiss()
	}
	return err
}

func (s *starting) adopt() (err error) {
	if _, err := fmt.Fscanln(s.answers, &s.pid); err != nil {
		return err
	}
	s.kernel, err = pidfd.Open(s.pid)
	return err
}

func (s *starting) dismiss() {
	_ = s.talk.Close()
	_ = s.starter.Wait()
}

// Stop implements driver.Prepared.
func (s *starting) Stop() {
	if s.starter != nil {
		// A starter that is told nothing, or fails, ends its kernel and says why.
		_ = s.talk.CloseWrite()
		if s.pid == 0 {
			_ = s.adopt()
		}
		s.dismiss()
	} else if s.talk != nil {
		_ = s.talk.Close()
	}
	s.guest.Stop()
}
