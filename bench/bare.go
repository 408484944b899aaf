package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/driver/gvisor"
	"github.com/paddock-run/paddock/internal/host/gateway"
	"github.com/paddock-run/paddock/internal/host/gateway/egress"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// bare is a baseline that runs the same guest as a sandbox under runsc alone. It has no server, runner, cgroup or
// database record, and nothing scans its files.
type bare struct {
	driver *gvisor.Driver
	spec   driver.Spec
	dir    string
	// parent runs until close. child runs from a restore until discardChild.
	parent, child *bareGuest
}

// bareGuest is one running guest of a bare baseline.
type bareGuest struct {
	driver.Guest

	dir     string
	gateway *gateway.Gateway
	agent   *guestapi.Client
}

// unpatchedRunsc returns the path of the gVisor that the baselines run, which has none of Paddock's patches.
func unpatchedRunsc() (string, error) {
	runsc := filepath.Join(harness.Root(), ".build", "gvisor-unpatched", "runsc")
	if _, err := os.Stat(runsc); err != nil {
		return "", fmt.Errorf("%w; run `make .build/gvisor-unpatched/runsc` first", err)
	}
	return runsc, nil
}

// bareConfig describes a bare baseline.
type bareConfig struct {
	// Like is a sandbox whose template and resources the guest gets.
	Like  paddock.SandboxInfo
	Runsc string
	// Dir holds the guests' directories and the checkpoint.
	Dir string
	// Rootless means that the caller is root only in a user namespace.
	Rootless bool
}

// newBare boots a bare guest with the same template and resources as the given sandbox.
func (b *bench) newBare(ctx context.Context, like *paddock.Sandbox) (*bare, error) {
	runsc, err := unpatchedRunsc()
	if err != nil {
		return nil, err
	}
	return bootBare(ctx, bareConfig{Like: like.SandboxInfo, Runsc: runsc, Dir: b.dir})
}

func bootBare(ctx context.Context, config bareConfig) (*bare, error) {
	runtime, err := bundle.Unpack(harness.Cache())
	if err != nil {
		return nil, err
	}
	like := config.Like
	base, err := harness.Template(like.Template)
	if err != nil {
		return nil, err
	}

	resources := sandbox.Resources{
		CPUs:      like.CPUs,
		Memory:    int64(like.Memory),
		Disk:      int64(like.Disk),
		Processes: like.Processes,
	}
	twin := &bare{
		driver: &gvisor.Driver{
			Runsc:     config.Runsc,
			BootImage: runtime.BootImage,
			Rootless:  config.Rootless,
			Unpatched: true,
		},
		spec: driver.Spec{Image: image.Cache{Dir: harness.Cache()}.ImagePath(base.Image), Resources: resources},
		dir:  config.Dir,
	}
	twin.parent, err = twin.start(func(spec driver.Spec) (driver.Guest, error) { return twin.driver.Boot(ctx, spec) })
	if err != nil {
		return nil, err
	}

	// With a host name, the guest agent would renew the boot ID, which needs a patch.
	settings := &guestpb.Settings{
		User:         base.User,
		Env:          base.Env,
		Memory:       resources.Memory,
		MaxProcesses: int32(resources.Processes),
	}
	err = harness.Await("the guest", func() bool { return errOf(twin.parent.agent.Agent.Configure(ctx, settings)) == nil })
	if err == nil && base.Warm["python"] != "" {
		_, err = twin.parent.cell(ctx, base.Warm["python"])
	}
	if err != nil {
		return nil, errors.Join(err, twin.close())
	}
	return twin, nil
}

// start boots or restores a guest in a new directory, and connects to its guest agent.
func (b *bare) start(start func(driver.Spec) (driver.Guest, error)) (g *bareGuest, err error) {
	g = &bareGuest{}
	spec := b.spec
	if g.dir, err = os.MkdirTemp(b.dir, "guest"); err != nil {
		return nil, err
	}
	spec.Dir = g.dir
	if g.Guest, err = start(spec); err != nil {
		return nil, err
	}

	if g.gateway, err = gateway.New(g.Link(), egress.New(nil)); err != nil {
		g.Stop()
		return nil, err
	}
	g.agent = guestapi.New(func(ctx context.Context) (net.Conn, error) { return g.gateway.Dial(ctx, guestnet.AgentPort) })
	return g, nil
}

func (g *bareGuest) run(ctx context.Context, req *guestpb.StartRequest) (string, error) {
	req.Id = ids.New(ids.Command)
	res, err := g.agent.Commands.Run(ctx, &guestpb.RunRequest{Start: req, MaxOutput: 100})
	if err == nil && res.GetCommand() == nil {
		res, err = g.agent.Commands.Result(ctx, &guestpb.ResultRequest{Id: req.GetId(), Wait: true, MaxOutput: 100})
	}
	return string(res.GetStdout()), err
}

// cell runs Python code in the guest and returns the text of its value.
func (g *bareGuest) cell(ctx context.Context, code string) (value string, err error) {
	id := ids.New(ids.Cell)
	in := &guestpb.ContextRequest{Id: ids.New(ids.Context), Name: "python", Language: "python"}
	res, err := g.agent.Code.Run(ctx, &guestpb.CellRequest{Id: id, Context: in, Code: code, Linger: true})
	if err == nil && res.GetCell().GetEndedAt() == nil {
		res, err = g.agent.Code.Read(ctx, &guestpb.ReadCellRequest{Id: id, Await: guestpb.Await_AWAIT_END})
	}
	if e := res.GetCell().GetError(); e != nil {
		return "", errors.New(e.GetMessage())
	}

	for _, output := range res.GetOutputs() {
		var forms struct {
			Text string `json:"text/plain"`
		}
		if output.GetMain() {
			err = json.Unmarshal(output.GetResult(), &forms)
			value = forms.Text
		}
	}
	return value, err
}

func (g *bareGuest) evaluate(ctx context.Context, code, want string) error {
	value, err := g.cell(ctx, code)
	if err == nil && value != want {
		err = fmt.Errorf("the cell gave %q", value)
	}
	return err
}

func (g *bareGuest) stop() error {
	if g == nil {
		return nil
	}
	g.Stop()
	g.gateway.Close()
	return os.RemoveAll(g.dir)
}

func (b *bare) image() string { return filepath.Join(b.dir, "image") }

func (b *bare) checkpoint(ctx context.Context) error {
	return errors.Join(os.Mkdir(b.image(), 0o700), b.parent.Checkpoint(ctx, b.image()))
}

func (b *bare) restore(ctx context.Context) (err error) {
	b.child, err = b.start(func(spec driver.Spec) (driver.Guest, error) { return b.driver.Restore(ctx, spec, b.image()) })
	return err
}

func (b *bare) restoreAndEcho(ctx context.Context) error {
	if err := b.restore(ctx); err != nil {
		return err
	}
	output, err := b.child.run(ctx, &guestpb.StartRequest{Argv: echo})
	if err == nil && output != "hi\n" {
		err = fmt.Errorf("the output was %q", output)
	}
	return err
}

// forking returns a sample that measures a checkpoint, a restore and the restored guest's first output.
func (b *bare) forking(ctx context.Context) sample {
	checkpoint := func() error { return b.checkpoint(ctx) }
	restore := func() error { return b.restoreAndEcho(ctx) }
	return timed(nil, inOrder(checkpoint, restore), b.discardChild)
}

func (b *bare) discardChild() error {
	child := b.child
	b.child = nil
	return errors.Join(child.stop(), os.RemoveAll(b.image()))
}

func (b *bare) close() error { return errors.Join(b.discardChild(), b.parent.stop()) }
