package tools

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

type exposePortArgs struct {
	Port int64 `json:"port" max:"65535" doc:"The port that the server listens on. The server may be bound to localhost."`
	sandboxArg
}

func (c *call) exposePort(ctx context.Context, args exposePortArgs) error {
	// The nil keeps a new port private, and leaves a port public if a person has made it so.
	exposed, err := c.Ports.Expose(ctx, c.target(), uint16(args.Port), nil)
	if errdefs.Is(err, errdefs.LimitReached) {
		return modelErrorf("The sandbox has reached its limit of %d exposed ports. Serve on one of those ports.",
			sandbox.MaxPorts)
	}
	if err != nil {
		return err
	}

	c.printf("%s\n[Give the user this whole URL. Inside the sandbox, use localhost:%d.]", exposed.URL, args.Port)
	if c.isPortClosed(ctx, exposed.Number) {
		c.print("[Nothing listens on that port yet. Start the server with run_command in the background.]")
	}
	return nil
}

func (c *call) isPortClosed(ctx context.Context, port uint16) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := c.Ports.Connect(ctx, c.target(), port)
	if err != nil {
		return errdefs.Is(err, errdefs.PortClosed)
	}
	_ = conn.Close()
	return false
}
