package tools

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

type exposePortArgs struct {
	Port int64 `json:"port" max:"65535" doc:"The port that the server listens on. It may be bound to localhost."`
	where
}

func (c *call) exposePort(ctx context.Context, args exposePortArgs) error {
	// Whether it is public stays as the person has left it.
	open, err := c.Ports.Expose(ctx, c.target(), uint16(args.Port), nil)
	if errdefs.Is(err, errdefs.LimitReached) {
		return mistakef("The sandbox has its limit of %d ports with URLs. Serve on one of those.", sandbox.MaxPorts)
	} else if err != nil {
		return err
	}
	c.say("%s\n[Give the user this whole URL. Inside the sandbox, use localhost:%d.]", open.URL, args.Port)
	probe, cancel := context.WithCancel(ctx)
	defer cancel()
	if conn, err := c.Ports.Connect(probe, c.target(), open.Number); err == nil {
		_ = conn.Close()
	} else if errdefs.Is(err, errdefs.PortClosed) {
		c.say("[Nothing listens there yet. Start the server with run_command in the background.]")
	}
	return nil
}
