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
	transport.Cancelled = s.Replicas.Topic("mcp-cancel", transport.Cancel)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := transport.Serve(w, r, backend{s, retriable(r)}, caller(r.Context()).ID); err != nil {
			writeProblem(w, r, err)
		}
	})
}

// backend gives MCP what the routes would give its caller.
type backend struct {
	s         *server
	retriable bool
}

func (backend) Reach(context.Context) error { return nil }

func (b backend) Tools(ctx context.Context) ([]paddock.Tool, error) {
	return b.s.Tools.List(caller(ctx))
}

func (b backend) Call(ctx context.Context, ref string, call paddock.ToolCall) (*paddock.ToolResult, error) {
	result, err := b.s.useTool(ctx, ref, call, b.retriable)
	if err != nil {
		return nil, middleware.Explain(ctx, err)
	}
	return result, nil
}

func (b backend) Find(ctx context.Context, ref string) (*paddock.SandboxInfo, error) {
	return bodyOf(answer(sandboxInfo)(b.s.Sandboxes.Get(ctx, caller(ctx), ref)))
}

func (b backend) Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error) {
	out, err := b.s.createSandbox(ctx, &createInput{Body: &req})
	if err != nil {
		return nil, middleware.Explain(ctx, err)
	}
	return &out.Body, nil
}

func (b backend) SetLifetime(ctx context.Context, ref string, ttl paddock.Duration) error {
	_, err := b.s.Lifecycle.Edit(ctx, caller(ctx), ref, lifecycle.Change{TTL: new(time.Duration(ttl))})
	return err
}

func (b backend) Delete(ctx context.Context, ref string) error {
	return b.s.Lifecycle.Delete(ctx, caller(ctx), ref)
}

func (b backend) Template(ctx context.Context, name string) (*paddock.Template, error) {
	return bodyOf(answer(templateInfo)(b.s.Templates.Get(ctx, caller(ctx), name)))
}

func bodyOf[T any](r *reply[T], err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return &r.Body, nil
}
