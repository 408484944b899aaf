package builder

import (
	"context"
	"fmt"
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

// StepResources are the resources of a build's sandbox, as far as the host has them.
var StepResources = sandbox.Resources{CPUs: 4, Memory: 4 << 30, Disk: 20 << 30, Processes: 2048}

// maxErrorOutput is how much of a failed command's standard error goes into the error's message.
const maxErrorOutput = 1000

// Sandbox is a sandbox for a build. It has no record, so no API call can reach it. It must be closed.
type Sandbox struct {
	fleet     *runners.Fleet
	runnerID  string
	resources sandbox.Resources
	owner     *runnerpb.Owner
	client    *runner.Client
	guest     *guestapi.Client
}

// BootOptions configure a build's sandbox.
type BootOptions struct {
	// Name takes the place of a sandbox's ID in audit events.
	Name string
	// RootCertificate, unless it is empty, is added to the certificates that the guest trusts.
	RootCertificate string
	// Egress is the gateway's configuration. Without one, the sandbox has no network.
	Egress []byte
}

// Boot starts a sandbox from the image in spec.
func Boot(ctx context.Context, fleet *runners.Fleet, spec launcher.Spec, options BootOptions) (*Sandbox, error) {
	spec.ID = ids.New(ids.Runner)
	spec.Resources = spec.Resources.ClampTo(fleet.MaxResources())
	req := runner.NewStartRequest(&image.Manifest{Image: spec.Image, User: "root"}, spec.Resources)
	req.Build = true
	req.Trust = options.RootCertificate
	if err := fleet.Admit(ctx, spec.Resources); err != nil {
		return nil, err
	}
	if err := fleet.Start(ctx, spec, req); err != nil {
		return nil, err
	}

	box := &Sandbox{
		fleet:     fleet,
		runnerID:  spec.ID,
		resources: spec.Resources,
		owner:     &runnerpb.Owner{Sandbox: options.Name, Epoch: 1},
		client:    fleet.Client(spec.ID),
	}
	box.guest = box.client.Guest(box.owner)
	claim := &runnerpb.ClaimRequest{Owner: box.owner, Hostname: "sandbox", Egress: options.Egress}
	if _, err := box.client.Claim(ctx, claim); err != nil {
		box.Close()
		return nil, fmt.Errorf("claim the build's runner: %w", err)
	}
	return box, nil
}

// Close removes the sandbox.
func (box *Sandbox) Close() {
	box.guest.Close()
	box.client.Close()
	box.fleet.Discard(box.runnerID)
}

// Run runs a command, and then kills any processes that it has left behind. If the command fails, the error has the end
// of its standard error.
func (box *Sandbox) Run(ctx context.Context, req *guestpb.StartRequest, stdout, stderr io.Writer) error {
	req.Id = ids.New(ids.Command)
	req.ExpectReader = true
	if _, err := box.guest.Commands.Start(ctx, req); err != nil {
		return fmt.Errorf("start the command: %w", err)
	}

	var stderrTail driver.Console
	exit, err := box.followOutput(ctx, req.GetId(), stdout, io.MultiWriter(stderr, &stderrTail))
	if err != nil {
		return fmt.Errorf("read the command's output: %w", err)
	}
	if exit.GetCode() != 0 {
		return errExited(exit, stderrTail.String())
	}

	if _, err := box.guest.Commands.Signal(ctx, &guestpb.SignalRequest{Id: req.GetId(), Signal: "KILL"}); err != nil {
		return fmt.Errorf("kill the command's remaining processes: %w", err)
	}
	return nil
}

// followOutput copies a command's output until the command exits.
func (box *Sandbox) followOutput(ctx context.Context, id string, stdout, stderr io.Writer) (*guestpb.Exit, error) {
	var exit *guestpb.Exit
	stream, err := box.guest.Commands.Output(ctx, &guestpb.OutputRequest{Id: id, Follow: true})
	err = guestapi.ForEachMessage(stream, err, func(event *guestpb.OutputEvent) error {
		exit = event.GetEnded().GetExit()
		w := stderr
		if event.GetStream() == guestpb.Stream_STREAM_STDOUT {
			w = stdout
		}
		if _, err := w.Write(event.GetData()); err != nil {
			return fmt.Errorf("pass the output on: %w", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if exit == nil {
		return nil, io.ErrUnexpectedEOF
	}
	return exit, nil
}

func errExited(exit *guestpb.Exit, stderr string) error {
	output := strings.TrimSpace(stderr + "\n" + exit.GetNotice())
	output = rpc.Sanitize(output[max(len(output)-maxErrorOutput, 0):])
	if output == "" {
		return errdefs.New(errdefs.TemplateFailed, "the step exited with status %d", exit.GetCode())
	}
	return errdefs.New(errdefs.TemplateFailed, "the step exited with status %d:\n%s", exit.GetCode(), output)
}
