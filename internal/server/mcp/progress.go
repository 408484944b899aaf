package mcp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A quick call sends no progress, and a long one often enough for any client's timeout.
const firstProgress, nextProgress = time.Second, 5 * time.Second

// progress tells a client that has asked for it that a call is alive.
type progress struct {
	doing atomic.Pointer[string]
	// stop returns when no more will be sent, since none may follow the result.
	stop func()
}

func (p *progress) set(doing string) { p.doing.Store(&doing) }

func reportProgress(ctx context.Context, req *protocol.CallToolRequest) *progress {
	var reporting sync.WaitGroup
	done := make(chan struct{})
	p := &progress{stop: func() {
		close(done)
		reporting.Wait()
	}}
	p.set("Finding the sandbox")
	token := req.Params.GetProgressToken()
	began := time.Now()
	if token == nil {
		return p
	}
	reporting.Go(func() {
		for wait := firstProgress; ; wait = nextProgress {
			select {
			case <-time.After(wait):
			case <-done:
				return
			}
			// It must rise each time and has no known end, so it counts seconds.
			_ = req.Session.NotifyProgress(ctx, &protocol.ProgressNotificationParams{
				ProgressToken: token, Progress: time.Since(began).Truncate(time.Second).Seconds(), Message: *p.doing.Load(),
			})
		}
	})
	return p
}
