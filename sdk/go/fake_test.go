package paddock

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// fakeServer answers each request with the next of its responders, and repeats the last responder. It runs in memory,
// so it works with the fake clock of testing/synctest.
type fakeServer struct {
	responders []responder
	requests   []receivedRequest
}

type receivedRequest struct {
	*http.Request
	body string
}

// A responder writes a response, or returns an error to simulate a network failure.
type responder func(http.ResponseWriter) error

func (s *fakeServer) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	respond := s.responders[min(len(s.requests), len(s.responders)-1)]
	s.requests = append(s.requests, receivedRequest{Request: req.Clone(req.Context()), body: string(body)})

	recorder := httptest.NewRecorder()
	if err := respond(recorder); err != nil {
		return nil, err
	}
	res := recorder.Result()
	res.Request = req
	return res, nil
}

func newFake(t *testing.T, responders ...responder) (*Client, *fakeServer) {
	t.Helper()
	server := &fakeServer{responders: responders}
	client, err := NewClient(Options{URL: "http://localhost", APIKey: "key", HTTPClient: &http.Client{Transport: server}})
	requireNoError(t, err)
	return client, server
}

func disconnect(http.ResponseWriter) error { return io.ErrUnexpectedEOF }

func respondWith(status int, body string) responder {
	return func(w http.ResponseWriter) error {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // fails only for a status that has no body
		return nil
	}
}

func ok(body string) responder { return respondWith(http.StatusOK, body) }

func failWith(status int, code string) responder {
	return respondWith(status, fmt.Sprintf(`{"code": %q, "detail": "cause", "hint": "next step"}`, code))
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t *testing.T, want, got T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func requireErrorIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
