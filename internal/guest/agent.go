package guest

import (
	"context"
	"net/netip"
	"os"
	"sync/atomic"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/cells"
	"github.com/paddock-run/paddock/internal/guest/commands"
	"github.com/paddock-run/paddock/internal/guest/files"
	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/guest/vm"
	"github.com/paddock-run/paddock/internal/guest/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// agent holds the guest agent's services. It implements guestpb.AgentServiceHandler, which has the calls that concern
// the guest as a whole.
type agent struct {
	// inVM is true in a microVM, and false under gVisor.
	inVM bool
	// resumer is nil under gVisor.
	resumer   *vm.Resumer
	spoolFile *os.File

	processes *process.Table
	commands  *commands.Service
	cells     *cells.Service
	files     *files.Service
	layer     *overlay.Layer
	steps     *steps.Recorder
	freezer   *freezer
	jobs      process.JobDetector

	// settings is nil until the first call of Configure.
	settings atomic.Pointer[guestpb.Settings]
	// trustEnv has the environment variables that make programs trust the gateway's certificate.
	trustEnv map[string]string
}

// Hello reports what this guest agent can do. In a microVM it also takes the host's time and a random seed.
func (a *agent) Hello(ctx context.Context, req *guestpb.HelloRequest) (*guestpb.HelloResponse, error) {
	call, ok := connect.CallInfoForHandlerContext(ctx)
	if ok && a.inVM && req.GetNow() != nil {
		caller, _ := netip.ParseAddrPort(call.Peer().Addr) // The listener is TCP, so the address is valid.
		if err := a.resumer.Resume(req.GetNow().AsTime(), req.GetSeed(), caller); err != nil {
			return nil, err
		}
	}
	return &guestpb.HelloResponse{Capability: guestapi.Capability, OwnKernel: a.inVM}, nil
}

// Freeze returns once nothing in the guest can write a file.
func (a *agent) Freeze(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	dropGarbage() // A checkpoint may follow.
	if err := a.freezer.freezeForHost(ctx); err != nil {
		return nil, err
	}
	if a.hasVolumes() {
		_ = volumes.Flush() // A failed write concerns the process that made it, and must not fail the snapshot.
	}
	return &emptypb.Empty{}, nil
}

// Thaw undoes Freeze.
func (a *agent) Thaw(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.freezer.thawForHost()
}

// Explain takes the gateway's reason for denying a connection. Each running command or cell that goes on to fail shows
// that reason in its notice.
func (a *agent) Explain(_ context.Context, req *guestpb.ExplainRequest) (*emptypb.Empty, error) {
	a.commands.RecordDenial(req.GetText())
	a.cells.RecordDenial(req.GetText())
	return &emptypb.Empty{}, nil
}

// trackUndo runs an undo as a step, unless it fails. text is the ID of the step that it takes back.
func (a *agent) trackUndo(_ context.Context, id, text string, run func() error) error {
	step := a.steps.Begin(&guestpb.Step{Id: id, Kind: string(sandbox.UndoStep), Text: text})
	if err := run(); err != nil {
		step.Cancel()
		return err
	}
	step.End()
	return nil
}

func (a *agent) recordsSteps() bool { return a.settings.Load().GetRecordSteps() }

func (a *agent) hasVolumes() bool { return len(a.settings.Load().GetMounts()) > 0 }

func (a *agent) hasMappedVolumeFiles() bool { return a.hasVolumes() && len(volumes.MappedFiles()) > 0 }
