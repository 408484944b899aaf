package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// ServeStdio serves one client until it closes stdin, or ctx ends.
func ServeStdio(ctx context.Context, backend Backend, version string, settings paddock.CreateRequest) error {
	return serve(ctx, newWorkspace(backend, settings, rand.Text()), version, &protocol.StdioTransport{})
}

func serve(ctx context.Context, w *workspace, version string, transport protocol.Transport) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, err := newServer(ctx, version, w)
	if err != nil {
		return err
	}
	// A client that is still there keeps its sandbox, however long it is silent.
	go func() {
		for w.leased {
			select {
			case <-time.After(renewal):
				_, _ = w.find(ctx) // there are many more chances
			case <-ctx.Done():
				return
			}
		}
	}()
	err = server.Run(ctx, transport)
	if ctx.Err() != nil {
		err = nil
	}
	limited, stop := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer stop()
	if err := w.end(limited); err != nil {
		return fmt.Errorf("cannot delete the sandbox %s, which will expire by itself: %w", w.request.Name, err)
	}
	return err
}
