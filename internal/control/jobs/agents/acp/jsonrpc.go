package acp

import (
	"cmp"
	"encoding/json"
)

const codeMethodNotFound = -32601

// object is a JSON object that the client sends.
type object map[string]any

// message is a JSON-RPC request, notification or response from the agent.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
	} `json:"error"`
}

// failure describes the error in a response, or returns "" if the call succeeded.
func (m *message) failure() string {
	if m.Error == nil {
		return ""
	}
	text := cmp.Or(m.Error.Message, "it gave no reason")
	if isPresent(m.Error.Data) {
		text += ": " + string(m.Error.Data)
	}
	return text
}

func isPresent(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

// decode returns whichever fields of a value have the expected types, and leaves the other fields zero.
func decode[T any](raw json.RawMessage) T {
	var value T
	_ = json.Unmarshal(raw, &value)
	return value
}

// call sends a request. Its ID is its position in the agent's stdin, which no earlier request to the same process can
// have had, even in an earlier turn.
func (c *Client) call(method string, params object) {
	c.PendingMethod = method
	c.PendingID = c.OutboxEnd() + 1
	c.send(object{"id": c.PendingID, "method": method, "params": params})
}

func (c *Client) send(msg object) {
	msg["jsonrpc"] = "2.0"
	line, _ := json.Marshal(msg) //nolint:errchkjson // a message has only strings, numbers and valid JSON
	c.Outbox = append(c.Outbox, line...)
	c.Outbox = append(c.Outbox, '\n')
}
