package builder

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Shape is that of a build's sandbox, as far as the host allows.
var Shape = sandbox.Resources{CPUs: 4, Memory: 4 << 30, Disk: 20 << 30, Processes: 2048}

// Machine is a sandbox that has no record, so no caller can reach into it. It must be closed.
type Machine struct {
	fleet  *runners.Fleet
	id     string
	shape  sandbox.Resources
	owner  *runnerpb.Owner
	client *runner.Client
	guest  *guestapi.Client
}

// Boot starts an image. name is what its audit events are about, and trust the root certificate to install, if any.
func Boot(ctx context.Context, fleet *runners.Fleet, spec launcher.Spec, name, trust string, egress []byte) (*Machine, error) {
	spec.ID, spec.Resources = ids.New(ids.Runner), spec.Resources.ClampTo(fleet.MaxResources())
	req := runner.NewStartRequest(&image.Manifest{Image: spec.Image, User: "root"}, spec.Resources)
	req.Build = true
	req.Trust = trust
	if err := fleet.Admit(ctx, spec.Resources); err != nil {
		return nil, err
	} else if err := fleet.Start(ctx, spec, req); err != nil {
		return nil, err
	}
	m := &Machine{fleet: fleet, id: spec.ID, shape: spec.Resources, owner: &runnerpb.Owner{Sandbox: name, Epoch: 1}, client: fleet.Client(spec.ID)}
	m.guest = m.client.Guest(m.owner)
	if _, err := m.client.Claim(ctx, &runnerpb.ClaimRequest{Owner: m.owner, Hostname: "sandbox", Egress: egress}); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close ends the sandbox.
func (m *Machine) Close() {
	m.guest.Close()
	m.client.Close()
	m.fleet.Discard(m.id)
}

// Run runs a command, and then kills what it has left behind. If it fails, the error has the end of its stderr.
func (m *Machine) Run(ctx context.Context, req *guestpb.StartRequest, stdout, stderr io.Writer) error {
	req.Id = ids.New(ids.Command)
	req.ExpectReader = true
	if _, err := m.guest.Commands.Start(ctx, req); err != nil {
		return err
	}
	var tail driver.Console
	var exit *guestpb.Exit
	stream, err := m.guest.Commands.Output(ctx, &guestpb.OutputRequest{Id: req.GetId(), Follow: true})
	err = guestapi.ForEachMessage(stream, err, func(event *guestpb.OutputEvent) (err error) {
		exit = event.GetEnded().GetExit()
		if event.GetStream() == guestpb.Stream_STREAM_STDOUT {
			_, err = stdout.Write(event.GetData())
		} else {
			_, err = io.MultiWriter(stderr, &tail).Write(event.GetData())
		}
		return err
	})
	switch {
	case err != nil || exit == nil:
		return cmp.Or(err, io.ErrUnexpectedEOF)
	case exit.GetCode() != 0:
		said := strings.TrimSpace(tail.String() + "\n" + exit.GetNotice())
		said = strings.TrimSuffix(":\n"+rpc.Sanitize(said[max(len(said)-1000, 0):]), ":\n")
		return errdefs.New(errdefs.TemplateFailed, "the step ended with status %d%s", exit.GetCode(), said)
	}
	_, err = m.guest.Commands.Signal(ctx, &guestpb.SignalRequest{Id: req.GetId(), Signal: "KILL"})
	return err
}
