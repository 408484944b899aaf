// Package guest is the agent inside a sandbox: it assembles the root, reaps
// orphans, and serves commands and files to the runner.
package guest

import (
	"errors"
	"log"
	"net"
	"net/http"
	"net/netip"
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
	"github.com/paddock-run/paddock/internal/guest/vm"
	"github.com/paddock-run/paddock/internal/guest/volumes"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Main serves until the sandbox ends, and exits only after a failure.
func Main() {
	log.SetFlags(0)
	log.Print("paddock-guest: ", run())
	if os.Getpid() == 1 && vm.IsInit() {
		vm.Halt()
	}
	os.Exit(1)
}

func run() (err error) {
	if os.Args[0] == volumes.Program && os.Getppid() == 1 {
		listener, err := listen(guestnet.VolumePort)
		if err != nil {
			return err
		}
		return volumes.Serve(listener)
	} else if os.Getpid() != 1 {
		return errors.New("this program is the first process of a sandbox, and runs nowhere else")
	}
	shieldFromSignals(vm.IsInit())
	syscall.Umask(0o022)
	// Waking another thread costs more under gVisor than the agent could gain from it.
	runtime.GOMAXPROCS(1)

	agent := &agent{}
	if vm.IsInit() {
		if err = vm.Boot(); err == nil {
			agent.waker, err = vm.NewWaker()
		}
		if err != nil {
			return err
		}
	}
	spoolFile, err := os.Create(guestapi.SpoolDir + "/output")
	if err != nil {
		return err
	}
	layer, err := rootfs.Assemble(vm.IsInit())
	if err != nil {
		return err
	}
	table, err := process.NewTable(rootfs.CgroupDir, vm.IsInit())
	if err != nil {
		return err
	}
	agent.table = table
	output := outputlog.New(spoolFile, guestapi.SpoolSize, guestapi.StreamSize)
	agent.commands = commands.New(table, output, agent.settings.Load)
	agent.cells = cells.New(agent.commands, output, agent.settings.Load)
	fileService := files.New(agent.settings.Load)

	mux := http.NewServeMux()
	mux.Handle(guestpb.NewAgentServiceHandler(agent, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewCommandServiceHandler(agent.commands, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewCodeServiceHandler(agent.cells, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewFileServiceHandler(fileService, rpc.HandlerOptions()))
	fileService.Mount(mux)
	agent.layer = overlay.New(layer, vm.IsInit(), agent.volumeIsMapped)
	agent.layer.Mount(mux)
	mux.HandleFunc(guestapi.PortPath, servePort)
	if vm.IsInit() {
		mux.Handle("POST "+guestapi.DisksPath, vm.DiskLimiter(spoolFile))
	}

	listener, err := listen(guestnet.AgentPort)
	if err != nil {
		return err
	}
	if vm.IsInit() {
		if err := vm.Announce(); err != nil {
			return err
		}
	}
	server := &http.Server{Handler: agent.writes.guard(mux), ReadHeaderTimeout: time.Minute}
	return server.Serve(listener)
}

func listen(port uint16) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(guestnet.Guest, port)))
	return runnerOnly{listener}, err
}

// runnerOnly turns away the guest's own processes, to which the agent would be
// a way to become root.
type runnerOnly struct{ *net.TCPListener }

func (l runnerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && peer.AddrPort().Addr().Unmap() == guestnet.Gateway {
			// The link cannot go quiet without closing, and probes would wake an idle guest.
			_ = conn.SetKeepAlive(false)
			return conn, nil
		}
		_ = conn.Close()
	}
}
