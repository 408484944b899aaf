package model

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"
)

// gemini implements Google's generateContent API.
type gemini struct{}

func (gemini) read(route string, body []byte) (conversation, error) {
	var request struct {
		Config   struct{ ResponseJSONSchema *schema } `json:"generationConfig"`
		Tools    []struct{ FunctionDeclarations []struct{ Name string } }
		Contents []struct {
			Role  string
			Parts []struct {
				Text             string
				FunctionResponse *struct {
					Response struct{ Output, Content, Error content }
				}
			}
		}
	}
	err := json.Unmarshal(body, &request)
	name, method, _ := strings.CutLast(path.Base(route), ":")
	c := conversation{model: name, streaming: method == "streamGenerateContent", format: request.Config.ResponseJSONSchema}
	for _, tool := range request.Tools {
		for _, function := range tool.FunctionDeclarations {
			c.offered(function.Name)
		}
	}
	for _, message := range request.Contents {
		for _, part := range message.Parts {
			if f := part.FunctionResponse; f != nil {
				c.toolSaid(string(cmp.Or(f.Response.Output, f.Response.Content, f.Response.Error)))
			} else if message.Role != "model" {
				c.userSaid(part.Text)
			}
		}
	}
	return c, err
}

func (p gemini) whole(r reply) object {
	if r.calls() {
		return p.response(r, true, p.parts(r)...)
	}
	return p.response(r, true, object{"text": r.wholeText()})
}

func (p gemini) stream(e events, r reply) {
	parts := p.parts(r)
	for i, part := range parts {
		e.data(encode(p.response(r, i == len(parts)-1, part)))
	}
}

func (gemini) parts(r reply) (parts []object) {
	if r.calls() {
		call := object{"name": r.tool, "args": r.arguments()}
		return []object{{"text": thought, "thought": true}, {"functionCall": call, "thoughtSignature": signature}}
	}
	for _, text := range r.text {
		parts = append(parts, object{"text": text})
	}
	return parts
}

// response repeats the token counts in every chunk, as the real API does.
func (gemini) response(r reply, last bool, parts ...object) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	if last {
		candidate["finishReason"] = "STOP"
	}
	usage := object{
		"promptTokenCount":     InputTokens,
		"candidatesTokenCount": OutputTokens,
		"totalTokenCount":      InputTokens + OutputTokens,
	}
	return object{"responseId": r.id, "modelVersion": r.model, "candidates": []object{candidate}, "usageMetadata": usage}
}
