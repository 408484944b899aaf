package model

import "encoding/json"

// chat implements OpenAI's Chat Completions API.
type chat struct{}

func (chat) read(_ string, body []byte) (conversation, error) {
	var request struct {
		Model    string
		Stream   bool
		Tools    []struct{ Function struct{ Name string } }
		Messages []struct {
			Role    string
			Content content
		}
	}
	err := json.Unmarshal(body, &request)
	c := conversation{model: request.Model, streaming: request.Stream}
	for _, tool := range request.Tools {
		c.offered(tool.Function.Name)
	}
	for _, message := range request.Messages {
		switch message.Role {
		case "user":
			c.userSaid(string(message.Content))
		case "tool":
			c.toolSaid(string(message.Content))
		}
	}
	return c, err
}

func (p chat) whole(r reply) object {
	message := object{"role": "assistant", "content": r.wholeText()}
	if r.calls() {
		message = object{"role": "assistant", "content": nil, "reasoning_content": thought, "tool_calls": p.calls(r)}
	}
	completion := p.envelope(r, "chat.completion", object{"index": 0, "message": message, "finish_reason": p.finish(r)})
	completion["usage"] = p.usage()
	return completion
}

func (p chat) stream(e events, r reply) {
	const kind = "chat.completion.chunk"
	delta := func(fields object, finish any) {
		e.data(encode(p.envelope(r, kind, object{"index": 0, "delta": fields, "finish_reason": finish})))
	}
	delta(object{"role": "assistant"}, nil)
	if r.calls() {
		delta(object{"reasoning_content": thought}, nil)
		delta(object{"tool_calls": p.calls(r)}, nil)
	}
	for _, text := range r.text {
		delta(object{"content": text}, nil)
	}
	delta(object{}, p.finish(r))
	last := p.envelope(r, kind)
	last["usage"] = p.usage()
	e.data(encode(last))
	e.data("[DONE]")
}

func (chat) envelope(r reply, kind string, choices ...object) object {
	return object{
		"id":      "chatcmpl-" + r.id,
		"object":  kind,
		"created": 1,
		"model":   r.model,
		"choices": append([]object{}, choices...),
	}
}

func (chat) calls(r reply) []object {
	function := object{"name": r.tool, "arguments": encode(r.arguments())}
	return []object{{"index": 0, "id": "call_" + r.id, "type": "function", "function": function}}
}

func (chat) finish(r reply) string {
	if r.calls() {
		return "tool_calls"
	}
	return "stop"
}

func (chat) usage() object {
	return object{
		"prompt_tokens":     InputTokens,
		"completion_tokens": OutputTokens,
		"total_tokens":      InputTokens + OutputTokens,
	}
}
