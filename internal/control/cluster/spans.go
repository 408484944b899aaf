package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// LongCall is something that one replica holds for another, until that lets go or dies.
type LongCall[In, Out any] struct {
	group *Group
	route string
}

// HandleLongCall lets the others call begin, which must not fail. What it returns is called at the span's end.
func HandleLongCall[In, Out any](g *Group, name string, begin func(context.Context, In) (Out, func())) LongCall[In, Out] {
	s := LongCall[In, Out]{g, "/v1/" + name}
	if !g.Clustered() {
		return s
	}
	// The span is the request's body, so its connection can carry the next.
	g.mux.Handle(s.route, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		control := http.NewResponseController(w)
		if control.EnableFullDuplex() != nil || json.NewDecoder(r.Body).Decode(&in) != nil {
			panic(http.ErrAbortHandler)
		}
		ctx, ended := context.WithCancel(r.Context())
		read := make(chan struct{})
		go func() {
			defer close(read)
			defer ended()
			_, _ = io.Copy(io.Discard, r.Body)
		}()
		out, end := begin(ctx, in)
		defer end()
		if json.NewEncoder(w).Encode(out) == nil {
			_ = control.Flush()
		}
		<-read
	}))
	return s
}

// OpenCall is a span that has begun.
type OpenCall struct {
	// Done closes at its end, or when it breaks.
	Done <-chan struct{}
	End  func()
}

// Begin returns when another replica holds it. It lasts beyond ctx.
func (s LongCall[In, Out]) Begin(ctx context.Context, replica string, in In) (out Out, held OpenCall, err error) {
	p, err := s.group.find(ctx, replica)
	if err != nil {
		return out, held, err
	}
	request, err := json.Marshal(in)
	if err != nil {
		return out, held, err
	}
	lasting, done := p.reach(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, done)()
	rest, closer := io.Pipe()
	context.AfterFunc(lasting, func() { _ = closer.Close() })
	body, err := rpc.Do(lasting, s.group.client, whom, http.MethodPost, "https://"+p.address+s.route, io.MultiReader(bytes.NewReader(append(request, '\n')), rest))
	if err != nil {
		done()
		return out, held, err
	} else if err = json.NewDecoder(body).Decode(&out); err != nil {
		done()
		return out, held, rpc.NoAnswerError(whom, err)
	}
	over := make(chan struct{})
	go func() {
		defer close(over)
		defer done()
		defer body.Close()
		_, _ = io.Copy(io.Discard, body)
	}()
	return out, OpenCall{over, func() { _ = closer.Close() }}, nil
}
