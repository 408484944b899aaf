package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/control/client"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/sandbox"
	"gvisor.dev/gvisor/runsc/specutils"
)

// The descriptors that the driver passes.
const linkFD, driverFD = 3, 4

// start starts a kernel before the driver has to say what it is to run. Each speaks in lines:
//
//	start:  the kernel's PID
//	driver: the folder of a checkpoint, or nothing for a boot
//	start:  "running"
type start struct {
	bundle  string
	network network
}

func (s *start) SetFlags(f *flag.FlagSet) {
	f.StringVar(&s.bundle, "bundle", "", "the folder of the OCI spec")
	s.network.setFlags(f)
}

func (s *start) run(conf *config.Config) (err error) {
	link, driver := os.NewFile(linkFD, "link"), os.NewFile(driverFD, "driver")
	spec, err := specutils.ReadSpec(s.bundle, specutils.SpecOpts{Conf: conf})
	if err != nil {
		return err
	}
	kernel, err := create(conf, spec, s.bundle)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = unix.Kill(kernel.Getpid(), unix.SIGKILL)
		}
	}()
	if _, err := fmt.Fprintln(driver, kernel.Getpid()); err != nil {
		return err
	}
	if err := remember(conf, kernel); err != nil {
		return err
	}
	line, err := bufio.NewReader(driver).ReadString('\n')
	if err != nil {
		return err
	}
	checkpoint := strings.TrimSuffix(line, "\n")
	interfaces, err := s.network.interfaces(link)
	if err != nil {
		return err
	} else if interfaces.IsRestore = checkpoint != ""; interfaces.IsRestore {
		err = kernel.Restore(conf, spec, id, checkpoint, sandbox.DirectIOOff, true, interfaces)
	} else {
		err = boot(kernel, interfaces)
	}
	if err == nil {
		_, err = fmt.Fprintln(driver, "running")
	}
	return err
}

// boot is the sandbox's StartRoot, which would copy the network from a namespace.
func boot(kernel *sandbox.Sandbox, interfaces *sentryapi.CreateLinksAndRoutesArgs) error {
	conn, err := client.ConnectTo(kernel.ControlSocketPath)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Call(sentryapi.ContMgrSetNetworkArgs, interfaces, nil); err != nil {
		return err
	}
	return conn.Call(sentryapi.ContMgrRootContainerStart, new(id), nil)
}
