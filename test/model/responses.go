package model

import (
	"encoding/json"
	"maps"
	"regexp"
)

// responses implements OpenAI's Responses API.
type responses struct{}

const (
	codexShell = "exec_command"
	// codeTool runs JavaScript. For the models that Codex knows, it offers its shell only through this tool.
	codeTool = "exec"
)

var sandboxMode = regexp.MustCompile("`sandbox_mode` is `([a-z-]+)`")

// tool is a tool that the request offers, or a namespace of tools.
type tool struct {
	Type, Name string
	Tools      []tool
}

type item struct {
	Type, Role      string
	Content, Output content
	Tools           []tool
}

// items is a list of input items. In JSON, a plain string stands for a single user message.
type items []item

func (i *items) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]item)(i))
	}
	*i = items{{Role: "user", Content: content(text)}}
	return nil
}

func (p responses) read(_ string, body []byte) (conversation, error) {
	var request struct {
		Model  string
		Stream bool
		Tools  []tool
		Input  items
		Text   struct{ Format struct{ Schema *schema } }
	}
	err := json.Unmarshal(body, &request)
	c := conversation{model: request.Model, streaming: request.Stream, format: request.Text.Format.Schema}
	p.offer(&c, request.Tools)
	for _, i := range request.Input {
		p.offer(&c, i.Tools)
		if i.Type == "function_call_output" || i.Type == "custom_tool_call_output" {
			c.toolSaid(string(i.Output))
		} else if i.Role == "user" {
			c.userSaid(string(i.Content))
		} else if mode := sandboxMode.FindStringSubmatch(string(i.Content)); mode != nil {
			c.confined = mode[1] != "danger-full-access"
		}
	}
	return c, err
}

func (p responses) offer(c *conversation, tools []tool) {
	for _, t := range tools {
		if t.Type == "custom" && t.Name == codeTool && c.shell == "" {
			c.shell = codeTool
		}
		c.offered(t.Name)
		p.offer(c, t.Tools)
	}
}

func (p responses) whole(r reply) object {
	response := p.response(r, "completed", p.output(r))
	response["usage"] = object{
		"input_tokens": InputTokens, "input_tokens_details": object{"cached_tokens": 0},
		"output_tokens": OutputTokens, "output_tokens_details": object{"reasoning_tokens": 0},
		"total_tokens": InputTokens + OutputTokens,
	}
	return response
}

func (p responses) stream(e events, r reply) {
	sequence := 0
	emit := func(name string, fields object) {
		fields["sequence_number"] = sequence
		sequence++
		e.typed("response."+name, fields)
	}
	emit("created", object{"response": p.response(r, "in_progress", []object{})})
	for index, done := range p.output(r) {
		emitForItem := func(name string, fields object) {
			fields["item_id"] = done["id"]
			fields["output_index"] = index
			emit(name, fields)
		}
		begin := func(field string, empty any) {
			begun := maps.Clone(done)
			begun[field] = empty
			begun["status"] = "in_progress"
			emit("output_item.added", object{"output_index": index, "item": begun})
		}
		switch done["type"] {
		case "reasoning":
			begin("summary", []object{})
			emitForItem("reasoning_summary_part.added", object{"summary_index": 0, "part": p.summary("")})
			emitForItem("reasoning_summary_text.delta", object{"summary_index": 0, "delta": thought})
			emitForItem("reasoning_summary_text.done", object{"summary_index": 0, "text": thought})
			emitForItem("reasoning_summary_part.done", object{"summary_index": 0, "part": p.summary(thought)})
		case "function_call":
			begin("arguments", "")
			emitForItem("function_call_arguments.delta", object{"delta": done["arguments"]})
		case "custom_tool_call":
			begin("input", "")
			emitForItem("custom_tool_call_input.delta", object{"delta": done["input"]})
		default:
			begin("content", []object{})
			emitForItem("content_part.added", object{"content_index": 0, "part": p.text("")})
			for _, text := range r.text {
				emitForItem("output_text.delta", object{"content_index": 0, "delta": text})
			}
		}
		emit("output_item.done", object{"output_index": index, "item": done})
	}
	emit("completed", object{"response": p.whole(r)})
}

func (responses) response(r reply, status string, output []object) object {
	return object{
		"id":         "resp_" + r.id,
		"object":     "response",
		"created_at": 1,
		"status":     status,
		"model":      r.model,
		"output":     output,
	}
}

func (p responses) output(r reply) []object {
	if !r.calls() {
		return []object{
			{
				"type":    "message",
				"id":      "msg_" + r.id,
				"status":  "completed",
				"role":    "assistant",
				"content": []object{p.text(r.wholeText())},
			},
		}
	}
	call := object{"id": "fc_" + r.id, "call_id": "call_" + r.id, "status": "completed", "name": r.tool}
	if r.tool == codeTool {
		call["type"] = "custom_tool_call"
		call["input"] = "text((await tools.exec_command(" + encode(r.arguments()) + ")).output)"
	} else {
		call["type"] = "function_call"
		call["arguments"] = encode(r.arguments())
	}
	return []object{
		{"type": "reasoning", "id": "rs_" + r.id, "summary": []object{p.summary(thought)}},
		call,
	}
}

func (responses) summary(text string) object {
	return object{"type": "summary_text", "text": text}
}

func (responses) text(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}
