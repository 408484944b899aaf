// Package model is a scripted language model, for tests of real coding harnesses. It speaks OpenAI's chat completions
// and Responses, Anthropic's Messages and Gemini's generateContent, streaming or not, under any path prefix.
//
// The prompt says what the model should do (see Prompt). A fixed sequence of replies would not work, because harnesses
// make extra requests of their own.
package model

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// The usage that every reply reports.
const (
	InputTokens  = 1000
	OutputTokens = 50
)

// Request is one call of the model.
type Request struct {
	Path string
	// Key is from Authorization, X-Api-Key or X-Goog-Api-Key.
	Key   string
	Model string
	Body  string
	// Main is true if the request offers a shell tool and does not ask for JSON. That excludes a harness's side requests,
	// such as for a title or a suggestion.
	Main bool
	// Script is what the reply told the agent to run, if anything.
	Script string
}

// Model is an http.Handler that serves the scripted model and records its requests.
type Model struct {
	mu       sync.Mutex
	requests []Request
}

// New returns a model that has had no requests.
func New() *Model { return &Model{} }

// Requests returns every request so far, including the requests that the model rejected.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// protocol is one provider's wire format.
type protocol interface {
	// read parses a request.
	read(path string, body []byte) (conversation, error)
	// whole returns a reply as a single response body.
	whole(reply) object
	// stream writes a reply as server-sent events.
	stream(events, reply)
}

func protocolOf(path string) protocol {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return chat{}
	case strings.HasSuffix(path, "/responses"):
		return responses{}
	case strings.HasSuffix(path, "/messages"):
		return messages{}
	case strings.HasSuffix(path, ":generateContent"), strings.HasSuffix(path, ":streamGenerateContent"):
		return gemini{}
	}
	return nil
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := Request{Path: r.URL.Path, Key: KeyOf(r.Header), Body: string(body)}
	wire := protocolOf(r.URL.Path)
	if wire == nil {
		m.record(request)
		refuse(w, http.StatusNotFound, "the scripted model has no "+r.URL.Path)
		return
	}

	c, err := wire.read(r.URL.Path, body)
	if err != nil {
		m.record(request)
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}

	answer := c.reply()
	request.Model = c.model
	request.Main = c.main()
	request.Script = answer.script
	m.record(request)
	if c.streaming {
		w.Header().Set("Content-Type", "text/event-stream")
		wire.stream(events{w}, answer)
		return
	}
	send(w, http.StatusOK, wire.whole(answer))
}

func (m *Model) record(request Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, request)
}

// KeyOf returns a request's API key, from whichever header its provider uses.
func KeyOf(header http.Header) string {
	bearer := strings.TrimPrefix(header.Get("Authorization"), "Bearer ")
	return cmp.Or(bearer, header.Get("X-Api-Key"), header.Get("X-Goog-Api-Key"))
}

type object = map[string]any

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func send(w http.ResponseWriter, status int, value object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encode(value)) //nolint:gosec // It is JSON, and says so.
}

func refuse(w http.ResponseWriter, status int, message string) {
	send(w, status, object{"error": object{"type": "invalid_request_error", "message": message}})
}

// events writes server-sent events.
type events struct{ w http.ResponseWriter }

func (e events) data(text string) {
	_, _ = io.WriteString(e.w, "data: "+text+"\n\n")
	_ = http.NewResponseController(e.w).Flush()
}

// typed sends an event with its name in both the event field and the JSON, because clients read either.
func (e events) typed(name string, fields object) {
	fields["type"] = name
	_, _ = io.WriteString(e.w, "event: "+name+"\n")
	e.data(encode(fields))
}
