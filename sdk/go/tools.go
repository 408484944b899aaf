package paddock

import (
	"context"
	"encoding/json"
)

// Tool describes an action that a model can take in a sandbox.
type Tool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema map[string]any `json:"input_schema" doc:"The JSON Schema of the tool's arguments"`
	ReadOnly    bool           `json:"read_only" doc:"Whether the tool never changes anything"`
	Destructive bool           `json:"destructive" doc:"Whether the tool can overwrite or remove something in the sandbox"`
	OpenWorld   bool           `json:"open_world" doc:"Whether the tool can reach the hosts that the sandbox's network rules allow"`
}

// ToolCall is a model's request to use a tool.
type ToolCall struct {
	Name string
	// Arguments is a JSON object, as the model wrote it.
	Arguments json.RawMessage
	// StopOnDisconnect kills the tool's command, or interrupts its cell, if the context ends or the connection breaks
	// first.
	StopOnDisconnect bool
}

// ToolResult is the result of a tool call, to be passed to the model.
type ToolResult struct {
	Content []ToolContent `json:"content" nullable:"false"`
	IsError bool          `json:"is_error" doc:"Whether the tool call, or the code that it ran, failed. The text explains why."`
	Forks   []string      `json:"forks,omitempty" doc:"The IDs of the sandboxes that the tool call created"`
}

// ToolContent is a piece of text or an image in a [ToolResult].
type ToolContent struct {
	Type     string `json:"type" enum:"text,image"`
	Text     string `json:"text,omitempty"`
	Data     []byte `json:"data,omitempty"`
	MIMEType string `json:"mime_type,omitempty" doc:"The type of an image: image/png or image/jpeg"`
}

// ListTools returns the definitions of the tools to offer to a model.
func (c *Client) ListTools(ctx context.Context) ([]Tool, error) {
	page, err := fetch[Page[Tool]](ctx, c, get("/v1/tools"))
	if err != nil {
		return nil, err
	}
	return page.Items, nil
}

// CallTool runs a model's tool call in the sandbox. A mistake by the model, such as invalid arguments, is reported in
// the result for the model to read, not as an error.
func (s *Sandbox) CallTool(ctx context.Context, call ToolCall) (*ToolResult, error) {
	var arguments any = call.Arguments
	if len(call.Arguments) == 0 {
		arguments = struct{}{}
	} else if !json.Valid(call.Arguments) {
		// Send the invalid JSON as a string, so that the server can tell the model what is wrong with it.
		arguments = string(call.Arguments)
	}

	r := post(s.path+"/tools"+segment(call.Name), arguments)
	if call.StopOnDisconnect {
		r.query = params("stop_on_disconnect", "true")
	}
	return fetch[ToolResult](ctx, s.client, r)
}
