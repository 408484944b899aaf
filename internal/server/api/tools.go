package api

import (
	"context"
	"io"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/ids"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const jsonType = "application/json"

type toolInput struct {
	InSandbox

	Tool string `path:"tool" doc:"Its name"`
	Stop bool   `query:"stop_on_disconnect" doc:"Kill the command or interrupt the cell if the client goes away. By default it runs on, for a retry to find."`
}

func (s *server) toolRoutes() {
	handle(s, operation("GET /v1/tools", "list-tools", "List the tools to offer a model"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Page[paddock.Tool]], error) {
			return answer(wholeList(func(t paddock.Tool) paddock.Tool { return t }))(s.Tools.List(caller(ctx)))
		})
	call := operation("POST "+sandboxPath+"/tools/{tool}", "call-tool", "Do what a model has asked for")
	call.Description = "The body is the tool's arguments. A mistake of the model's is a result, with `is_error`."
	// The use case reads the body, so that the model is told what is wrong with it.
	call.Tags = []string{"tools"}
	call.Responses = map[string]*huma.Response{"200": s.jsonResponse("OK", jsonType, reflect.TypeFor[paddock.ToolResult]())}
	handleStream(s, call, jsonType, s.callTool)
	s.api.OpenAPI().Paths[call.Path].Post.RequestBody = &huma.RequestBody{
		Content: map[string]*huma.MediaType{jsonType: {Schema: &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true}}},
	}
}

func (s *server) callTool(w http.ResponseWriter, r *http.Request, in *toolInput) error {
	arguments, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	result, err := s.useTool(r.Context(), in.Sandbox, paddock.ToolCall{Name: in.Tool, Arguments: arguments, StopOnDisconnect: in.Stop}, retriable(r))
	if err == nil {
		writeJSON(w, http.StatusOK, jsonType, result)
	}
	return err
}

func retriable(r *http.Request) bool { return r.Header.Get(idempotencyHeader) != "" }

// useTool gives a tool an attempt of its own. The guard takes every 200 for work done, so the retry of a tool that failed would report success.
func (s *server) useTool(ctx context.Context, ref string, call paddock.ToolCall, retriable bool) (result *paddock.ToolResult, err error) {
	use := func(ctx context.Context) (succeeded bool) {
		result, err = s.Tools.Call(ctx, InSandbox{ref}.target(ctx), call)
		return err == nil && !result.IsError
	}
	if !retriable {
		use(ctx)
	} else if err := s.Ledger.Do(ctx, caller(ctx).Team, "tool "+idempotency.ID(ctx, ids.Command), nil, use); err != nil {
		return nil, err
	}
	return result, err
}
