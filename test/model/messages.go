package model

import "encoding/json"

// messages implements Anthropic's Messages API.
type messages struct{}

type block struct {
	Type, Text string
	Content    content
}

// blocks is a list of content blocks. In JSON, a plain string stands for a single text block.
type blocks []block

func (b *blocks) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]block)(b))
	}
	*b = blocks{{Type: "text", Text: text}}
	return nil
}

func (messages) read(_ string, body []byte) (conversation, error) {
	var request struct {
		Model    string
		Stream   bool
		Output   struct{ Format struct{ Schema *schema } } `json:"output_config"`
		Tools    []struct{ Name string }
		Messages []struct {
			Role    string
			Content blocks
		}
	}
	err := json.Unmarshal(body, &request)
	c := conversation{model: request.Model, streaming: request.Stream, format: request.Output.Format.Schema}
	for _, tool := range request.Tools {
		c.offered(tool.Name)
	}
	for _, message := range request.Messages {
		for _, b := range message.Content {
			if b.Type == "tool_result" {
				c.toolSaid(string(b.Content))
			} else if message.Role == "user" {
				c.userSaid(b.Text)
			}
		}
	}
	return c, err
}

const signature = "c2NyaXB0ZWQ="

func (p messages) whole(r reply) object {
	parts := []object{{"type": "text", "text": r.wholeText()}}
	if r.calls() {
		parts = []object{{"type": "thinking", "thinking": thought, "signature": signature}, p.call(r, r.arguments())}
	}
	return p.message(r, parts, p.stop(r), OutputTokens)
}

func (p messages) stream(e events, r reply) {
	index := 0
	part := func(start object, deltas ...object) {
		e.typed("content_block_start", object{"index": index, "content_block": start})
		for _, delta := range deltas {
			e.typed("content_block_delta", object{"index": index, "delta": delta})
		}
		e.typed("content_block_stop", object{"index": index})
		index++
	}
	// As in the real API, the output count at the start is not zero, and the count at the end includes it.
	e.typed("message_start", object{"message": p.message(r, []object{}, nil, 1)})
	if r.calls() {
		part(object{"type": "thinking", "thinking": "", "signature": ""},
			object{"type": "thinking_delta", "thinking": thought}, object{"type": "signature_delta", "signature": signature})
		part(p.call(r, object{}), object{"type": "input_json_delta", "partial_json": encode(r.arguments())})
	} else {
		var deltas []object
		for _, text := range r.text {
			deltas = append(deltas, object{"type": "text_delta", "text": text})
		}
		part(object{"type": "text", "text": ""}, deltas...)
	}
	e.typed("message_delta", object{
		"delta": object{"stop_reason": p.stop(r), "stop_sequence": nil},
		"usage": object{"output_tokens": OutputTokens},
	})
	e.typed("message_stop", object{})
}

func (messages) message(r reply, parts []object, stop any, output int) object {
	return object{
		"id": "msg_" + r.id, "type": "message", "role": "assistant", "model": r.model, "content": parts,
		"stop_reason": stop, "stop_sequence": nil, "usage": object{"input_tokens": InputTokens, "output_tokens": output},
	}
}

func (messages) call(r reply, input object) object {
	return object{"type": "tool_use", "id": "toolu_" + r.id, "name": r.tool, "input": input}
}

func (messages) stop(r reply) string {
	if r.calls() {
		return "tool_use"
	}
	return "end_turn"
}
