// Package guest is the guest agent, Paddock's process inside each sandbox. It runs as PID 1, assembles the root file
// system and reaps orphans. It serves the host's calls for commands, cells, files and snapshots over the sandbox's
// network link.
//
// The host does not trust the guest agent, since the sandbox's root user can tamper with it.
package guest

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/guest/cells"
	"github.com/paddock-run/paddock/internal/guest/commands"
	"github.com/paddock-run/paddock/internal/guest/files"
	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/guest/undo"
	"github.com/paddock-run/paddock/internal/guest/vm"
	"github.com/paddock-run/paddock/internal/guest/volumes"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Main runs the guest agent until the sandbox is stopped from outside. The process exits by itself only on an error.
func Main() {
	log.SetFlags(0)
	err := run()
	log.Print("paddock-guest: ", err)
	if os.Getpid() == 1 && vm.IsInit() {
		vm.Halt()
	}
	os.Exit(1)
}

func run() error {
	if os.Args[0] == volumes.ServerName && os.Getppid() == 1 {
		return runVolumeServer()
	}
	if os.Getpid() != 1 {
		return errors.New("this program runs only as the first process of a sandbox")
	}
	return runAgent(vm.IsInit())
}

func runVolumeServer() error {
	listener, err := listenForRunner(guestnet.VolumePort)
	if err != nil {
		return err
	}
	return volumes.Serve(listener)
}

func runAgent(inVM bool) error {
	protectFromSignals(inVM)
	syscall.Umask(0o022)
	// Under gVisor, waking a second thread costs more than the guest agent could gain from parallelism.
	runtime.GOMAXPROCS(1)

	a, err := boot(inVM)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: a.handler(), ReadHeaderTimeout: time.Minute}

	listener, err := listenForRunner(guestnet.AgentPort)
	if err != nil {
		return err
	}
	if inVM {
		if err := vm.SignalReady(); err != nil {
			return err
		}
	}
	return fmt.Errorf("serve the runner's calls: %w", server.Serve(listener))
}

// boot sets up the guest, and returns the agent with all of its services.
func boot(inVM bool) (*agent, error) {
	a := &agent{inVM: inVM}
	var err error
	if inVM {
		if err := vm.Boot(); err != nil {
			return nil, fmt.Errorf("boot the microVM: %w", err)
		}
		if a.resumer, err = vm.NewResumer(); err != nil {
			return nil, err
		}
	}

	// The spool's file must be opened first, because its directory is not part of the new root.
	if a.spoolFile, err = os.Create(guestapi.SpoolDir + "/output"); err != nil {
		return nil, err
	}
	upperFD, err := rootfs.Assemble(inVM)
	if err != nil {
		return nil, fmt.Errorf("assemble the root file system: %w", err)
	}
	if a.processes, err = process.NewTable(rootfs.CgroupDir, inVM); err != nil {
		return nil, fmt.Errorf("set up cgroups: %w", err)
	}

	a.freezer = newFreezer(a.processes)
	a.layer = overlay.New(upperFD, overlay.Guest{
		InVM:                 inVM,
		HasMappedVolumeFiles: a.hasMappedVolumeFiles,
		WithProcessesFrozen:  a.freezer.withProcessesFrozen,
	})
	a.steps = steps.New(a.layer, a.recordsSteps)

	spool := outputlog.NewSpool(a.spoolFile, guestapi.SpoolSize, guestapi.StreamSize)
	a.commands = commands.New(a.processes, spool, a.steps, a.settings.Load)
	a.cells = cells.New(a.commands, spool, a.steps, a.settings.Load)
	a.files = files.New(a.steps, a.settings.Load)
	return a, nil
}

// handler routes all of the guest agent's calls.
func (a *agent) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(guestpb.NewAgentServiceHandler(a, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewCommandServiceHandler(a.commands, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewCodeServiceHandler(a.cells, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewFileServiceHandler(a.files, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewStepServiceHandler(a.steps, rpc.HandlerOptions()))
	a.files.AddRoutes(mux)
	a.layer.AddRoutes(mux, a.steps.Capture)
	a.steps.AddRoutes(mux)
	undo.New(a.trackUndo, a.freezer.exclusively).AddRoutes(mux)
	mux.HandleFunc(guestapi.PortPath, servePort)
	if a.inVM {
		mux.Handle("POST "+guestapi.DisksPath, vm.DiskLimitHandler(a.spoolFile))
	}
	return a.freezer.writes.wrap(mux)
}
