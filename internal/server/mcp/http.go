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

// HTTP is the streamable transport. The library's sessions would die with the
// server, so each request is served alone, and a session is only its ID.
type HTTP struct {
	Version string

	// calls has a way to cancel each that is under way, since the notice comes in a request of its own.
	calls sync.Map
	// Cancelled is told of each notice, and must have Cancel called wherever the call may be.
	Cancelled func(call string)
}

// Cancel ends a call, if it is under way here.
func (h *HTTP) Cancel(call string) {
	found, _ := h.calls.Load(call)
	if cancel, ok := found.(*context.CancelFunc); ok {
		(*cancel)()
	}
}

// message is what must be known of one before the library has it.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		RequestID json.RawMessage `json:"requestId"`
	} `json:"params"`
}

// Serve answers a request whose key has been checked, and whose body is bounded. If it returns an error, it has written nothing.
func (h *HTTP) Serve(w http.ResponseWriter, r *http.Request, backend Backend, keyID string) error {
	settings, err := parseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	// With the URL in it, a sandbox always has the settings that were asked for. Clients that have no session share one.
	session := r.Header.Get(sessionHeader)
	space := newWorkspace(backend, settings.CreateRequest, fmt.Sprintf("%s %q %s", keyID, cmp.Or(settings.session, session), r.URL.Query().Encode()))
	if r.Method == http.MethodDelete && session != "" {
		if settings.session == "" {
			err = space.end(r.Context())
		}
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	// No reply can be resumed, so a client that has gone has cancelled.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var m message
	_ = json.Unmarshal(body, &m) // the library refuses what is wrong
	callOf := func(id json.RawMessage) string {
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", keyID, session, id)))
	}
	switch {
	case m.Method == "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case m.Method == "tools/call" && session != "":
		h.calls.Store(callOf(m.ID), &cancel)
		defer h.calls.CompareAndDelete(callOf(m.ID), &cancel)
	case m.Method == "notifications/cancelled":
		h.Cancelled(callOf(m.Params.RequestID))
	}
	server, err := newServer(ctx, h.Version, space)
	if err != nil {
		return err
	}
	protocol.NewStreamableHTTPHandler(func(*http.Request) *protocol.Server { return server }, &protocol.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: -1,
		// A page that rebinds a name has no key, and the check would refuse a proxy on the same host.
		DisableLocalhostProtection: true,
	}).ServeHTTP(w, r)
	return nil
}
