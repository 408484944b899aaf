package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/server/mcp"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) mcpHandler() http.Handler {
	transport := &mcp.HTTP{Version: s.Version}
	// A cancellation may reach a different replica from the request that it cancels, so it is broadcast.
	transport.Cancelled = s.Replicas.Topic("mcp-cancel", transport.Cancel)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		backend := mcpBackend{server: s, idempotent: hasIdempotencyKey(r)}
		if err := transport.Serve(w, r, backend, caller(r.Context()).ID); err != nil {
			writeProblem(w, r, err)
		}
	})
}

// mcpBackend implements mcp.Backend for one request, with the same services and conversions as the other routes.
type mcpBackend struct {
	server *server
	// idempotent is set if the request has an idempotency key.
	idempotent bool
}

// EnsureServer has nothing to do, because the backend runs in the server.
func (mcpBackend) EnsureServer(context.Context) error { return nil }

func (b mcpBackend) Tools(ctx context.Context) ([]paddock.Tool, error) {
	return b.server.Tools.List(caller(ctx))
}

func (b mcpBackend) Call(ctx context.Context, ref string, call paddock.ToolCall) (*paddock.ToolResult, error) {
	result, err := b.server.runTool(ctx, SandboxRef{Sandbox: ref}, call, b.idempotent)
	if err != nil {
		return nil, middleware.PublicError(ctx, err)
	}
	return result, nil
}

func (b mcpBackend) Find(ctx context.Context, ref string) (*paddock.SandboxInfo, error) {
	box, err := b.server.Sandboxes.Get(ctx, caller(ctx), ref)
	if err != nil {
		return nil, err
	}
	return new(sandboxInfo(box)), nil
}

func (b mcpBackend) Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error) {
	box, _, err := b.server.Lifecycle.Create(ctx, caller(ctx), lifecycle.RequestOf(req))
	if err != nil {
		return nil, middleware.PublicError(ctx, err)
	}
	return new(sandboxInfo(box)), nil
}

func (b mcpBackend) SetLifetime(ctx context.Context, ref string, ttl paddock.Duration) error {
	_, err := b.server.Lifecycle.Edit(ctx, caller(ctx), ref, lifecycle.Change{TTL: new(time.Duration(ttl))})
	return err
}

func (b mcpBackend) Delete(ctx context.Context, ref string) error {
	return b.server.Lifecycle.Delete(ctx, caller(ctx), ref)
}

func (b mcpBackend) Template(ctx context.Context, name string) (*paddock.Template, error) {
	template, err := b.server.Templates.Get(ctx, caller(ctx), name)
	if err != nil {
		return nil, err
	}
	return new(templateInfo(template)), nil
}
