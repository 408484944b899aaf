package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
)

const sessionHeader = "Mcp-Session-Id"

// HTTP is MCP's streamable HTTP transport. It serves each request on its own, because the MCP library's sessions would
// be lost when the server restarts. A session is only an ID, from which the name of its sandbox is derived.
type HTTP struct {
	// Version is the server's version, as clients see it.
	Version string
	// Cancelled is called when a client cancels a tool call. The cancellation is a request of its own, which may reach
	// another replica than the tool call did, so Cancelled must call Cancel on every replica.
	Cancelled func(callID string)

	// calls maps the ID of each tool call in progress to a *context.CancelFunc.
	calls sync.Map
}

// Cancel cancels a tool call, if it is in progress on this replica.
func (h *HTTP) Cancel(callID string) {
	value, _ := h.calls.Load(callID)
	if cancel, ok := value.(*context.CancelFunc); ok {
		(*cancel)()
	}
}

// envelope is the part of a JSON-RPC message that the transport needs before the MCP library reads the message.
type envelope struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		RequestID json.RawMessage `json:"requestId"`
	} `json:"params"`
}

// Serve answers a request. The caller must have checked the API key, and limited the size of the body. If Serve returns
// an error, it has written nothing.
func (h *HTTP) Serve(w http.ResponseWriter, r *http.Request, backend Backend, keyID string) error {
	query := r.URL.Query()
	settings, err := parseQuery(query)
	if err != nil {
		return err
	}

	// The query is part of the client's identity, so a sandbox always has the settings that the URL asks for. Clients
	// with the same key and URL and no session share a sandbox.
	session := r.Header.Get(sessionHeader)
	clientID := fmt.Sprintf("%s %q %s", keyID, cmp.Or(settings.session, session), query.Encode())
	space := newWorkspace(backend, settings.CreateRequest, clientID)

	if r.Method != http.MethodDelete || session == "" {
		return h.serveMessage(w, r, space, keyID)
	}
	// The client is ending its session. A sandbox that belongs to a session in the URL outlives it.
	if settings.session == "" {
		if err := space.close(r.Context()); err != nil {
			return err
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *HTTP) serveMessage(w http.ResponseWriter, r *http.Request, space *workspace, keyID string) error {
	message, err := peekEnvelope(r)
	if err != nil {
		return err
	}

	// A reply cannot be resumed on another connection, so a client that disconnects has cancelled its call.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()

	session := r.Header.Get(sessionHeader)
	switch {
	case message.Method == "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case message.Method == "tools/call" && session != "":
		id := callID(keyID, session, message.ID)
		h.calls.Store(id, &cancel)
		defer h.calls.CompareAndDelete(id, &cancel)
	case message.Method == "notifications/cancelled":
		h.Cancelled(callID(keyID, session, message.Params.RequestID))
	}

	server, err := newServer(ctx, h.Version, space)
	if err != nil {
		return err
	}
	options := &protocol.StreamableHTTPOptions{
		Stateless:           true,
		MaxRequestBodyBytes: -1,
		// A page that uses DNS rebinding has no API key, and the protection would reject a proxy on the same host.
		DisableLocalhostProtection: true,
	}
	handler := protocol.NewStreamableHTTPHandler(func(*http.Request) *protocol.Server { return server }, options)
	handler.ServeHTTP(w, r)
	return nil
}

// peekEnvelope decodes a request's envelope, and leaves the body to be read again.
func peekEnvelope(r *http.Request) (envelope, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return envelope{}, fmt.Errorf("read the MCP message: %w", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	var message envelope
	_ = json.Unmarshal(body, &message) // the MCP library reports a malformed message
	return message, nil
}

// callID identifies a tool call across replicas. It covers the key and the session, so a client can cancel only its own
// calls.
func callID(keyID, session string, requestID json.RawMessage) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", keyID, session, requestID)))
}
