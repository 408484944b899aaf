package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/control/client"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/sandbox"
	"gvisor.dev/gvisor/runsc/specutils"
)

// The descriptors that the driver passes after the three standard streams.
const (
	linkFD   = 3
	driverFD = 4
)

// controlLink, in the --root directory, leads to the sentry's control socket. The driver saves checkpoints through it.
const controlLink = "control"

// startAction starts a sentry first, and only then waits for the driver to say what the sentry is to run. The sentry
// can therefore start while its checkpoint is still being written or fetched. The two sides exchange three lines:
//
//	start:  the sentry's PID
//	driver: the directory of a checkpoint, or an empty line to boot
//	start:  "running"
//
// A runner starts the runsc of whichever release wrote a checkpoint, so this protocol must not change.
type startAction struct {
	bundle  string
	network networkFlags
}

func (s *startAction) SetFlags(f *flag.FlagSet) {
	f.StringVar(&s.bundle, "bundle", "", "the directory of the OCI bundle")
	s.network.register(f)
}

func (s *startAction) run(conf *config.Config) error {
	link := os.NewFile(linkFD, "link")
	driver := os.NewFile(driverFD, "driver")
	spec, err := specutils.ReadSpec(s.bundle, specutils.SpecOpts{Conf: conf})
	if err != nil {
		return fmt.Errorf("read the OCI config: %w", err)
	}
	sentry, err := createSentry(conf, spec, s.bundle)
	if err != nil {
		return err
	}

	if err := s.runGuest(conf, spec, sentry, link, driver); err != nil {
		_ = unix.Kill(sentry.Getpid(), unix.SIGKILL)
		return err
	}
	return nil
}

// runGuest holds the exchange with the driver, and boots or restores the guest.
func (s *startAction) runGuest(
	conf *config.Config, spec *specs.Spec, sentry *sandbox.Sandbox, link, driver *os.File,
) error {
	if err := os.Symlink(sentry.ControlSocketPath, filepath.Join(conf.RootDir, controlLink)); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(driver, sentry.Getpid()); err != nil {
		return fmt.Errorf("send the sentry's PID: %w", err)
	}
	if err := writeSentryFile(conf, sentry); err != nil {
		return err
	}
	line, err := bufio.NewReader(driver).ReadString('\n')
	if err != nil {
		return fmt.Errorf("wait for the driver: %w", err)
	}
	checkpoint := strings.TrimSuffix(line, "\n")

	network, err := s.network.sentryArgs(link)
	if err != nil {
		return err
	}
	if checkpoint == "" {
		err = boot(sentry, network)
	} else {
		err = restore(conf, spec, sentry, checkpoint, network)
	}
	if err != nil {
		return err
	}

	if _, err := fmt.Fprintln(driver, "running"); err != nil {
		return fmt.Errorf("answer the driver: %w", err)
	}
	return nil
}

// boot replaces Sandbox.StartRoot, which would copy the network's configuration from a network namespace.
func boot(sentry *sandbox.Sandbox, network *sentryapi.CreateLinksAndRoutesArgs) error {
	conn, err := client.ConnectTo(sentry.ControlSocketPath)
	if err != nil {
		return fmt.Errorf("connect to the sentry: %w", err)
	}
	defer conn.Close()

	if err := conn.Call(sentryapi.ContMgrSetNetworkArgs, network, nil); err != nil {
		return fmt.Errorf("configure the network: %w", err)
	}
	if err := conn.Call(sentryapi.ContMgrRootContainerStart, new(containerID), nil); err != nil {
		return fmt.Errorf("start the guest agent: %w", err)
	}
	return nil
}

func restore(
	conf *config.Config, spec *specs.Spec, sentry *sandbox.Sandbox,
	checkpoint string, network *sentryapi.CreateLinksAndRoutesArgs,
) error {
	const loadInBackground = true
	network.IsRestore = true
	err := sentry.Restore(conf, spec, containerID, checkpoint, sandbox.DirectIOOff, loadInBackground, network)
	if err != nil {
		return fmt.Errorf("load the checkpoint: %w", err)
	}
	return nil
}
