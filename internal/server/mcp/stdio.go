package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// cleanupTimeout bounds the deletion of the sandbox after its client has gone.
const cleanupTimeout = 10 * time.Second

// ServeStdio serves one client until the client closes stdin, or ctx ends. It then deletes the client's sandbox, unless
// the settings gave the sandbox a name.
func ServeStdio(ctx context.Context, backend Backend, version string, settings paddock.CreateRequest) error {
	return serveConnection(ctx, newWorkspace(backend, settings, rand.Text()), version, &protocol.StdioTransport{})
}

func serveConnection(ctx context.Context, space *workspace, version string, transport protocol.Transport) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, err := newServer(ctx, version, space)
	if err != nil {
		return err
	}
	if space.renewable {
		go keepRenewing(ctx, space)
	}

	runErr := server.Run(ctx, transport)
	interrupted := ctx.Err() != nil

	cleanupCtx, cancelCleanup := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancelCleanup()
	if err := space.close(cleanupCtx); err != nil {
		return fmt.Errorf("cannot delete the sandbox %s, which will expire by itself: %w", space.request.Name, err)
	}
	if runErr != nil && !interrupted {
		return fmt.Errorf("serve the MCP client: %w", runErr)
	}
	return nil
}

// keepRenewing keeps the sandbox of a connected client from expiring, however long the client is silent.
func keepRenewing(ctx context.Context, space *workspace) {
	for {
		select {
		case <-time.After(renewalInterval):
			_, _ = space.findAndRenew(ctx) // there are many more attempts before the sandbox expires
		case <-ctx.Done():
			return
		}
	}
}
