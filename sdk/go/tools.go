package paddock

import (
	"context"
	"encoding/json"
	"net/http"
)

// Tool is something that a model can do in a sandbox.
type Tool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema map[string]any `json:"input_schema" doc:"A JSON Schema of its arguments"`
	ReadOnly    bool           `json:"read_only" doc:"It changes nothing"`
	Destructive bool           `json:"destructive" doc:"It may overwrite or remove something in the sandbox"`
	OpenWorld   bool           `json:"open_world" doc:"It may reach the hosts that the sandbox's rules allow"`
}

// ToolCall is a model's use of a tool.
type ToolCall struct {
	Name string
	// Arguments is a JSON object, as the model wrote it.
	Arguments json.RawMessage
	// StopOnDisconnect kills the command, or interrupts the cell, if the context ends or the connection breaks first.
	StopOnDisconnect bool
}

// ToolResult is for the model to read.
type ToolResult struct {
	Content []ToolContent `json:"content" nullable:"false"`
	IsError bool          `json:"is_error" doc:"The call or its code failed, and the text says why"`
	Forks   []string      `json:"forks,omitempty" doc:"The sandboxes that it made"`
}

// ToolContent is a text or an image.
type ToolContent struct {
	Type     string `json:"type" enum:"text,image"`
	Text     string `json:"text,omitempty"`
	Data     []byte `json:"data,omitempty"`
	MIMEType string `json:"mime_type,omitempty" doc:"image/png or image/jpeg"`
}

// ListTools returns the tools to offer a model.
func (c *Client) ListTools(ctx context.Context) ([]Tool, error) {
	page, err := fetch[Page[Tool]](ctx, c, request{method: http.MethodGet, path: "/v1/tools"})
	if err != nil {
		return nil, err
	}
	return page.Items, nil
}

// CallTool does what a model has asked for. A mistake of the model's is a result, not an error.
func (s *Sandbox) CallTool(ctx context.Context, call ToolCall) (*ToolResult, error) {
	r := s.post("/tools"+segment(call.Name), call.Arguments)
	if len(call.Arguments) == 0 {
		r.json = struct{}{}
	} else if !json.Valid(call.Arguments) {
		r.json = string(call.Arguments) // the server tells the model what is wrong with it
	}
	if call.StopOnDisconnect {
		r.query = params("stop_on_disconnect", "true")
	}
	return fetch[ToolResult](ctx, s.client, r)
}
