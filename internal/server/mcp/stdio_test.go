package mcp

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// slowServer is a Backend with at most one sandbox, whose template is being built until the time ready.
type slowServer struct {
	Backend

	ready time.Time
	mu    sync.Mutex
	box   *paddock.SandboxInfo
}

func (*slowServer) EnsureServer(context.Context) error { return nil }

func (*slowServer) Tools(context.Context) ([]paddock.Tool, error) {
	return []paddock.Tool{{Name: "run", InputSchema: map[string]any{"type": "object"}}}, nil
}

func (s *slowServer) Template(_ context.Context, name string) (*paddock.Template, error) {
	return &paddock.Template{Name: name, State: "building", Progress: &paddock.Progress{Percent: 30}}, nil
}

func (s *slowServer) Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error) {
	select {
	case <-time.After(time.Until(s.ready)):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	_ = s.SetLifetime(ctx, "", req.TTL)
	return s.Find(ctx, "")
}

func (s *slowServer) SetLifetime(_ context.Context, _ string, ttl paddock.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.box = &paddock.SandboxInfo{ExpiresAt: new(time.Now().Add(time.Duration(ttl)))}
	return nil
}

func (s *slowServer) Find(context.Context, string) (*paddock.SandboxInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.box == nil || time.Now().After(*s.box.ExpiresAt) {
		return nil, &paddock.Error{Code: "sandbox_not_found"}
	}
	return s.box, nil
}

func (s *slowServer) Delete(ctx context.Context, _ string) error { return s.SetLifetime(ctx, "", -1) }

func (*slowServer) Call(context.Context, string, paddock.ToolCall) (*paddock.ToolResult, error) {
	return &paddock.ToolResult{}, nil
}

func TestAConnectionSurvivesALongBuildAndALongSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &slowServer{ready: time.Now().Add(time.Minute)}
		clientEnd, serverEnd := protocol.NewInMemoryTransports()
		ended := make(chan error)
		progress := make(chan string, 100)
		space := newWorkspace(backend, paddock.CreateRequest{}, "")
		go func() { ended <- serveConnection(t.Context(), space, "1", serverEnd) }()

		session, err := protocol.NewClient(&protocol.Implementation{Name: "test"}, &protocol.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, req *protocol.ProgressNotificationClientRequest) {
				progress <- req.Params.Message
			},
		}).Connect(t.Context(), clientEnd, nil)
		require.NoError(t, err)
		call := func() *protocol.CallToolResult {
			params := &protocol.CallToolParams{Name: "run", Meta: protocol.Meta{"progressToken": 1}}
			result, err := session.CallTool(t.Context(), params)
			require.NoError(t, err)
			return result
		}

		first := call()
		require.True(t, first.IsError)
		require.Equal(t, "The template code is being built, and is 30% done", <-progress)
		require.Len(t, progress, 7)
		require.False(t, call().IsError)

		time.Sleep(72 * time.Hour)
		require.Empty(t, call().Content, "a new sandbox would have come with a notice")
		require.NoError(t, session.Close())
		require.NoError(t, <-ended)
		_, err = backend.Find(t.Context(), "")
		require.True(t, isSandboxNotFound(err))
	})
}
