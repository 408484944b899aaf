package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// LongCall is a call whose effect lasts until the caller ends it or dies, such as a keep-alive on a sandbox.
//
// Between replicas it is one HTTP request, whose body stays open after the reply has arrived. The end of the body ends
// the call, which leaves the connection usable for the next call. A broken connection ends the call too.
type LongCall[In, Out any] struct {
	group *Group
	route string
	begin func(context.Context, In) (Out, func())
}

// OpenCall is a LongCall that has begun.
type OpenCall struct {
	// Done is closed when the call has ended or its connection has broken.
	Done <-chan struct{}
	// End ends the call. It may be called more than once.
	End func()
}

// HandleLongCall registers begin under a name, as Handle does. The function that begin returns is called when the call
// ends, and so is the cancellation of begin's context.
func HandleLongCall[In, Out any](
	g *Group, name string, begin func(context.Context, In) (out Out, end func()),
) LongCall[In, Out] {
	c := LongCall[In, Out]{group: g, route: "/v1/" + name, begin: begin}
	g.topology().serve(c.route, http.HandlerFunc(c.serve))
	return c
}

func (c LongCall[In, Out]) serve(w http.ResponseWriter, r *http.Request) {
	controller := http.NewResponseController(w)
	if controller.EnableFullDuplex() != nil {
		panic(http.ErrAbortHandler)
	}
	var in In
	if json.NewDecoder(r.Body).Decode(&in) != nil {
		panic(http.ErrAbortHandler)
	}

	ctx, cancel := context.WithCancel(r.Context())
	bodyEnded := make(chan struct{})
	go func() {
		defer close(bodyEnded)
		defer cancel()
		_, _ = io.Copy(io.Discard, r.Body)
	}()

	out, end := c.begin(ctx, in)
	defer end()
	if err := json.NewEncoder(w).Encode(out); err == nil {
		_ = controller.Flush()
	}
	<-bodyEnded
}

// Begin starts the call on the replica with an ID, which may be this server, and returns the result of its begin
// function. ctx bounds only the wait for that result: the call stays open until End.
func (c LongCall[In, Out]) Begin(ctx context.Context, id string, in In) (out Out, call OpenCall, err error) {
	if c.group.IsSelf(id) {
		return c.beginHere(ctx, in)
	}
	p, err := c.group.topology().findPeer(ctx, id)
	if err != nil {
		return out, call, err
	}
	return c.beginOnPeer(ctx, p, in)
}

func (c LongCall[In, Out]) beginHere(ctx context.Context, in In) (Out, OpenCall, error) {
	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, cancel)
	out, end := c.begin(callCtx, in)

	done := make(chan struct{})
	endCall := sync.OnceFunc(func() {
		cancel()
		end()
		close(done)
	})
	if !detach() {
		endCall()
		return out, OpenCall{}, context.Cause(ctx)
	}
	return out, OpenCall{Done: done, End: endCall}, nil
}

func (c LongCall[In, Out]) beginOnPeer(ctx context.Context, p *peer, in In) (out Out, call OpenCall, err error) {
	request, err := json.Marshal(in)
	if err != nil {
		return out, call, fmt.Errorf("encode the call %s: %w", c.route, err)
	}

	callCtx, cancel := p.whileMember(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, cancel)
	defer detach()

	// Nothing is written to the pipe. It only keeps the request's body open.
	tail, tailWriter := io.Pipe()
	endBody := func() { _ = tailWriter.Close() }
	context.AfterFunc(callCtx, endBody)
	body := io.MultiReader(bytes.NewReader(append(request, '\n')), tail)

	reply, err := rpc.Do(callCtx, p.client, peerName, http.MethodPost, p.url(c.route), body)
	if err != nil {
		cancel()
		return out, call, err
	}
	if err := json.NewDecoder(reply).Decode(&out); err != nil {
		cancel()
		return out, call, rpc.NoAnswerError(peerName, err)
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		defer reply.Close()
		_, _ = io.Copy(io.Discard, reply)
	}()
	return out, OpenCall{Done: done, End: endBody}, nil
}
