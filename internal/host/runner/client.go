package runner

import (
	"context"
	"net"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Client calls one runner.
type Client struct {
	runnerpb.RunnerServiceClient

	dial      func(context.Context) (net.Conn, error)
	transport *http.Transport
}

// NewClient returns a client whose connections come from dial.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression:  true,
		MaxIdleConnsPerHost: 2,
	}
	options := rpc.ClientOptions(func(err error) error {
		if f := rpc.PeerError(err); f != nil {
			return f
		}
		return errdefs.New(errdefs.Unavailable, "the sandbox's runner did not answer: %v", err)
	})
	client := &http.Client{Transport: automaticTransport{transport}}
	return &Client{
		RunnerServiceClient: runnerpb.NewRunnerServiceClient(client, "http://runner", options),
		dial:                dial,
		transport:           transport,
	}
}

// Guest returns a client of the guest agent, good only while the runner is owner's.
func (c *Client) Guest(owner *runnerpb.Owner) *guestapi.Client {
	return guestapi.New(func(ctx context.Context) (net.Conn, error) {
		conn, err := c.dial(ctx)
		if err != nil {
			return nil, err
		}
		if err := openTunnel(ctx, conn, owner, guestnet.AgentPort); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return conn, nil
	})
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// StartRequest describes a guest to a runner.
func StartRequest(m *image.Manifest, shape sandbox.Resources) *runnerpb.StartRequest {
	return &runnerpb.StartRequest{
		Template: &runnerpb.Template{
			Digest: m.Digest(), Image: m.Image, User: m.User, Cwd: m.Cwd, Env: m.Env, Start: m.Start, Ready: m.Ready, Warm: m.Warm,
		},
		Shape: Shape(shape),
	}
}

// Shape describes a guest's size to a runner.
func Shape(shape sandbox.Resources) *runnerpb.Shape {
	return &runnerpb.Shape{Cpus: shape.CPUs, Memory: shape.Memory, Disk: shape.Disk, Processes: int32(shape.Processes)}
}
