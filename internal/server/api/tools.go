package api

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addToolRoutes() {
	handle(s, s.listTools,
		newRoute("GET /v1/tools", "list-tools", "List the tools to offer to a model"))

	const callPath = sandboxPath + "/tools/{tool}"
	handleRaw(s, s.callTool, jsonType,
		newRoute("POST "+callPath, "call-tool", "Run a model's tool call").
			withDescription("The body holds the tool's arguments. A mistake by the model is not an HTTP error: it is "+
				"reported in the result, with `is_error` set.").
			withTag("tools").
			withResponse(http.StatusOK, documentResponse[paddock.ToolResult](s, "OK", jsonType)))
	// The body is documented only after the route has been added, so that huma does not validate it. The tools service
	// does that instead, and tells the model what is wrong.
	anyObject := &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true}
	s.api.OpenAPI().Paths[callPath].Post.RequestBody = &huma.RequestBody{
		Content: map[string]*huma.MediaType{jsonType: {Schema: anyObject}},
	}
}

func (s *server) listTools(ctx context.Context, _ *none) (*pageResponse[paddock.Tool], error) {
	list, err := s.Tools.List(caller(ctx))
	return respondWith(paddock.Page[paddock.Tool]{Items: nonNil(list)}, err)
}

type callToolInput struct {
	SandboxRef

	Tool             string `path:"tool" doc:"The tool's name"`
	StopOnDisconnect bool   `query:"stop_on_disconnect" doc:"Kills the tool's command or interrupts its cell if the client disconnects. By default it keeps running, so that a retry can get the result."`
}

func (s *server) callTool(w http.ResponseWriter, r *http.Request, in *callToolInput) error {
	ctx := r.Context()
	arguments, err := io.ReadAll(r.Body)
	if err != nil {
		return fmt.Errorf("read the tool's arguments: %w", err)
	}
	call := paddock.ToolCall{Name: in.Tool, Arguments: arguments, StopOnDisconnect: in.StopOnDisconnect}
	result, err := s.runTool(ctx, in.SandboxRef, call, hasIdempotencyKey(r))
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, jsonType, result)
	return nil
}

func hasIdempotencyKey(r *http.Request) bool { return r.Header.Get(middleware.IdempotencyHeader) != "" }

// runTool runs a tool call. If the request is idempotent, the call gets a second idempotency key of its own.
//
// A tool that fails still responds with status 200, which the guard records as success. Under the request's key alone,
// a retry would therefore skip the work and report that the tool had succeeded.
func (s *server) runTool(
	ctx context.Context, box SandboxRef, call paddock.ToolCall, idempotent bool,
) (*paddock.ToolResult, error) {
	if !idempotent {
		return s.Tools.Call(ctx, box.target(ctx), call)
	}

	var result *paddock.ToolResult
	var callErr error
	attempt := func(ctx context.Context) (succeeded bool) {
		result, callErr = s.Tools.Call(ctx, box.target(ctx), call)
		return callErr == nil && !result.IsError
	}
	key := "tool " + idempotency.ID(ctx, ids.Command)
	if err := s.Idempotency.Do(ctx, caller(ctx).Team, key, nil, attempt); err != nil {
		return nil, err
	}
	return result, callErr
}
